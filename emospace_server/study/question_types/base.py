"""The interface of a question type, and the behavior that numeric types and option types share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import ClassVar

from pydantic import Field, StrictInt

from emospace_server.errors import InputError
from emospace_server.panels.widgets import Choice, Option, Text, Widget
from emospace_server.protocol.questions import validate_integer
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.fields import (
    DisplayText,
    Identifier,
    OptionalText,
    ProtocolTable,
    optional_field,
)

AnswerValue = int | str
SimulationTarget = float | str | None
"""What a simulated participant intends: a position on a scale, a code, or None for a random answer."""


class ScaleItem(ProtocolTable):
    """A question's membership of one of the `[scales]`."""

    name: Identifier
    item: Identifier
    subscale: DisplayText | None = None
    reverse: bool = False


class ManipulationCheck(ProtocolTable):
    """The hypothesis that the answers rise over the `increasing` levels of `factor`."""

    factor: Identifier
    increasing: tuple[DisplayText, ...] = Field(min_length=2)


@dataclass(frozen=True)
class QuestionContext:
    """What a question needs from its study and trial.

    Attributes:
        widget_id: The id of the widget that takes the answer.
        text: The question's wording, with its placeholders filled in.
        options: Labels by code: those of a pick's list, or else the letters of the trial's stimuli.
        words: The design's buttons and messages.
        scale_images: The researcher's own scale images as PNG, by path.
    """

    widget_id: str = "answer"
    text: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    words: Mapping[str, str] = field(default_factory=dict)
    scale_images: Mapping[str, bytes] = field(default_factory=dict)


class BaseQuestion(ProtocolTable):
    """A `[[block.question]]`. A subclass narrows `type` to its name in the protocol."""

    log_kind: ClassVar[str | None] = None  # its name in the log, if that differs from `type`
    can_check_attention: ClassVar[bool] = True  # false if the answer is a counterbalanced letter

    id: Identifier
    text: DisplayText
    type: str
    prompt: OptionalText = optional_field("", description="Shown above `text`, and once above a matrix")
    expected: StrictInt | str | None = optional_field(None, description="Makes it an attention check")
    scale: ScaleItem | None = optional_field(None)
    manipulation_check: ManipulationCheck | None = optional_field(None)

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The minimum and maximum answer, or None if the answer is not a number."""
        return None

    @property
    def image_paths(self) -> tuple[str, ...]:
        """The image files that the widget shows, relative to the study directory."""
        return ()

    def iter_labels(self) -> Iterator[str]:
        """Yield the participant-facing text other than `text`. It cannot have placeholders."""
        yield self.prompt

    def get_options(self, design: StudyDefinitions) -> Mapping[str, str] | None:
        """Return the labels by code, if the protocol lists the options."""
        return None

    def validate_in_design(self, design: StudyDefinitions) -> None:
        """Raise `InputError` if the question is inconsistent with the rest of `design`."""
        if self.expected is not None:
            if not self.can_check_attention:
                raise InputError(f"expected: a {self.type} question cannot be an attention check")
            try:
                self.validate_answer(self.expected, QuestionContext(options=self.get_options(design) or {}))
            except InputError as error:
                raise InputError(f"expected: {self.expected!r} cannot be answered, as {error}") from None

    @abstractmethod
    def describe(self, design: StudyDefinitions) -> str:
        """Return a noun phrase for the report's methods, such as "7-point rating"."""

    @abstractmethod
    def describe_values(self, design: StudyDefinitions) -> str:
        """Return the codebook's description of the stored values."""

    @abstractmethod
    def validate_answer(self, value: object, context: QuestionContext) -> AnswerValue:
        """Return `value` in its stored form, or raise `InputError` if it is not a valid answer."""

    def update_selection(
        self, selected: AnswerValue | None, value: object, context: QuestionContext
    ) -> AnswerValue:
        """Return the selection after the input `value`. It need not be a valid answer yet."""
        return self.validate_answer(value, context)

    @abstractmethod
    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        """Return the widgets that ask the question, showing `selected` as the value."""

    @abstractmethod
    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        """Return the inputs that select the valid answer nearest to `target`."""


class NumericQuestion(BaseQuestion):
    """A question whose answer is one of a range of integers. All of them share one analysis."""

    answer_noun: ClassVar[str] = "a rating"

    @property
    @abstractmethod
    def values(self) -> range:
        """The valid answers, in ascending order."""

    @property
    def bounds(self) -> tuple[int, int]:
        return self.values[0], self.values[-1]

    def find_nearest_value(self, position: float) -> int:
        """Return the valid answer that is nearest to `position`."""
        values = self.values
        return values[round((min(max(position, values[0]), values[-1]) - values[0]) / values.step)]

    def validate_answer(self, value: object, context: QuestionContext) -> int:
        if (answer := validate_integer(value, *self.bounds, self.answer_noun)) not in self.values:
            raise InputError(f"{self.answer_noun} rises from {self.values[0]} in steps of {self.values.step}")
        return answer

    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        return [rng.choice(self.values) if target is None else self.find_nearest_value(float(target))]


class OptionQuestion(BaseQuestion):
    """A question whose answer is the code of one option."""

    def validate_answer(self, value: object, context: QuestionContext) -> str:
        if not isinstance(value, str) or value not in context.options:
            raise InputError(f"the answer must be one of {', '.join(context.options)}")
        return value

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        value = None if selected is None else str(selected)
        return [
            Choice(id=context.widget_id, label=context.text, options=create_options(context), value=value)
        ]

    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        return [rng.choice(list(context.options)) if target is None else str(target)]


def create_options(context: QuestionContext) -> tuple[Option, ...]:
    """Return the widget options of `context`."""
    return tuple(Option(id=code, label=label) for code, label in context.options.items())


def create_hint(text: str) -> Text:
    """Return the note that explains an input widget."""
    return Text(id="hint", text=text, style="note")


def validate_range(least: int, most: int) -> None:
    """Raise `ValueError` unless `least` is below `most`."""
    if least >= most:
        raise ValueError(f"least ({least}) must be below most ({most})")
