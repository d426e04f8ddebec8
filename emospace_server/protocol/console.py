"""Wire models for the operator's console. They report progress and device status, never answers."""

from typing import Literal

from pydantic import Field

from emospace_server.core.geometry import FieldOfView
from emospace_server.panels.widgets import Blobs, Panel
from emospace_server.protocol.timing import PhaseKind
from emospace_server.utils.frozen_model import FrozenModel

Medium = Literal["desktop", "vr"]
ParticipantStatus = Literal["waiting", "running", "paused", "done", "withdrawn"]
RemainingState = Literal["edited", "locked", "missing"]


class Station(FrozenModel):
    """A participant's device. Its number is on its own screen while it waits."""

    number: int
    client: str
    medium: Medium
    online: bool
    battery: float | None = None
    unsent: int = 0
    away: bool = False


class Mirror(FrozenModel):
    """A participant's screen, without what they have selected."""

    panel: Panel
    pictures: Blobs = Field(description="Small JPEGs")
    fov: FieldOfView | None
    shown: bool = Field(description="Whether the device has reported them as shown")
    look: tuple[float, float, float, float] | None = Field(description="Yaw, pitch, width and height")
    phase: PhaseKind | None = Field(default=None, description="Of a running sequence")


class Note(FrozenModel):
    at: str
    prompt: str = Field(description="The interview question; empty for a plain note")
    text: str


class Redo(FrozenModel):
    """A trial that can be done again."""

    trial: int
    label: str


class Person(FrozenModel):
    id: str
    track: str
    pilot: bool
    status: ParticipantStatus
    erased: bool
    slot: int | None
    replaces: str | None
    started: str | None
    finished: str | None
    place: str = Field(description="Where they are in the protocol, in words")
    medium: Medium | None = Field(description="That they should be using now")
    done: int
    total: int
    alert: str = Field(description="Why they need the operator")
    stations: dict[Medium, int]
    redo: tuple[Redo, ...] = Field(description="The latest first; only for the person in focus")


class Track(FrozenModel):
    """A roster."""

    id: str
    planned: int
    media: tuple[Medium, ...]


class RemainingFile(FrozenModel):
    """An export's or report's file that holds erased participants' data, and that was not deleted."""

    path: str = Field(description="On the server. If it is missing: where it was written")
    participants: tuple[str, ...]
    state: RemainingState


class Overview(FrozenModel):
    """Sent to a console after each change. `mirror` and `notes` are those of the person in `focus`."""

    type: Literal["overview"] = "overview"
    title: str
    problem: str = Field(default="", description="What is stopping every session")
    tracks: tuple[Track, ...]
    interview: tuple[str, ...] = ()
    stations: tuple[Station, ...]
    people: tuple[Person, ...]
    focus: str | None = None
    mirror: Mirror | None = None
    notes: tuple[Note, ...] = ()
    preview: tuple[str, ...] = Field(default=(), description="The codes of this console's last `preview`")
    remaining_files: tuple[RemainingFile, ...] = ()
    recording: bool | None = Field(
        default=None, description="Whether an LSL inlet is connected; null without LSL"
    )
