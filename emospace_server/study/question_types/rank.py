"""`type = "rank"`: an ordering of one image from each method."""

from random import Random
from typing import Literal

from emospace_server.errors import InputError
from emospace_server.panels.widgets import Ranking, Widget
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.question_types.base import (
    AnswerValue,
    BaseQuestion,
    QuestionContext,
    SimulationTarget,
    create_hint,
    create_options,
)


class RankQuestion(BaseQuestion):
    """The answer is the images' letters, the best first."""

    log_kind = "ranking"
    can_check_attention = False

    type: Literal["rank"]

    def describe(self, design: StudyDefinitions) -> str:
        return "ranking"

    def describe_values(self, design: StudyDefinitions) -> str:
        return "1 (the best) and up"

    def validate_answer(self, value: object, context: QuestionContext) -> str:
        if not isinstance(value, str) or sorted(value) != list(context.options):
            raise InputError(f"the ranking must name each of {', '.join(context.options)} once, with no ties")
        return value

    def update_selection(self, selected: AnswerValue | None, value: object, context: QuestionContext) -> str:
        """Give the letter `value` the next rank, or remove its rank."""
        if isinstance(value, str) and value in context.options:
            ranked = str(selected or "")
            return ranked.replace(value, "") if value in ranked else ranked + value
        return self.validate_answer(value, context)

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        ranking = Ranking(
            id=context.widget_id,
            label=context.text,
            options=create_options(context),
            value=tuple(str(selected or "")),
            enlarge=context.words["enlarge"],
        )
        return [ranking, create_hint(context.words["rank"])]

    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        return [*(rng.sample(list(context.options), len(context.options)) if target is None else str(target))]
