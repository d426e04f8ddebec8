"""Edits of a mood mix. Each changes one part and keeps the others, and returns the new mood text."""

from emospace_server.authoring.state import AuthoringState
from emospace_server.emotion.mixes import format_mix

NO_BLEND = "none"  # the option id that removes every part but the first
DEFAULT_BLEND_WEIGHT = 0.5
BLEND_WEIGHT_RANGE = (0.05, 0.95)  # The second mood's weight never reaches 0, so its slider stays available.


def replace_first_mood(state: AuthoringState, mood: str) -> str:
    """Return the mix with `mood` as its first part."""
    (_, weight), *other_parts = _get_parts(state)
    return format_mix([(mood, weight), *other_parts])


def replace_second_mood(state: AuthoringState, mood: str) -> str:
    """Return the mix with `mood` as its second part, which is added if the mix has only one."""
    (first_mood, first_weight), *other_parts = _get_parts(state)
    if mood == NO_BLEND:
        return first_mood
    if not other_parts:
        return format_mix([(first_mood, 1 - DEFAULT_BLEND_WEIGHT), (mood, DEFAULT_BLEND_WEIGHT)])
    return format_mix([(first_mood, first_weight), (mood, other_parts[0][1]), *other_parts[1:]])


def set_second_weight(state: AuthoringState, weight: float) -> str:
    """Return the mix with `weight` for its second part. The other parts keep their ratios."""
    parts = _get_parts(state)
    if len(parts) == 1:
        return parts[0][0]
    weight = clamp_blend_weight(weight)
    second_mood, _ = parts.pop(1)
    total_weight = sum(part_weight for _, part_weight in parts)
    parts = [(mood, part_weight / total_weight * (1 - weight)) for mood, part_weight in parts]
    return format_mix([parts[0], (second_mood, weight), *parts[1:]])


def clamp_blend_weight(weight: float) -> float:
    """Return `weight` rounded to two decimals and limited to `BLEND_WEIGHT_RANGE`."""
    return min(max(round(weight, 2), BLEND_WEIGHT_RANGE[0]), BLEND_WEIGHT_RANGE[1])


def _get_parts(state: AuthoringState) -> list[tuple[str, float]]:
    """Return the mood's (text, weight) pairs. A valence-arousal point becomes its nearest descriptor."""
    descriptors = state.understood.descriptors if state.understood else ()
    return state.mood_components or [(next(iter(descriptors), state.parent), 1.0)]
