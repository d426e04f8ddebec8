"""The effect of an edit step on the atmosphere, as values to pin."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from emospace_server.atmosphere import PARAMETER_RANGES, Atmosphere
from emospace_server.core.atmosphere import AtmosphereSummary
from emospace_server.pipelines.atmosphere.moods import SUN_COORDINATES, SUN_ELEVATIONS
from emospace_server.pipelines.atmosphere.words.adjustments import (
    Adjustment,
    apply_adjustments,
    iter_adjustments,
    iter_limit_adjustments,
)
from emospace_server.pipelines.atmosphere.words.lexicon import Value, load_lexicon, select_degree
from emospace_server.pipelines.atmosphere.words.reading import Mention
from emospace_server.pipelines.atmosphere.words.weather_words import GRADING_NAMES
from emospace_server.pipelines.edits.parser import EditStep

SUN = "sun_elevation"
TIME_STEP = 0.6  # in `SUN_COORDINATES`, for a fraction of 1
MORNING_CONCEPTS = ("dawn", "morning")
TINT_GAIN = 1.5  # a light tint needs a larger step than a number for a similar change of the image
NEUTRAL_ATMOSPHERE = Atmosphere()


def compute_time_values(summary: AtmosphereSummary, step: EditStep) -> dict[str, Value]:
    """Return the sun's elevation at a later or earlier time. It is afternoon unless words say otherwise."""
    is_morning = any(match.meaning.startswith(MORNING_CONCEPTS) for match in summary.words)
    offset = TIME_STEP * step.fraction * step.direction * (1 if is_morning else -1)
    return {SUN: _move_sun(summary.values.sun_elevation, offset)}


def compute_relative_values(atmosphere: Atmosphere, step: EditStep, mention: Mention) -> dict[str, Value]:
    """Return the values of the concept's parameters after a step toward it or away from it."""
    concept = load_lexicon().concepts[mention.concept]
    targets = mention.values | select_degree(concept.values, 1)
    targets |= {name: value for name, value in mention.values.items() if isinstance(value, str)}
    values = {
        name: _move_value(name, getattr(atmosphere, name), target, step) for name, target in targets.items()
    }
    if step.direction > 0 and SUN not in values:  # "sunnier" and "more stars" need their time of day
        limits = [
            item
            for item in iter_limit_adjustments(concept, min(1, 2 * step.fraction))
            if item.parameter == SUN
        ]
        values |= _find_changes(atmosphere, limits)
    return values


def compute_implied_values(atmosphere: Atmosphere, mention: Mention) -> dict[str, Value]:
    """Return what else must change so that `atmosphere`, which has the concept's values, shows it.

    The colors are kept, and a time of day keeps the weather too.
    """
    return _find_changes(atmosphere, list(_iter_implied_adjustments(mention)))


def _iter_implied_adjustments(mention: Mention) -> Iterator[Adjustment]:
    concept = load_lexicon().concepts[mention.concept]
    defaults = select_degree(concept.defaults, mention.degree)
    yield from iter_adjustments({name: defaults[name] for name in defaults.keys() - mention.values}, "set", 1)
    for limit in iter_limit_adjustments(concept, 1, mention.degree):
        is_kept = limit.parameter in GRADING_NAMES or (SUN in mention.values and limit.operation == "max")
        if not is_kept and limit.parameter not in mention.values:
            yield limit


def _find_changes(atmosphere: Atmosphere, adjustments: list[Adjustment]) -> dict[str, Value]:
    adjusted = apply_adjustments(atmosphere, adjustments)
    return {name: value for name, value in adjusted if value != getattr(atmosphere, name)}


def _move_value(name: str, current: Value, target: Value, step: EditStep) -> Value:
    if isinstance(current, str) or isinstance(target, str):
        return _move_tint(str(current), str(target), TINT_GAIN * step.direction * step.fraction)
    if name == SUN:
        start, end, neutral = np.interp(
            (current, target, NEUTRAL_ATMOSPHERE.sun_elevation), SUN_ELEVATIONS, SUN_COORDINATES
        )
        if step.direction > 0:
            return _move_sun(current, min(1, step.fraction) * (end - start))
        return _move_sun(current, TIME_STEP * step.fraction * (1 if end < neutral else -1))
    neutral, (minimum, maximum) = getattr(NEUTRAL_ATMOSPHERE, name), PARAMETER_RANGES[name]
    sign = step.direction * (1 if target > neutral else -1)
    # A step is a fraction of the concept's own scale, but an amount decreases in proportion to its value.
    scale = max(abs(target - neutral), abs((target if step.direction > 0 else neutral) - current))
    if sign < 0 and (minimum, maximum) == (0, 1):
        scale = current
    return round(min(max(current + sign * step.fraction * scale, minimum), maximum), 2) + 0.0


def _move_sun(elevation: float, offset: float) -> float:
    coordinate = np.interp(elevation, SUN_ELEVATIONS, SUN_COORDINATES) + offset
    return round(float(np.interp(coordinate, SUN_COORDINATES, SUN_ELEVATIONS)), 1) + 0.0


def _move_tint(current: str, target: str, fraction: float) -> str:
    """Add `fraction` of the difference between `target` and white, like a color balance control."""
    channels, target_channels = (_to_channels(tint) for tint in (current, target))
    channels = channels + fraction * (target_channels - 1)
    channels = (channels + 1 - channels.max()).clip(0, 1)
    return f"#{np.rint(255 * channels).astype(np.uint8).tobytes().hex()}"


def _to_channels(tint: str) -> NDArray[np.float64]:
    channels = np.array(list(bytes.fromhex(tint[1:])), float)
    return channels / channels.max() if channels.any() else np.ones(3)
