"""`type = "manikin"`: a pictorial scale, with the built-in drawings or the researcher's own images."""

from typing import Literal, Self

from pydantic import Field, model_validator

from emospace_server.panels.scale_images import ManikinDimension, draw_manikins
from emospace_server.panels.widgets import Widget
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.fields import DisplayText
from emospace_server.study.question_types.base import AnswerValue, QuestionContext
from emospace_server.study.question_types.rating import PointScaleQuestion

MAX_MANIKIN_POINTS = 11  # one row in a headset


class ManikinQuestion(PointScaleQuestion):
    """A rating under a row of images: the drawings of a `dimension`, or the files in `pictures`."""

    type: Literal["manikin"]
    points: int = Field(default=9, ge=2, le=MAX_MANIKIN_POINTS)
    dimension: ManikinDimension | None = None
    pictures: tuple[DisplayText, ...] = ()

    @property
    def image_paths(self) -> tuple[str, ...]:
        return self.pictures

    def describe(self, design: StudyDefinitions) -> str:
        if self.pictures:
            return f"{self.points}-point pictorial scale"
        return f"{self.points}-point {self.dimension} manikin, in unvalidated drawings"

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        images = tuple(context.scale_images[path] for path in self.pictures)
        if self.dimension and not images:
            images = draw_manikins(self.dimension, self.points)
        return [self.create_likert(selected, context, images)]

    @model_validator(mode="after")
    def _validate_pictures(self) -> Self:
        if not (self.dimension or self.pictures):
            raise ValueError('dimension: is missing; give "valence", "arousal" or "dominance", or pictures')
        if (count := len(self.pictures)) and (count == 1 or (self.points - 1) % (count - 1)):
            raise ValueError(
                f"pictures: {count} cannot be spaced evenly over {self.points} points; "
                "give one for each point, or for every second point"
            )
        return self
