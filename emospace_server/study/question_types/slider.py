"""`type = "slider"`: a visual analog scale. It has no knob until it is used."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from emospace_server.panels.widgets import AnalogScale, Widget
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.fields import DisplayText
from emospace_server.study.question_types.base import (
    AnswerValue,
    NumericQuestion,
    QuestionContext,
    validate_range,
)

MAX_SLIDER_MAGNITUDE = 1_000_000  # a client's 32-bit float represents each integer up to this


class SliderQuestion(NumericQuestion):
    """An integer from `least` (labeled `low`) to `most` (labeled `high`), in steps of `step`."""

    type: Literal["slider"]
    least: int = Field(default=0, ge=-MAX_SLIDER_MAGNITUDE)
    most: int = Field(default=100, le=MAX_SLIDER_MAGNITUDE)
    step: int = Field(default=1, ge=1)
    low: DisplayText
    high: DisplayText
    show_value: bool = False

    @property
    def values(self) -> range:
        return range(self.least, self.most + 1, self.step)

    def iter_labels(self) -> Iterator[str]:
        yield from (*super().iter_labels(), self.low, self.high)

    def describe(self, design: StudyDefinitions) -> str:
        return f"slider from {self.least} to {self.most}"

    def describe_values(self, design: StudyDefinitions) -> str:
        steps = f", in steps of {self.step}" if self.step > 1 else ""
        return f"{self.least} ({self.low}) to {self.most} ({self.high}){steps}"

    def update_selection(self, selected: AnswerValue | None, value: object, context: QuestionContext) -> int:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return self.find_nearest_value(value)
        return self.validate_answer(value, context)

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        return [
            AnalogScale(
                id=context.widget_id,
                label=context.text,
                minimum=self.least,
                maximum=self.most,
                step=self.step,
                low=self.low,
                high=self.high,
                shows_value=self.show_value,
                value=None if selected is None else int(selected),
            )
        ]

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        validate_range(self.least, self.most)
        if self.most not in self.values:
            raise ValueError(f"step ({self.step}) must divide the range from {self.least} to {self.most}")
        return self
