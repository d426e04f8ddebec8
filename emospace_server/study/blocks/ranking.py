"""`kind = "ranking"`: one flat image from each method, side by side on a desktop."""

from typing import Literal

from emospace_server.study.blocks.base import BlockAnalyzer, QuestionResults, StudyBlock
from emospace_server.study.question_types import QuestionSpec


class RankingBlock(StudyBlock):
    """It has its own roster, which is not divided into groups."""

    has_stimuli = True
    question_types = ("rank",)
    accepted_keys = ("order",)

    kind: Literal["ranking"]

    def analyze_question(self, question: QuestionSpec, analyzer: BlockAnalyzer) -> QuestionResults:
        return analyzer.summarize_ranks(question)

    def validate_kind(self) -> None:
        super().validate_kind()
        if self.media != ("desktop",):
            raise ValueError(f'a ranking block needs media = ["desktop"], not {list(self.media)}')
