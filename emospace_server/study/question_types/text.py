"""`type = "text"`: a free-text answer."""

from random import Random
from typing import Literal

from emospace_server.errors import InputError
from emospace_server.panels.widgets import Entry, Text, Widget
from emospace_server.recipe import MAX_TEXT_LENGTH
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.question_types.base import (
    AnswerValue,
    BaseQuestion,
    QuestionContext,
    SimulationTarget,
)


class TextQuestion(BaseQuestion):
    """The answer is the typed text, without surrounding whitespace."""

    type: Literal["text"]

    def describe(self, design: StudyDefinitions) -> str:
        return "free text"

    def describe_values(self, design: StudyDefinitions) -> str:
        return "free text"

    def validate_answer(self, value: object, context: QuestionContext) -> str:
        if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_TEXT_LENGTH:
            raise InputError(
                f"the answer must be text, neither empty nor longer than {MAX_TEXT_LENGTH} characters"
            )
        return value.strip()

    def update_selection(self, selected: AnswerValue | None, value: object, context: QuestionContext) -> str:
        return value if isinstance(value, str) else self.validate_answer(value, context)

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        return [Text(id="asking", text=context.text), Entry(id=context.widget_id, value=str(selected or ""))]

    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        return ["simulated" if target is None else str(target)]
