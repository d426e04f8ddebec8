"""`kind = "form"`: a questionnaire without stimuli."""

from typing import Literal

from emospace_server.study.blocks.base import BlockAnalyzer, QuestionResults, StudyBlock
from emospace_server.study.question_types import NumberQuestion, QuestionSpec


class FormBlock(StudyBlock):
    """Its answers are described. With `against`, each rating is also tested against that value."""

    accepted_keys = ("groups", "order", "scales", "matrix")

    kind: Literal["form"]

    def analyze_question(self, question: QuestionSpec, analyzer: BlockAnalyzer) -> QuestionResults:
        is_rating = question.bounds and not isinstance(question, NumberQuestion) and question.expected is None
        if self.against is not None and is_rating:
            return analyzer.test_against(question, self.against)
        return analyzer.summarize_answers(question)
