"""Wire models of panels and widgets. Using a widget sends its `id` and a value in an `input` message."""

import base64
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from emospace_server.recipe import MAX_TEXT_LENGTH, Point
from emospace_server.utils.frozen_model import FrozenModel

MAX_SCALE_POINTS = 101

Bytes = Annotated[
    bytes,
    BeforeValidator(lambda data: base64.b64decode(data, validate=True) if isinstance(data, str) else data),
    PlainSerializer(lambda data: base64.b64encode(data).decode("ascii"), when_used="json"),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]
Blob = Annotated[Bytes, Field(repr=False)]
Blobs = Annotated[tuple[Bytes, ...], Field(repr=False)]


class Offer(FrozenModel):
    """An answer ready to be confirmed. The client copies both fields into an `answer` message."""

    question: str
    value: int | str


class Option(FrozenModel):
    id: str
    label: str


class Thumbnail(Option):
    image: Blob
    detail: str = Field(default="", description="A second line, where there is room")
    starred: bool = False


class Button(Option):
    enabled: bool = True
    primary: bool = False
    answer: Offer | None = Field(default=None, description="If set, a press sends `answer`, not `input`")


class LabeledWidget(FrozenModel):
    id: str
    label: str = ""


class Text(FrozenModel):
    type: Literal["text"] = "text"
    id: str
    text: str
    style: Literal["body", "note", "warning", "status"] = "body"


class Choice(LabeledWidget):
    """Sends an option's id."""

    type: Literal["choice"] = "choice"
    options: tuple[Option, ...]
    value: str | None = None


class PointScale(LabeledWidget):
    """A scale of `points` consecutive integers from `first`. `low` and `high` are the words at its ends."""

    points: int = Field(default=7, ge=2, le=MAX_SCALE_POINTS)
    first: int = 1
    low: str = ""
    high: str = ""
    labels: tuple[str, ...] = Field(default=(), description="None, or one for each point, which may be empty")

    @property
    def values(self) -> range:
        """The value of each point, in ascending order."""
        return range(self.first, self.first + self.points)

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        if len(self.labels) not in (0, self.points):
            raise ValueError(f"a scale of {self.points} points needs as many labels, not {len(self.labels)}")
        return self


class Likert(PointScale):
    """Sends the value of a point: by default, a whole number from 1 to `points`."""

    type: Literal["likert"] = "likert"
    images: Blobs = Field(default=(), description="PNGs above each point, or evenly spaced from end to end")
    value: int | None = None

    @model_validator(mode="after")
    def _validate_images(self) -> Self:
        if (count := len(self.images)) and (count == 1 or (self.points - 1) % (count - 1)):
            raise ValueError(
                f"{count} pictures cannot be spaced evenly over {self.points} points; "
                "give one for each point, or for every second point"
            )
        return self


class Matrix(PointScale):
    """Desktop only. Several items on one scale. Sends "ROW=VALUE", where ROW is an index into `rows`."""

    type: Literal["matrix"] = "matrix"
    rows: tuple[str, ...]
    value: tuple[int | None, ...] = Field(default=(), description="By row, or empty before any is answered")


class AnalogScale(LabeledWidget):
    """A slider that has no knob until it is used. Sends a number, which the server rounds to a `step`."""

    type: Literal["analog"] = "analog"
    minimum: int = 0
    maximum: int = 100
    step: int = 1
    low: str = ""
    high: str = ""
    shows_value: bool = False
    value: int | None = None


class ValueLabel(FrozenModel):
    """The text that a slider shows in place of its number, from `minimum` up to the next label."""

    minimum: float
    text: str


class Slider(LabeledWidget):
    """Sends a number, live while it is held. If it can be pinned, a number pins it and "auto" unpins it."""

    type: Literal["slider"] = "slider"
    low: float
    high: float
    step: float = 0.05
    value: float
    value_labels: tuple[ValueLabel, ...] = Field(default=(), description="By ascending `minimum`")
    pinned: bool | None = Field(default=None, description="Null if it cannot be pinned")


class Pad(LabeledWidget):
    """Sends a point, live while it is held. Valence rises to the right, and arousal upward."""

    type: Literal["pad"] = "pad"
    value: Point
    poles: tuple[str, str, str, str] = Field(
        default=("Intense", "Pleasant", "Calm", "Unpleasant"), description="Clockwise from the top"
    )


class Entry(LabeledWidget):
    """Sends its text once the user has finished it. With `speech`, it also takes a `speech` message."""

    type: Literal["entry"] = "entry"
    value: str = ""
    placeholder: str = ""
    max_length: int = MAX_TEXT_LENGTH
    speech: bool = False


class Thumbnails(LabeledWidget):
    """Sends a thumbnail's id. The pictures are JPEG."""

    type: Literal["thumbnails"] = "thumbnails"
    options: tuple[Thumbnail, ...]
    value: str | None = None


class Ranking(LabeledWidget):
    """Desktop only. Sends an option's id, to give it the next rank or to take its rank away."""

    type: Literal["ranking"] = "ranking"
    options: tuple[Option, ...]
    value: tuple[str, ...] = Field(default=(), description="Those ranked so far, the best first")
    enlarge: str = Field(default="Enlarge", description="The label of each picture's magnifier")


class Buttons(LabeledWidget):
    """Sends a button's id. In a row of tabs, `value` is the open one."""

    type: Literal["buttons"] = "buttons"
    options: tuple[Button, ...]
    value: str | None = None


Widget = Annotated[
    Text | Choice | Likert | Matrix | AnalogScale | Slider | Pad | Entry | Thumbnails | Ranking | Buttons,
    Field(discriminator="type"),
]


class Hit(FrozenModel):
    """A target on a drawn panel, in fractions of the picture from its top left. Disabled ones are left out.

    press: send `answer` if it is set, else `input` with `value`.
    slide: the left edge is `low` and the right edge `high`.
    pad:   the rectangle spans -1 to 1 both ways; `value` is where the thumbstick starts from.
    type:  open the keyboard on the text in `value`.
    talk:  record while it is held, then send `speech`.
    """

    widget: str
    action: Literal["press", "slide", "pad", "type", "talk"]
    left: float
    top: float
    width: float
    height: float
    value: int | float | str | Point | None = None
    low: float = 0
    high: float = 1
    answer: Offer | None = None


class Drawing(FrozenModel):
    """A panel for headsets: a flat picture whose centre faces the eye. Angles are in degrees."""

    image: Blob = Field(description="PNG, which may have alpha")
    hits: tuple[Hit, ...]
    width: float = Field(description="The angle that it spans: it is 2 distance tan(width / 2) metres wide")
    height: float = Field(description="Likewise")
    yaw: float = Field(default=0, description="Of its centre, to the right of straight ahead")
    pitch: float = Field(description="Of its centre, above the horizon")
    distance: float = Field(description="Metres from the eye to its centre")


class Panel(FrozenModel):
    """A whole screen, which replaces the last. While `id` stays, it is the same screen with new values."""

    type: Literal["panel"] = "panel"
    id: str
    title: str = ""
    widgets: tuple[Widget, ...]
    question: str | None = Field(default=None, description="The question that this screen asks")
    drawing: Drawing | None = Field(default=None, description="For headsets only")
