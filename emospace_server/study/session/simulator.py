"""A simulated participant that receives only a device's messages and identifies stimuli by their pixels."""

import io
import random
import secrets
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Literal

from PIL import Image

from emospace_server import protocol as p
from emospace_server.panels.widgets import (
    AnalogScale,
    Buttons,
    Choice,
    Entry,
    Likert,
    Matrix,
    Offer,
    Panel,
    Ranking,
    Text,
    Widget,
)
from emospace_server.protocol.timing import create_phase_reports
from emospace_server.study.manifest import Stimulus, Study, TrialItem
from emospace_server.study.question_types import AnswerValue, NumberQuestion, QuestionSpec
from emospace_server.study.question_types.base import SimulationTarget
from emospace_server.study.session.answer_model import AnswerModel, describe_cell
from emospace_server.study.session.plan import SessionPlan
from emospace_server.study.session.questions import AGREE, StudyQuestion
from emospace_server.study.session.screens import format_text
from emospace_server.utils.files import compute_digest

SimulationPolicy = Literal["treatment", "first", "random"]
InputWidget = AnalogScale | Choice | Entry | Likert | Matrix | Ranking
TREATMENT_RATING, CONTROL_RATING = 0.78, 0.6  # mean ratings, as fractions of the number of points
RANK_NOISE_STD = 1.0  # in rank positions
GAZE_SAMPLE_COUNT = 6  # per image, 500 ms apart


class StimulusMatcher:
    """Identifies the frozen stimulus that a JPEG shows. All participants of a simulation share one."""

    def __init__(self, study: Study) -> None:
        self.study, self.design = study, study.design
        self.questions_by_text = {
            question.text: question for block in study.design.blocks for question in block.questions
        }
        self._cached_pixel_hash = lru_cache(maxsize=512)(_hash_pixels)

    @cached_property
    def _stimuli_by_pixel_hash(self) -> dict[str, tuple[TrialItem, Stimulus]]:
        manifest = self.study.manifest
        return {
            _hash_pixels(self.study.read_image(stimulus)): (item, stimulus)
            for items in (*manifest.practice.values(), *manifest.trials.values())
            for item in items
            for stimulus in item.stimuli
        }

    def identify_stimulus(self, jpeg: bytes) -> tuple[TrialItem, Stimulus]:
        """Return the item and stimulus whose pixels match `jpeg`."""
        return self._stimuli_by_pixel_hash[self._cached_pixel_hash(jpeg)]

    def is_treatment(self, jpeg: bytes) -> bool:
        """Return whether `jpeg` belongs to the treatment condition."""
        return self.identify_stimulus(jpeg)[1].condition == self.design.treatment

    def get_planted_ranks(self, jpegs: Sequence[bytes]) -> list[int]:
        """Return each image's 0-based ground-truth rank: the treatment first, then other methods by name."""
        keys = [(not self.is_treatment(jpeg), self.identify_stimulus(jpeg)[1].condition) for jpeg in jpegs]
        return [sorted(keys).index(key) for key in keys]


def _hash_pixels(jpeg: bytes) -> str:
    """Hash `jpeg` decoded at 1/8 scale, at which the freeze verified that an item's images differ."""
    image = Image.open(io.BytesIO(jpeg))
    image.draft("RGB", (1, 1))
    return compute_digest(image.tobytes())


