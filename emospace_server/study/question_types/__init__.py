"""The question types. Each module has one type's keys, checks, widget and simulated answer."""

from typing import Annotated

from pydantic import Field

from emospace_server.study.question_types.base import AnswerValue, BaseQuestion, QuestionContext
from emospace_server.study.question_types.choice import ChoiceQuestion
from emospace_server.study.question_types.manikin import ManikinQuestion
from emospace_server.study.question_types.number import NumberQuestion
from emospace_server.study.question_types.pick import PickQuestion
from emospace_server.study.question_types.rank import RankQuestion
from emospace_server.study.question_types.rating import RatingQuestion
from emospace_server.study.question_types.slider import SliderQuestion
from emospace_server.study.question_types.text import TextQuestion

__all__ = [
    "AnswerValue",
    "BaseQuestion",
    "ChoiceQuestion",
    "ManikinQuestion",
    "NumberQuestion",
    "PickQuestion",
    "QuestionContext",
    "QuestionSpec",
    "RankQuestion",
    "RatingQuestion",
    "SliderQuestion",
    "TextQuestion",
]

QuestionSpec = Annotated[
    ChoiceQuestion
    | RatingQuestion
    | ManikinQuestion
    | SliderQuestion
    | PickQuestion
    | NumberQuestion
    | TextQuestion
    | RankQuestion,
    Field(discriminator="type"),
]
