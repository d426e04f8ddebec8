"""A desktop page of ratings that share a scale. A block's `matrix` key creates it; it is not a `type`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import ceil
from random import Random
from typing import Literal

from emospace_server.errors import InputError
from emospace_server.panels.widgets import Matrix, Widget
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.question_types.base import (
    AnswerValue,
    BaseQuestion,
    QuestionContext,
    SimulationTarget,
)
from emospace_server.study.question_types.rating import RatingQuestion

MAX_MATRIX_ROWS = 12
VALUE_SEPARATOR = ","


class MatrixQuestion(BaseQuestion):
    """The answer has each row's rating, as in "3,1,4". The context's `options` are the rows' texts."""

    type: Literal["matrix"] = "matrix"
    rows: tuple[RatingQuestion, ...]

    def describe(self, design: StudyDefinitions) -> str:
        return f"matrix of {len(self.rows)} ratings"

    def describe_values(self, design: StudyDefinitions) -> str:
        return self.rows[0].describe_values(design)

    def validate_answer(self, value: object, context: QuestionContext) -> str:
        cells = value.split(VALUE_SEPARATOR) if isinstance(value, str) else []
        if len(cells) != len(self.rows) or not {*cells} <= {*map(str, self.rows[0].values)}:
            raise InputError(
                f"the answer must have {len(self.rows)} whole numbers from {self.rows[0].least} to "
                f"{self.rows[0].values[-1]}, separated by commas"
            )
        return str(value)

    def update_selection(self, selected: AnswerValue | None, value: object, context: QuestionContext) -> str:
        """Apply the input "ROW=VALUE". A row without a rating is an empty cell."""
        row, _, rating = str(value).partition("=")
        if row not in map(str, range(len(self.rows))) or rating not in map(str, self.rows[0].values):
            raise InputError('the input must be "ROW=VALUE", with a row and a point of this matrix')
        cells = self._split_selection(selected)
        cells[int(row)] = rating
        return VALUE_SEPARATOR.join(cells)

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        return [
            Matrix(
                id=context.widget_id,
                label=self.rows[0].prompt,
                rows=tuple(context.options.values()),
                value=tuple(int(cell) if cell else None for cell in self._split_selection(selected)),
                **self.rows[0].get_scale_fields(),
            )
        ]

    def simulate_inputs(
        self, target: SimulationTarget, rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        return self.simulate_rows([target] * len(self.rows), rng, context)

    def simulate_rows(
        self, targets: Iterable[SimulationTarget], rng: Random, context: QuestionContext
    ) -> list[AnswerValue]:
        """Return the inputs that give each row the rating nearest to its target."""
        return [
            f"{index}={row.simulate_inputs(target, rng, context)[0]}"
            for index, (row, target) in enumerate(zip(self.rows, targets, strict=True))
        ]

    def _split_selection(self, selected: AnswerValue | None) -> list[str]:
        return [""] * len(self.rows) if selected is None else str(selected).split(VALUE_SEPARATOR)


def group_into_pages(questions: Iterable[BaseQuestion]) -> Iterator[list[BaseQuestion]]:
    """Yield `questions` in order, with consecutive ratings of one scale on pages of similar length."""

    def get_scale_key(question: BaseQuestion) -> object:
        if isinstance(question, RatingQuestion):
            return question.prompt, question.get_scale_fields()
        return question.id

    for _, group in groupby(questions, get_scale_key):
        run = list(group)
        page_size = ceil(len(run) / ceil(len(run) / MAX_MATRIX_ROWS))
        yield from (run[start : start + page_size] for start in range(0, len(run), page_size))
