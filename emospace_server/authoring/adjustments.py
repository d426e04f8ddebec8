"""The rule that merges a run of small adjustments into one take."""

import math

from emospace_server.atmosphere import PARAMETER_RANGES
from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.mixes import parse_mix
from emospace_server.recipe import MAX_INTENSITY, Point, Recipe

MAX_STEP_FRACTION = 0.16  # of a control's range: three steps of a 0.05 slider from 0 to 1
PAD_RANGE = 2
# The edit rules derive `prompt` and `origin` from the others.
ADJUSTABLE_FIELDS = {"mood", "intensity", "keep_layout", "atmosphere", "prompt", "origin"}


def is_small_adjustment(previous: Recipe, recipe: Recipe) -> bool:
    """Return whether the recipes differ only by small movements of continuous controls."""
    step_fractions = (
        abs(recipe.intensity - previous.intensity) / MAX_INTENSITY,
        abs(recipe.keep_layout - previous.keep_layout),
        _compute_mood_step_fraction(previous.mood, recipe.mood),
        _compute_atmosphere_step_fraction(previous, recipe),
    )
    return previous.diff_fields(recipe) <= ADJUSTABLE_FIELDS and max(step_fractions) <= MAX_STEP_FRACTION


def _compute_atmosphere_step_fraction(previous: Recipe, recipe: Recipe) -> float:
    """Return how far a pinned slider has moved, or infinity for a pin, an unpin or another tint."""
    previous_values, values = (each.atmosphere.root if each.atmosphere else {} for each in (previous, recipe))
    fractions = [0.0]
    for name, _ in previous_values.items() ^ values.items():
        if name not in previous_values.keys() & values.keys() & PARAMETER_RANGES.keys():
            return math.inf
        minimum, maximum = PARAMETER_RANGES[name]
        fractions.append(abs(float(values[name]) - float(previous_values[name])) / (maximum - minimum))
    return max(fractions)


def _compute_mood_step_fraction(previous: str | Point, mood: str | Point) -> float:
    """Return how far the pad or a mix's share has moved, or infinity for any other change of mood."""
    if isinstance(previous, Point) and isinstance(mood, Point):
        return math.hypot(mood.valence - previous.valence, mood.arousal - previous.arousal) / PAD_RANGE
    if isinstance(previous, str) and isinstance(mood, str):
        previous_weights, weights = (
            dict(parse_mix(text, get_descriptor_indices())) for text in (previous, mood)
        )
        if previous_weights.keys() == weights.keys():
            return max(abs(weights[name] - previous_weights[name]) for name in weights)
    return math.inf
