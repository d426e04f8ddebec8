"""`type = "number"`: a typed integer."""

from random import Random
from typing import Literal, Self

from pydantic import model_validator

from emospace_server.panels.widgets import Entry, Text, Widget
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.question_types.base import (
    AnswerValue,
    NumericQuestion,
    QuestionContext,
    SimulationTarget,
    create_hint,
    validate_range,
)
from emospace_server.study.words import format_word

SIMULATED_VALUE_COUNT = 16  # a random answer is near `least`, as an age is


class NumberQuestion(NumericQuestion):
    """An integer from `least` to `most`."""

    answer_noun = "the answer"

    type: Literal["number"]
    least: int
    most: int

    @property
    def values(self) -> range:
        return range(self.least, self.most + 1)

    def describe(self, design: StudyDefinitions) -> str:
        return "number"

    def describe_values(self, design: StudyDefinitions) -> str:
        return f"{self.least} to {self.most}"

    def validate_answer(self, value: object, context: QuestionContext) -> int:
        parsed = int(value) if isinstance(value, str) and _is_numeral(value) else value
        return super().validate_answer(parsed, context)

    def update_selection(
        self, selected: AnswerValue | None, value: object, context: QuestionContext
    ) -> AnswerValue:
        return value if isinstance(value, str) else self.validate_answer(value, context)

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        return [
            Text(id="asking", text=context.text),
            Entry(id=context.widget_id, value="" if selected is None else str(selected)),
            create_hint(format_word(context.words, "number", least=self.least, most=self.most)),
        ]

    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        position = rng.choice(self.values[:SIMULATED_VALUE_COUNT]) if target is None else float(target)
        return [str(self.find_nearest_value(position))]

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        validate_range(self.least, self.most)
        return self


def _is_numeral(text: str) -> bool:
    return len(text) < 20 and text.strip().removeprefix("-").isdecimal()
