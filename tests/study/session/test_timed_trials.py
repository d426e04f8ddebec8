"""Tests of timed trials in the session state machine and the log."""

from contextlib import closing

import pytest

from emospace_server import protocol as p
from emospace_server.errors import InputError
from emospace_server.protocol.timing import create_phase_reports
from emospace_server.study.log import LogEvent, StudyLog, read
from emospace_server.study.session.session import StaleInputError
from tests.study.session_helpers import SessionDriver

pytestmark = pytest.mark.study


class LoggedDriver(SessionDriver):
    """Drives a session from its first exposure, and stores its reports and answers as the server does."""

    def __init__(self, study, log, directory):
        super().__init__(study, kind="timed", experiment="viewing")
        self.log, self.directory = log, directory
        log.start_session(self.session.record, self.session.plan, 0, None, [])

    def create_reports(self):
        """Return the onset and offset of each phase of a new run of the current step."""
        presentation = self.session.presentation
        return create_phase_reports(p.TimedSequence(id=presentation.id, panel="", phases=presentation.phases))

    def store_reports(self, reports):
        for report in reports:
            validated = self.session.validate_phase_report(report, "later")
            if self.log.save_phase_report(report, validated, []):
                self.session.apply_record(validated.record, self.now)

    def store_answer(self, value):
        question_id = self.panel.question
        answer = p.Answer(id=question_id, question=question_id, value=value, picture=None, rt_ms=1)
        validated = self.session.validate_answer(answer, self.session.step.medium, "later")
        self.log.save_answer(answer, validated, [])
        self.session.apply_record(validated.record, self.now)
        return read(self.directory, events=False).answers[-1]

    def read_exposures(self, *columns):
        return [tuple(map(row.get, columns)) for row in read(self.directory, events=False).exposures]


@pytest.fixture
def driver(induction_study, tmp_path):
    with closing(StudyLog(tmp_path)) as log:
        yield LoggedDriver(induction_study, log, tmp_path)


def interrupt(report, reason, duration_ms):
    return report.model_copy(update={"interruption": reason, "duration_ms": duration_ms})


def test_trial_is_exposure_then_ratings_on_gray_then_rest(driver):
    session = driver.session
    (stimulus,) = session.presentation.stimuli
    assert [(phase.kind, phase.duration_ms) for phase in session.presentation.phases] == [
        ("fixation", 2000),
        ("stimulus", 30000),
    ]
    assert [widget.id for widget in driver.panel.widgets] == ["stop"] and not driver.panel.question
    driver.store_reports(driver.create_reports())
    for _ in range(3):
        assert driver.panel.id.startswith("gray-") and session.presentation is None
        row = driver.store_answer(5)
        assert (row["picture"], row["group"], row["flags"]) == (stimulus.digest, session.step.group, ())
        assert (row["intended_ms"], row["exposure_ms"]) == (30000, 30000)
    assert (session.presentation.stimuli, session.presentation.phases[0].kind) == ((), "rest")
    driver.store_reports(driver.create_reports())
    assert session.step.number == 2
    assert driver.read_exposures("phase", "actual_ms", "interrupted", "superseded") == [
        ("fixation", 2000, False, False),
        ("stimulus", 30000, False, False),
        ("rest", 5000, False, False),
    ]


def test_only_the_last_offset_completes_a_timed_step(driver):
    session, reports = driver.session, driver.create_reports()
    step_index = session.record.step_index
    driver.store_reports(reports[:-1])
    driver.advance_clock(3600)
    with pytest.raises(StaleInputError):
        session.handle_input(
            p.Input(panel=driver.panel.id, widget="actions", value="continue", queued=True), 0, ""
        )
    with pytest.raises(InputError, match="never asked"):
        driver.submit_answer(5, question=session.presentation.id)
    assert session.record.step_index == step_index
    driver.store_reports(reports[-1:])
    assert session.record.step_index == step_index + 1


def test_report_of_unknown_phase_is_refused(driver):
    report = driver.create_reports()[-1]
    question_id = driver.session.record.get_question_id(driver.session.record.step_index + 1, 0)
    for changes in ({"index": 2}, {"sequence": report.sequence[:-1] + "x"}, {"sequence": question_id}):
        with pytest.raises(InputError, match="no phase of this participant"):
            driver.store_reports([report.model_copy(update=changes)])


def test_resent_reports_are_stored_once(driver):
    reports = driver.create_reports()
    driver.store_reports(reports * 2)
    driver.store_answer(5)
    driver.store_reports(reports)
    assert driver.session.step.question == "arousal"
    assert len(read(driver.directory).events) == len(reports)


@pytest.mark.parametrize("reason", ["away", "stop", None])  # None: the app was killed, and sent no offset
def test_interrupted_exposure_is_repeated_and_flagged(driver, reason):
    *reports, offset = driver.create_reports()
    driver.store_reports([*reports, interrupt(offset, reason, 12000)] if reason else reports)
    assert driver.session.step.kind == "timed"
    driver.store_reports(driver.create_reports())
    row = driver.store_answer(5)
    assert (row["flags"], row["exposure_ms"]) == (("interrupted",), 30000)
    assert driver.read_exposures("actual_ms", "interruption", "interrupted", "superseded")[1::2] == [
        (12000 if reason else None, reason, True, True),
        (30000, None, False, False),
    ]


def test_interrupted_fixation_does_not_flag_the_exposure(driver):
    onset, offset, *_ = driver.create_reports()
    driver.store_reports([onset, interrupt(offset, "away", 500), *driver.create_reports()])
    assert driver.store_answer(5)["flags"] == ()


def test_pause_removes_the_sequence_and_a_late_offset_still_counts(driver):
    session, reports = driver.session, driver.create_reports()
    session.apply_record(session.record.with_changes(hold="operator"), 0)
    assert session.presentation is None
    driver.store_reports(reports)
    assert (session.record.status, session.step.question) == ("paused", "pleasure")


def test_redo_repeats_the_exposure_and_ignores_the_earlier_attempt(driver):
    session, late_reports = driver.session, driver.create_reports()
    driver.store_reports(driver.create_reports())
    driver.store_answer(5)
    record = session.record.with_trial_redo(session.step.trial, session.plan)
    redo_event = LogEvent(record.id, "redo", {"experiment": "viewing", "trial": 1, "medium": "vr"})
    driver.log.save_records([record], [redo_event])
    session.apply_record(record, 0)
    driver.store_reports(late_reports)
    assert session.step.kind == "timed"
    driver.store_reports(driver.create_reports())
    assert driver.store_answer(6)["flags"] == ("redone",)
    assert driver.read_exposures("attempt", "superseded")[1::2] == [(0, True), (0, True), (1, False)]


def test_matrix_answer_is_read_as_one_row_for_each_item(driver):
    session = driver.session
    session.apply_record(session.record.with_changes(cursor=len(session.plan) - 1), 0)
    driver.store_answer("3,2,1,0,-1,-2,-3")
    rows = read(driver.directory).answers
    assert [(row["question"], row["value"]) for row in rows][2:4] == [
        ("presence.surrounded", 1),
        ("presence.check", 0),
    ]
    assert len({row["answer_id"] for row in rows}) == 7 and {row["kind"] for row in rows} == {"rating"}
