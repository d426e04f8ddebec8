"""A recipe's scene and atmosphere. The mood applies first, then the words, then the pinned parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from emospace_server.atmosphere import Atmosphere, AtmosphereOverrides
from emospace_server.core.atmosphere import AtmosphereSummary, WordMatch
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.pipelines.atmosphere.moods import blend_mood_parts, compute_mood_atmosphere
from emospace_server.pipelines.atmosphere.words.adjustments import Adjustment, apply_adjustments
from emospace_server.pipelines.atmosphere.words.priorities import (
    describe_mentions,
    iter_plan_adjustments,
    sort_mentions,
)
from emospace_server.pipelines.atmosphere.words.reading import (
    TEXT_CACHE_SIZE,
    TextReading,
    find_weather_only_parts,
    read_mood_text,
    read_text,
)
from emospace_server.pipelines.atmosphere.words.scene_query import find_scene_query
from emospace_server.pipelines.scene_library import find_closest_scene
from emospace_server.recipe import Recipe


@dataclass(frozen=True)
class AtmospherePlan:
    """What a recipe's texts and pinned parameters determine, independently of the mood's atmosphere."""

    adjustments: tuple[Adjustment, ...]
    words: tuple[WordMatch, ...]
    unsupported: tuple[str, ...]


def resolve_atmosphere(recipe: Recipe, reader: LazyReader) -> AtmosphereSummary:
    """Return the atmosphere of `recipe`, with the words that set it and those that the model cannot show."""
    if isinstance(recipe.mood, str):
        return resolve_mood_parts(recipe, reader.read_parts(recipe.mood))
    return adjust_atmosphere(compute_mood_atmosphere(reader, recipe.mood, recipe.intensity), recipe)


def resolve_mood_parts(
    recipe: Recipe, parts: Sequence[tuple[NDArray[np.float32], float]]
) -> AtmosphereSummary:
    """Resolve a recipe whose mood text is already read, as `LazyReader.read_parts` returns it.

    A part without an emotion counts as neutral daylight. Otherwise "thick fog" would also be read as mystery,
    and bring that descriptor's night and moon.
    """
    flags = find_weather_only_parts(_get_mood_text(recipe))
    emotions = [part for part, is_weather_only in zip(parts, flags, strict=True) if not is_weather_only]
    if not emotions:
        return adjust_atmosphere(Atmosphere(), recipe)
    share = sum(fraction for _, fraction in emotions)
    rescaled_parts = [(weights, fraction / share) for weights, fraction in emotions]
    return adjust_atmosphere(blend_mood_parts(rescaled_parts, share * recipe.intensity), recipe)


def adjust_atmosphere(mood_atmosphere: Atmosphere, recipe: Recipe) -> AtmosphereSummary:
    """Apply the words and the pinned parameters of `recipe` to the atmosphere of its mood."""
    scene_name = None if recipe.image else select_scene(recipe)[0]
    plan = _create_plan(recipe.scene, _get_mood_text(recipe), recipe.atmosphere, scene_name)
    return AtmosphereSummary(
        apply_adjustments(mood_atmosphere, plan.adjustments), plan.words, plan.unsupported
    )


def select_scene(recipe: Recipe) -> tuple[str, str]:
    """Return the name of the built-in scene for `recipe`, ignoring its weather words, and a note."""
    return find_closest_scene(find_scene_query(recipe.scene, recipe.library), recipe.library, "Showing")


def _get_mood_text(recipe: Recipe) -> str:
    return recipe.mood if isinstance(recipe.mood, str) else ""


@lru_cache(TEXT_CACHE_SIZE)
def _create_plan(
    scene: str, mood: str, overrides: AtmosphereOverrides | None, scene_name: str | None
) -> AtmospherePlan:
    """Read both texts. `scene_name` is None for the user's image, whose contents are unknown."""
    scene_reading, mood_readings = read_text(scene, is_scene=True), read_mood_text(mood)
    mood_mentions = [mention for reading in mood_readings for mention in reading.mentions]
    mentions = sort_mentions(scene_reading.mentions) + sort_mentions(mood_mentions)
    pinned = overrides.root if overrides else {}
    matches = describe_mentions(mentions, pinned)
    unique_matches = {
        (item.text, item.meaning): matches[item] for item in (*scene_reading.mentions, *mood_mentions)
    }
    unsupported = _find_unsupported([scene_reading], scene_name) + _find_unsupported(mood_readings, None)
    adjustments = tuple(iter_plan_adjustments(mentions, pinned))
    return AtmospherePlan(adjustments, tuple(unique_matches.values()), tuple(dict.fromkeys(unsupported)))


def _find_unsupported(readings: Iterable[TextReading], scene_name: str | None) -> list[str]:
    """Return the objects that the scene lacks or cannot remove, or without a scene, those that none shows."""
    return [
        mention.text
        for reading in readings
        for mention in reading.objects
        if (scene_name or mention.group.in_moods)
        and (scene_name in mention.group.scenes) == mention.is_negated
    ]
