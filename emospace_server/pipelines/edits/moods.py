"""The effect of an edit step on a recipe's mood and intensity."""

import math

import numpy as np
from numpy.typing import NDArray

from emospace_server.core.emotion import EmotionSummary
from emospace_server.emotion.descriptors import PARENTS, get_descriptor_indices, get_descriptors
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.emotion.mixes import format_mix, parse_mix
from emospace_server.pipelines.edits.parser import EditStep
from emospace_server.recipe import MAX_INTENSITY, Point, Recipe

MIN_INCREASE_SCALE = 0.5  # so that "more intense" can leave an intensity of 0
MIN_PART_WEIGHT = 0.03  # a smaller part of a mix is dropped, so repeated edits keep the mood short
MIN_RESEMBLANCE = 0.8  # the cosine of two moods' valence and arousal
PAD_STEP = 1.4  # the distance that a point moves for a fraction of 1


def edit_intensity(recipe: Recipe, step: EditStep) -> Recipe:
    """Scale the intensity by `step.fraction`."""
    scale = max(recipe.intensity, MIN_INCREASE_SCALE) if step.direction > 0 else recipe.intensity
    intensity = recipe.intensity + step.direction * step.fraction * scale
    return recipe.with_changes(intensity=round(min(max(intensity, 0), MAX_INTENSITY), 2))


def edit_mood(recipe: Recipe, step: EditStep, reader: LazyReader) -> Recipe:
    """Move the mood toward or away from the emotion `step.text`.

    If the whole mood is that emotion already, its intensity changes instead.
    """
    if not step.direction:
        return recipe.with_changes(mood=step.text)
    target, fraction = reader.summarize_mood(step.text), min(step.fraction, 1)
    if isinstance(recipe.mood, Point):
        return recipe.with_changes(mood=_move_point(recipe.mood, target, step.direction * fraction))
    parts = parse_mix(recipe.mood, get_descriptor_indices())
    is_match = _is_same_emotion if step.direction > 0 else _resembles_emotion
    matches = [
        text.lower() == step.text or is_match(reader.summarize_mood(text), target) for text, _ in parts
    ]
    if all(matches):
        return edit_intensity(recipe, step)
    if not any(matches):
        parts.append((step.text if step.direction > 0 else _find_opposite(target), 0))
        matches.append(True)
    elif step.direction < 0:
        matches = [not flag for flag in matches]  # the other parts grow
    return recipe.with_changes(mood=_shift_weights(parts, matches, fraction))


def _shift_weights(parts: list[tuple[str, float]], receivers: list[bool], fraction: float) -> str:
    """Move `fraction` of the other parts' weight to the `receivers`, and format the mix."""
    weights = dict.fromkeys((text for text, _ in parts), 0.0)
    for (text, weight), is_receiver in zip(parts, receivers, strict=True):
        weights[text] += (1 - fraction) * weight + is_receiver * fraction / sum(receivers)
    kept = [(text, round(weight, 2)) for text, weight in weights.items() if weight >= MIN_PART_WEIGHT]
    return format_mix(sorted(kept or parts, key=lambda part: -part[1]))


def _get_position(mood: EmotionSummary | Point) -> NDArray[np.float64]:
    return np.array([mood.valence, mood.arousal])


def _move_point(point: Point, target: EmotionSummary, fraction: float) -> Point:
    position = _get_position(target)
    offset = PAD_STEP * fraction * position / max(float(np.linalg.norm(position)), 1e-6)
    valence, arousal = (_get_position(point) + offset).clip(-1, 1).round(2).tolist()
    return Point(valence=valence, arousal=arousal)


def _is_same_emotion(mood: EmotionSummary, target: EmotionSummary) -> bool:
    """Return whether `target` names `mood` or its parent, as "sad" does for grief."""
    name = target.descriptors[0]
    return name == mood.descriptors[0] or (name in PARENTS and name == mood.parent)


def _resembles_emotion(mood: EmotionSummary, target: EmotionSummary) -> bool:
    first, second = _get_position(mood), _get_position(target)
    is_aligned = first @ second > MIN_RESEMBLANCE * np.linalg.norm(first) * np.linalg.norm(second)
    return mood.parent == target.parent or bool(is_aligned)


def _find_opposite(target: EmotionSummary) -> str:
    """Return the parent emotion that is closest to the negated valence, arousal and dominance of `target`."""
    parents = [descriptor for descriptor in get_descriptors() if descriptor.name in PARENTS]
    opposite = (-target.valence, -target.arousal, -target.dominance)
    return min(parents, key=lambda parent: math.dist(parent.vad, opposite)).name
