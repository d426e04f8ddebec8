"""`Adjustment`, the one operation by which words and pinned parameters change an atmosphere."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from emospace_server.atmosphere import NO_TINT, Atmosphere
from emospace_server.pipelines.atmosphere.moods import DECIMAL_COUNT, SUN_COORDINATES, SUN_ELEVATIONS
from emospace_server.pipelines.atmosphere.words.lexicon import Limits, Value, select_degree

Operation = Literal["set", "min", "max"]


@dataclass(frozen=True)
class Adjustment:
    """Moves `parameter` the fraction `weight` of the way to `value`, or to within that bound.

    A bound on a tint is a maximum of its saturation.
    """

    parameter: str
    operation: Operation
    value: Value
    weight: float = 1


def iter_adjustments(values: dict[str, Value], operation: Operation, weight: float) -> Iterator[Adjustment]:
    """Yield an adjustment for each of `values`."""
    return (Adjustment(parameter, operation, value, weight) for parameter, value in values.items())


def iter_limit_adjustments(limits: Limits, weight: float, degree: int = 0) -> Iterator[Adjustment]:
    """Yield an adjustment for each bound of `limits`."""
    yield from iter_adjustments(select_degree(limits.min, degree), "min", weight)
    yield from iter_adjustments(select_degree(limits.max, degree), "max", weight)


def apply_adjustments(atmosphere: Atmosphere, adjustments: Iterable[Adjustment]) -> Atmosphere:
    """Apply `adjustments` in order."""
    changes: dict[str, Value] = {}
    for adjustment in adjustments:
        name = adjustment.parameter
        changes[name] = _adjust_value(changes.get(name, getattr(atmosphere, name)), adjustment)
    return atmosphere.model_copy(update=changes) if changes else atmosphere


def compute_tint_strength(tint: str) -> float:
    """Return the HSV saturation of `tint`, from 0 for a gray to 1."""
    channels = bytes.fromhex(tint[1:])
    return 1 - min(channels) / max(channels) if any(channels) else 0


def interpolate_tints(start: str, end: str, fraction: float) -> str:
    """Return the color that is `fraction` of the way from `start` to `end`."""
    pairs = zip(bytes.fromhex(start[1:]), bytes.fromhex(end[1:]), strict=True)
    return "#" + bytes(round(first + fraction * (last - first)) for first, last in pairs).hex()


def _adjust_value(current: Value, adjustment: Adjustment) -> Value:
    value, weight = adjustment.value, adjustment.weight
    if isinstance(current, str):
        if isinstance(value, str):
            return interpolate_tints(current, value, weight)
        strength = compute_tint_strength(current)
        return (
            interpolate_tints(current, NO_TINT, weight * (1 - value / strength))
            if strength > value
            else current
        )
    target = float(value)
    if adjustment.operation != "set":
        target = max(current, target) if adjustment.operation == "min" else min(current, target)
    if weight == 1 or target == current:
        return target
    if adjustment.parameter != "sun_elevation":
        return round(current + weight * (target - current), DECIMAL_COUNT)
    # Most of an image's change with the sun's elevation is near the horizon, so that range gets most steps.
    start, end = np.interp((current, target), SUN_ELEVATIONS, SUN_COORDINATES)
    return round(
        float(np.interp(start + weight * (end - start), SUN_COORDINATES, SUN_ELEVATIONS)), DECIMAL_COUNT
    )
