"""The question of a plan step: its wording in that trial, and the fields that the log stores."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, cast

from emospace_server.errors import InputError
from emospace_server.panels.widgets import Text, Widget
from emospace_server.study.manifest import Stimulus, StudyManifest
from emospace_server.study.question_types import (
    BaseQuestion,
    PickQuestion,
    QuestionContext,
    QuestionSpec,
    RatingQuestion,
)
from emospace_server.study.question_types.base import AnswerValue as AnswerValue
from emospace_server.study.question_types.base import SimulationTarget
from emospace_server.study.question_types.matrix import MatrixQuestion
from emospace_server.study.session.plan import STIMULUS_LETTERS, PlanStep

AGREE, DECLINE = "agree", "decline"


@dataclass(frozen=True)
class StudyQuestion:
    """A plan step's question.

    Attributes:
        step: The plan step that asks it.
        spec: Its definition in the study design, or a matrix of several.
        context: Its wording and options, with the placeholders filled in.
        stimuli: The trial's stimuli, in letter order.
    """

    step: PlanStep
    spec: QuestionSpec | MatrixQuestion
    context: QuestionContext
    stimuli: tuple[Stimulus, ...] = ()

    @classmethod
    def from_step(cls, manifest: StudyManifest, step: PlanStep) -> "StudyQuestion":
        """Build the question for `step`, which must require an answer."""
        design = manifest.design
        spec: QuestionSpec | MatrixQuestion
        if step.kind == "consent":
            spec = PickQuestion(type="pick", id="consent", text="-", options="consent")
            options = {AGREE: design.consent.agree, DECLINE: design.consent.decline}
            return cls(step, spec, QuestionContext(step.kind, options=options))
        if step.kind == "sickness":
            spec = RatingQuestion(
                type="rating", id=step.experiment, **design.sickness.model_dump(exclude={"pause_at"})
            )
            return cls(step, spec, QuestionContext(step.kind, spec.text))
        specs = {spec.id: spec for spec in design.get_block(step.experiment).questions}
        item = manifest.find_item(step.experiment, step.item)
        labels = (item.labels if item else {}) | {"letter": STIMULUS_LETTERS[step.rated or 0]}
        options = {letter: letter for letter in STIMULUS_LETTERS[: len(step.stimuli)]}
        if step.rows:
            rows = [cast(RatingQuestion, specs[question_id]) for question_id in step.rows]
            spec = MatrixQuestion.model_construct(id=step.question, text=rows[0].prompt, rows=tuple(rows))
            options = {row.id: design.fill_placeholders(row.text, labels) for row in rows}
        else:
            spec = specs[step.question]
        context = QuestionContext(
            text=design.fill_placeholders(spec.text, labels),
            options=spec.get_options(design) or options,
            words=design.words,
            scale_images=manifest.scale_images,
        )
        return cls(step, spec, context, tuple(manifest.stimuli[stimulus_id] for stimulus_id in step.stimuli))

    @property
    def specs(self) -> tuple[QuestionSpec, ...]:
        """The design's questions that this step asks: the rows of a matrix, or else one."""
        return self.spec.rows if isinstance(self.spec, MatrixQuestion) else (self.spec,)

    @property
    def text(self) -> str:
        """The wording shown to the participant."""
        return self.context.text

    @property
    def options(self) -> dict[str, str]:
        """Option labels by code."""
        return dict(self.context.options)

    @property
    def widget_id(self) -> str:
        """The id of the widget that takes the answer."""
        return self.context.widget_id

    def validate_answer(self, value: object) -> AnswerValue:
        """Return `value` in its stored form, or raise `InputError` if it is not a valid answer."""
        return self.spec.validate_answer(value, self.context)

    def update_selection(self, selected: AnswerValue | None, value: object) -> AnswerValue:
        """Return the selection after the input `value`. A text, a ranking or a matrix may be incomplete."""
        return self.spec.update_selection(selected, value, self.context)

    def get_confirmable_value(self, selected: AnswerValue | None) -> AnswerValue | None:
        """Return the value that Confirm would send, or None if `selected` is not a valid answer."""
        try:
            return self.validate_answer(selected)
        except InputError:
            return None

    def create_widgets(self, selected: AnswerValue | None) -> list[Widget]:
        """Return the question's prompt and input widgets, showing `selected` as the value."""
        prompt: list[Widget] = [Text(id="prompt", text=self.spec.prompt)] if self.spec.prompt else []
        return prompt + self.spec.create_widgets(selected, self.context)

    def simulate_inputs(
        self, choose_target: Callable[[QuestionSpec], SimulationTarget], rng: Random
    ) -> list[AnswerValue]:
        """Return the inputs that select, for each of `specs`, the answer nearest to its target."""
        if isinstance(self.spec, MatrixQuestion):
            return self.spec.simulate_rows(map(choose_target, self.spec.rows), rng, self.context)
        return self.spec.simulate_inputs(choose_target(self.spec), rng, self.context)

    def to_log_fields(self) -> dict[str, Any]:
        """Return the metadata stored with an answer, so the log can be read without the manifest."""
        step = self.step
        return {
            "experiment": step.experiment if step.kind == "question" else step.kind,
            "trial": step.number,
            **_describe_spec(self.spec),
            "stimulus": step.item,
            "practice": step.practice,
            "rated": step.rated,
            "pictures": [(stimulus.condition, stimulus.digest) for stimulus in self.stimuli],
        } | ({"rows": [*map(_describe_spec, self.specs)]} if step.rows else {})


def _describe_spec(spec: BaseQuestion) -> dict[str, Any]:
    return {
        "question": spec.id,
        "kind": spec.log_kind or spec.type,
        "about": spec.about if isinstance(spec, RatingQuestion) else None,
    }
