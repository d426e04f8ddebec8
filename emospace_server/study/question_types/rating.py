"""`type = "rating"`: a point on a Likert scale."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from emospace_server.panels.widgets import MAX_SCALE_POINTS, Likert, Widget
from emospace_server.protocol.console import Medium
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.fields import Identifier, OptionalText, optional_field
from emospace_server.study.question_types.base import (
    AnswerValue,
    NumericQuestion,
    QuestionContext,
    validate_range,
)


class PointScaleQuestion(NumericQuestion):
    """A scale of `points` consecutive integers from `least`. `most` is another way to give `points`."""

    points: int = Field(default=7, ge=2, le=MAX_SCALE_POINTS)
    low: OptionalText = ""
    high: OptionalText = ""
    least: int = optional_field(1)
    most: int | None = optional_field(None)
    labels: tuple[OptionalText, ...] = optional_field(())

    @property
    def values(self) -> range:
        return range(self.least, self.least + self.points)

    def iter_labels(self) -> Iterator[str]:
        yield from (*super().iter_labels(), self.low, self.high, *self.labels)

    def get_scale_fields(self) -> dict[str, Any]:
        """Return the fields of a `PointScale` widget."""
        return self.model_dump(include={"points", "low", "high"}) | {
            "first": self.least,
            "labels": self.labels,
        }

    def describe_values(self, design: StudyDefinitions) -> str:
        if self.labels:
            labeled_values = zip(self.values, self.labels, strict=True)
            return "; ".join(f"{value} = {label}" if label else str(value) for value, label in labeled_values)
        ends = zip(self.bounds, (self.low, self.high), strict=True)
        return " to ".join(f"{value} ({label})" if label else str(value) for value, label in ends)

    def create_likert(
        self, selected: AnswerValue | None, context: QuestionContext, images: tuple[bytes, ...] = ()
    ) -> Likert:
        """Return the scale's widget, with `images` above its points."""
        value = None if selected is None else int(selected)
        return Likert(
            id=context.widget_id, label=context.text, images=images, value=value, **self.get_scale_fields()
        )

    @model_validator(mode="before")
    @classmethod
    def _derive_points(cls, table: Any) -> Any:
        """Take `points` from `most`, or else from the number of `labels`."""
        match table:
            case {"most": int(most)} if isinstance(least := table.get("least", 1), int):
                validate_range(least, most)
                if most - least >= MAX_SCALE_POINTS:
                    raise ValueError(
                        f"least ({least}) to most ({most}) is more than {MAX_SCALE_POINTS} points; "
                        'use type = "slider"'
                    )
                return {"points": most - least + 1} | table
            case {"labels": [_, _, *_] as labels}:
                return {"points": len(labels)} | table
        return table

    @model_validator(mode="after")
    def _validate_points(self) -> Self:
        if self.most not in (None, self.values[-1]):
            raise ValueError(
                f"points ({self.points}) does not match least ({self.least}) and most ({self.most}); "
                "remove points"
            )
        if len(self.labels) not in (0, self.points):
            raise ValueError(
                f"labels: has {len(self.labels)} entries, but the scale from {self.least} to "
                f'{self.values[-1]} has {self.points} points; write "" for a point without a label'
            )
        return self


class RatingQuestion(PointScaleQuestion):
    """A rating with words at its ends or at each point. In a pairs block, each image is rated separately."""

    type: Literal["rating"]
    task: Identifier | None = None
    about: Medium | None = None

    def describe(self, design: StudyDefinitions) -> str:
        return f"{self.points}-point rating"

    def create_widgets(self, selected: AnswerValue | None, context: QuestionContext) -> list[Widget]:
        return [self.create_likert(selected, context)]

    @model_validator(mode="after")
    def _validate_anchors(self) -> Self:
        if not (self.labels or (self.low and self.high)):
            raise ValueError(
                f"{'high' if self.low else 'low'}: is missing; give low and high, or labels for each point"
            )
        return self
