"""`type = "choice"`: a forced choice between the two images of a pair."""

from typing import Literal

from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.question_types.base import OptionQuestion


class ChoiceQuestion(OptionQuestion):
    """The answer is the letter of the chosen image."""

    can_check_attention = False

    type: Literal["choice"]

    def describe(self, design: StudyDefinitions) -> str:
        return "forced choice"

    def describe_values(self, design: StudyDefinitions) -> str:
        return "A or B"
