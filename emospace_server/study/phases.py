"""The `phases` table of a timed block."""

from random import Random
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from emospace_server.protocol.timing import Phase, PhaseKind
from emospace_server.study.fields import ProtocolTable

MIN_PHASE_S = 0.01
MAX_PHASE_S = 1800


def _validate_seconds(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_PHASE_S:
        raise ValueError(f"must be a number of seconds from 0 to {MAX_PHASE_S}, not {value!r}")
    return value


def _parse_interval(value: Any) -> Any:
    """Return (minimum, maximum) for a duration in seconds, or for a list of two."""
    interval = value if isinstance(value, list | tuple) else [value, value]
    for seconds in interval:
        _validate_seconds(seconds)
    if len(interval) != 2 or interval[0] > interval[1]:
        raise ValueError(f"must be a number of seconds, or [shortest, longest], not {value!r}")
    return interval


Seconds = Annotated[float, BeforeValidator(_validate_seconds)]
Interval = Annotated[tuple[float, float], BeforeValidator(_parse_interval)]


class TrialPhases(ProtocolTable):
    """The durations of a timed trial, in seconds. An interval is jittered uniformly, and 0 omits a phase."""

    fixation: Interval = (0.0, 0.0)
    view: Annotated[Seconds, Field(ge=MIN_PHASE_S)]
    fade: Seconds = Field(default=0.0, description="The image fades in and out, within `view`")
    rest: Interval = (0.0, 0.0)

    def create_exposure(self, rng: Random) -> tuple[Phase, ...]:
        """Return the phases before a trial's questions."""
        stimulus = Phase(
            kind="stimulus", duration_ms=round(self.view * 1000), fade_ms=round(self.fade * 1000)
        )
        return (*create_phases("fixation", self.fixation, rng), stimulus)

    def create_rest(self, rng: Random) -> tuple[Phase, ...]:
        """Return the phases after a trial's questions."""
        return create_phases("rest", self.rest, rng)

    @model_validator(mode="after")
    def _validate_fade(self) -> Self:
        if 2 * self.fade > self.view:
            raise ValueError(f"fade ({self.fade:g}) must be at most half of view ({self.view:g})")
        return self


def create_phases(kind: PhaseKind, interval: tuple[float, float], rng: Random) -> tuple[Phase, ...]:
    """Return one phase with a duration from `interval`, in seconds, or none if that duration is 0."""
    duration_ms = round(1000 * (interval[0] + rng.random() * (interval[1] - interval[0])))
    return (Phase(kind=kind, duration_ms=duration_ms),) if duration_ms else ()