class SimulatedParticipant:
    """Operates one device. It acts on the current panel alone, so it can continue after a reconnect."""

    def __init__(
        self,
        matcher: StimulusMatcher,
        policy: SimulationPolicy,
        name: str,
        medium: p.Medium,
        seed: int | None = None,
    ) -> None:
        self.matcher, self.policy, self.medium = matcher, policy, medium
        self.rng = random.Random(f"{matcher.design.seed if seed is None else seed}/{name}/{medium}")
        self.finished = False
        self.panel: Panel | None = None
        self.picture_id: str | None = None
        self.images: Sequence[bytes] = ()
        self._timed_image: bytes | None = None  # of the latest sequence that had one
        self._answered_question_id = self._sequence_id = ""
        # By panel id. Choosing differently after an interruption would invalidate a pending Confirm.
        self._chosen_values: dict[str, Sequence[str | int]] = {}
        self._performed_actions: set[str] = set()  # on the current panel

    @property
    def stimulus(self) -> tuple[TrialItem, Stimulus] | None:
        """The stimulus in view or, for a question on gray, the one that was just shown."""
        is_hidden = self.panel and self.panel.id.startswith("gray-")
        image = self._timed_image if is_hidden else next(iter(self.images), None)
        return self.matcher.identify_stimulus(image) if image else None

    def handle_message(self, message: p.ServerMessage) -> Iterator[p.ClientMessage]:
        """Update the displayed state from `message` and yield the device's replies."""
        match message:
            case p.Welcome():
                self.panel = None
            case p.Clear():
                self.picture_id, self.images = None, ()
            case p.Lineup():
                self.picture_id, self.images = message.picture, message.images
                yield p.Shown(picture=message.picture)
            case p.Final():
                self.picture_id, self.images = message.picture, [message.image]
                yield p.Shown(picture=message.picture)
                yield self._create_gaze(message.picture)
            case p.TimedSequence() if message.id != self._sequence_id:
                self._sequence_id, self._timed_image = message.id, message.image or self._timed_image
                *reports, last_report = create_phase_reports(message)
                yield from reports
                yield from [self._create_gaze(message.id)] if message.image else ()
                yield last_report
            case Panel():
                if not self.panel or self.panel.id != message.id:
                    self._performed_actions = set()
                self.panel, self.finished = message, message.id in ("thanks", "ended")
            case _:
                return
        if self.panel and (self.images or self.panel.id.startswith(("page-", "gray-"))):
            yield from self._respond_to_panel(self.panel)

    def _create_gaze(self, picture_id: str) -> p.Gaze:
        uniform = self.rng.uniform
        samples = (
            (500.0 * index, round(uniform(-80, 80), 1), round(uniform(-10, 10), 1), 90.0, 90.0)
            for index in range(GAZE_SAMPLE_COUNT)
        )
        return p.Gaze(picture=picture_id, samples=tuple(samples))

    def _respond_to_panel(self, panel: Panel) -> Iterator[p.ClientMessage]:
        def claim_action(action: str) -> bool:
            """Record `action` and return whether it is new for the current panel."""
            is_new = action not in self._performed_actions
            self._performed_actions.add(action)
            return is_new

        def create_input(widget_id: str, value: str | int) -> p.Input:
            return p.Input(panel=panel.id, widget=widget_id, value=value)

        widgets = {widget.id: widget for widget in panel.widgets}
        if isinstance(tabs := widgets.get("view"), Buttons):
            other_letter = next(tab.id for tab in tabs.options if tab.id != tabs.value)
            switch_hint = Text(
                id="hint",
                text=format_text(self.matcher.design, "look_other", letter=other_letter),
                style="note",
            )
            if switch_hint in panel.widgets and claim_action(f"show {other_letter}"):
                yield create_input("view", other_letter)
        if not isinstance(actions := widgets.get("actions"), Buttons):
            return
        primary_button = actions.options[-1]
        if primary_button.answer:
            if self._answered_question_id != primary_button.answer.question:
                self._answered_question_id = primary_button.answer.question
                yield self._create_answer(primary_button.answer)
        elif primary_button.id == "continue" and primary_button.enabled and claim_action("continue"):
            yield create_input("actions", "continue")
        elif panel.question and claim_action("select"):
            [control] = (widget for widget in panel.widgets if isinstance(widget, InputWidget))
            if panel.id not in self._chosen_values:
                self._chosen_values[panel.id] = self._choose_values(control, panel)
            values = self._chosen_values[panel.id]
            if isinstance(control, Ranking):  # a second press would remove a rank
                values = [value for value in values if value not in control.value]
            yield from (create_input(control.id, value) for value in values)

    def _create_answer(self, offer: Offer) -> p.Answer:
        rt_ms = round(self.rng.lognormvariate(8, 0.4), 1)  # median of about 3 s
        return p.Answer(
            id=secrets.token_hex(16), **dict(offer), picture=self.picture_id, rt_ms=rt_ms, medium=self.medium
        )

    def _choose_values(self, control: Widget, panel: Panel) -> Sequence[str | int]:
        """Return the input values to send to `control` under this participant's policy."""
        rng, prefers_treatment = self.rng, self.policy == "treatment"
        match control:
            case Choice(id="consent"):
                return [AGREE]
            case Likert(id="sickness"):
                return [1]
            case Matrix(rows=rows, values=values):
                return [f"{index}={self._choose_rating(text, values)}" for index, text in enumerate(rows)]
            case Likert(label=text, values=values):
                return [self._choose_rating(text, values)]
            case AnalogScale(label=text):
                return [self._choose_rating(text, range(control.minimum, control.maximum + 1))]
        texts = {widget.text for widget in panel.widgets if widget.type == "text"}
        for text in (*texts, getattr(control, "label", "")):
            if (expected := self._find_expected_answer(text)) is not None:
                return [str(expected)]
        match control:
            case Choice(options=options) if prefers_treatment and isinstance(
                tabs := panel.widgets[0], Buttons
            ):
                treatment_in_view = self.matcher.is_treatment(self.images[0])
                return [option.id for option in options if (option.id == tabs.value) == treatment_in_view]
            case Choice(options=options):
                labels = self.stimulus[0].labels if prefers_treatment and self.stimulus else {}
                correct_ids = [option.id for option in options if option.id in labels.values()]
                return correct_ids[:1] or [
                    options[0].id if self.policy == "first" else rng.choice(options).id
                ]
            case Ranking(options=options):
                ranks = (
                    self.matcher.get_planted_ranks(self.images) if prefers_treatment else [0] * len(options)
                )
                noise_std = 0 if self.policy == "first" else RANK_NOISE_STD
                scores = {
                    option.id: rng.gauss(rank, noise_std) for option, rank in zip(options, ranks, strict=True)
                }
                return sorted(scores, key=scores.__getitem__)
        design = self.matcher.design
        for spec in (
            spec for block in design.blocks for spec in block.questions if isinstance(spec, NumberQuestion)
        ):
            if format_text(design, "number", least=spec.least, most=spec.most) in texts:
                return [str(rng.randint(spec.least, min(spec.most, spec.least + 15)))]
        return ["simulated"]

    def _find_expected_answer(self, text: str) -> AnswerValue | None:
        """Return what the attention check with this wording asks for. The policy `first` does not read."""
        question = self.matcher.questions_by_text.get(text)
        return question.expected if question and self.policy != "first" else None

    def _choose_rating(self, text: str, values: range) -> int:
        if isinstance(expected := self._find_expected_answer(text), int):
            return expected
        if self.policy != "treatment":
            return values[0] if self.policy == "first" else self.rng.choice(values)
        mean_point = len(values) * self._predict_rating(text)
        point = round(self.rng.gauss(mean_point, max(1, len(values) / 11)))
        return values[min(max(point, 1), len(values)) - 1]

    def _predict_rating(self, text: str) -> float:
        """Return the fraction of the scale predicted by a manipulation check, or else by the condition."""
        if not self.stimulus:
            return TREATMENT_RATING
        (item, stimulus), question = self.stimulus, self.matcher.questions_by_text.get(text)
        if check := question and question.manipulation_check:
            level = (item.labels | {"condition": stimulus.condition}).get(check.factor)
            if level in check.increasing:
                return (check.increasing.index(level) + 1) / (len(check.increasing) + 1)
        return TREATMENT_RATING if stimulus.condition == self.matcher.design.treatment else CONTROL_RATING


class ModeledParticipant(SimulatedParticipant):
    """Takes numeric answers from an `AnswerModel`. It reads questions from its plan, and stimuli from pixels.

    A careless participant answers at random instead, attention checks included.
    """

    def __init__(
        self,
        matcher: StimulusMatcher,
        name: str,
        medium: p.Medium,
        plan: SessionPlan,
        model: AnswerModel,
        is_careless: bool = False,
    ) -> None:
        super().__init__(matcher, "random", name, medium, model.seed)
        self._name, self._plan, self._model, self._is_careless = name, plan, model, is_careless

    def _choose_values(self, control: Widget, panel: Panel) -> Sequence[str | int]:
        assert panel.question
        step = self._plan[int(panel.question.split("-")[1])]
        if step.kind != "question":
            return super()._choose_values(control, panel)
        cell = describe_cell(step.experiment, self.medium, step.group, self.stimulus)

        def choose_target(question: QuestionSpec) -> SimulationTarget:
            return None if self._is_careless else self._model.draw_answer(self._name, question, cell)

        question = StudyQuestion.from_step(self.matcher.study.manifest, step)
        return question.simulate_inputs(choose_target, self.rng)
