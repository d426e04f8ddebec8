"""A driver of the session state machine on a manual clock."""

from contextlib import suppress

from emospace_server.protocol import Answer, Input
from emospace_server.study.session import screens
from emospace_server.study.session.plan import create_plan
from emospace_server.study.session.record import ParticipantRecord
from emospace_server.study.session.session import ParticipantSession, StaleInputError


class SessionDriver:
    """Drives a session that starts at the first plan step matching `step_fields`."""

    def __init__(self, study, track="vr", **step_fields):
        plan = create_plan(study.manifest, track, 0)
        index = next(index for index, step in enumerate(plan) if step_fields.items() <= dict(step).items())
        self.now = 0
        self.session = ParticipantSession(
            study, ParticipantRecord(id="P1", track=track, started="now", cursor=index), plan, 0
        )

    @property
    def panel(self):
        return screens.create_session_panel(self.session)

    @property
    def offer(self):
        return self.panel.widgets[-1].options[-1].answer

    def advance_clock(self, seconds):
        self.now += seconds
        self.session.tick(self.now)

    def view_stimulus(self, seconds=3):
        self.session.mark_shown(self.session.presentation.id, self.now)
        self.advance_clock(seconds)

    def send_input(self, widget, value, panel_id=None):
        message = Input(panel=panel_id or self.panel.id, widget=widget, value=value)
        with suppress(StaleInputError):
            self.session.apply_record(self.session.handle_input(message, self.now, "later"), self.now)

    def submit_answer(self, value, **changes):
        picture_id = self.session.presentation and self.session.presentation.id
        fields = {"id": "a", "question": self.panel.question, "picture": picture_id, "rt_ms": 1}
        validated = self.session.validate_answer(
            Answer(**fields | changes, value=value), self.session.step.medium, "later"
        )
        self.session.apply_record(validated.record, self.now)
        return validated
