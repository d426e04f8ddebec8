"""`RecipeEditor`, which turns a relative edit into ordinary changes of a recipe's fields."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from emospace_server.atmosphere import PARAMETER_NAMES, merge_overrides
from emospace_server.emotion.dictionaries import get_mood_words
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.emotion.normalization import normalize_text
from emospace_server.errors import InputError
from emospace_server.pipelines.atmosphere.resolution import resolve_atmosphere
from emospace_server.pipelines.atmosphere.words.lexicon import Value, load_lexicon
from emospace_server.pipelines.atmosphere.words.weather_words import GRADING_NAMES
from emospace_server.pipelines.edits import moods, parameters
from emospace_server.pipelines.edits.grammar import index_phrases, load_edit_grammar
from emospace_server.pipelines.edits.parser import EditStep, parse_english_edit
from emospace_server.pipelines.translation import UNTRANSLATED_KINDS, translate_words
from emospace_server.recipe import Point, Recipe

MAX_EDIT_LENGTH = 300  # characters
MAX_QUOTED_MOOD_LENGTH = 80


@dataclass(frozen=True)
class RecipeEdit:
    """What a text such as "a bit darker" changes in a recipe."""

    changes: dict[str, Any]  # arguments for `Recipe.remix`: at most mood, intensity and atmosphere
    note: str  # tells the user each change


def parse_edit(text: str) -> list[EditStep]:
    """Return the steps of `text`, or none if it is not an edit. It loads no model."""
    if len(text) > MAX_EDIT_LENGTH:
        return []
    text = normalize_text(text)
    if words := translate_words(text):
        unlisted_words = {word.text for word in words if word.kind in UNTRANSLATED_KINDS}
        if any(word.english == "too much" for word in words):  # before an emotion, it often means "very"
            unlisted_words = set()
        return parse_english_edit(" ".join(word.english for word in words), unlisted_words)
    return parse_english_edit(text)


def parse_command(text: str) -> str | None:
    """Return "undo" or "redo" if that is all that `text` says, in any listed language."""
    if len(text) > MAX_EDIT_LENGTH:
        return None
    english = " ".join(word.english for word in translate_words(text)) or text.lower()
    ignored_words = (*load_lexicon().grammar.skipped, "please")
    words = [word for word in re.findall(r"\w+", english) if word not in ignored_words]
    return index_phrases(load_edit_grammar().commands).get(" ".join(words))


def separate_edit(
    recipe: Recipe, fields: dict[str, Any], edit: object
) -> tuple[dict[str, Any], list[EditStep]]:
    """Return the `fields` of a remix of `recipe` without a mood that is an edit, and the steps of both edits.

    Raises:
        InputError: `edit` is neither None nor an edit.
    """
    edit_steps = parse_edit(edit) if isinstance(edit, str) else []
    if edit is not None and not edit_steps:
        raise InputError(
            f'edit must be a change such as "a bit darker" or "same but at night", got {edit!r:.60}; '
            "pass a new mood as the emotion"
        )
    mood = fields.get("mood")
    if isinstance(mood, str) and mood != recipe.mood and (mood_steps := parse_edit(mood)):
        return {name: value for name, value in fields.items() if name != "mood"}, mood_steps + edit_steps
    return fields, edit_steps


class RecipeEditor:
    """Applies edit steps. `reader` must read moods as the model's does."""

    def __init__(self, reader: LazyReader) -> None:
        self._reader = reader

    def apply_steps(self, recipe: Recipe, steps: Sequence[EditStep], renders_atmosphere: bool) -> RecipeEdit:
        """Return the changes that `steps` make to `recipe`.

        Raises:
            InputError: A step names an object, or needs an atmosphere and `renders_atmosphere` is False.
        """
        for step in steps:
            if step.kind == "object":
                raise InputError(f"an edit cannot add or remove {step.text!r:.40}; change the scene instead")
        if not renders_atmosphere:
            steps = [_to_mood_step(step) for step in steps]
        edited = recipe
        # The mood changes first, because a pin starts from the value that the mood gives.
        for step in sorted(steps, key=lambda step: step.kind not in ("mood", "intensity")):
            edited = self._apply_step(edited, step)
        changes = {name: getattr(edited, name) for name in recipe.diff_fields(edited)}
        if edited.atmosphere and "atmosphere" in changes:  # a complete set, since `remix` merges overrides
            changes["atmosphere"] = dict.fromkeys(PARAMETER_NAMES) | edited.atmosphere.root
        if descriptions := ", ".join(self._iter_descriptions(recipe, edited)):
            return RecipeEdit(changes, f"Changed {descriptions}.")
        return RecipeEdit({}, "Nothing changed: the value is set already, or is at its limit.")

    def _apply_step(self, recipe: Recipe, step: EditStep) -> Recipe:
        if step.kind == "intensity":
            return moods.edit_intensity(recipe, step)
        if step.kind == "mood":
            return moods.edit_mood(recipe, step, self._reader)
        summary = resolve_atmosphere(recipe, self._reader)
        if not (mention := step.mention):
            return _pin_values(recipe, parameters.compute_time_values(summary, step))
        if step.direction:
            values = parameters.compute_relative_values(summary.values, step, mention)
            return _pin_values(recipe, dict(values.items() - dict(summary.values).items()))
        recipe = _pin_values(recipe, mention.values)
        atmosphere = resolve_atmosphere(recipe, self._reader).values
        return _pin_values(recipe, parameters.compute_implied_values(atmosphere, mention))

    def _iter_descriptions(self, recipe: Recipe, edited: Recipe) -> Iterator[str]:
        if edited.mood != recipe.mood:
            yield f"the mood to {_format_mood(edited.mood)}"
        if edited.intensity != recipe.intensity:
            yield f"intensity from {_format_value(recipe.intensity)} to {_format_value(edited.intensity)}"
        if edited.atmosphere and edited.atmosphere != recipe.atmosphere:
            previous_pins = recipe.atmosphere.root if recipe.atmosphere else {}
            previous = resolve_atmosphere(recipe, self._reader).values
            for name, value in edited.atmosphere.root.items():
                old_text, new_text = _format_value(getattr(previous, name)), _format_value(value)
                if value != previous_pins.get(name) and old_text != new_text:
                    label = name.replace("_", " ")
                    yield label if isinstance(value, str) else f"{label} from {old_text} to {new_text}"


def _to_mood_step(step: EditStep) -> EditStep:
    """Return `step` for a model without an atmosphere, on which "darker" and "warmer" are emotions."""
    if step.kind in ("mood", "intensity"):
        return step
    if step.mention and step.mention.values.keys() <= GRADING_NAMES and step.text in get_mood_words():
        return replace(step, kind="mood", mention=None)
    raise InputError(
        f"this model cannot change the time, the weather or the colors ({step.text!r:.40}); "
        'use --model atmosphere, or edit the mood, as in "calmer" or "less intense"'
    )


def _pin_values(recipe: Recipe, values: dict[str, Value]) -> Recipe:
    return recipe.with_changes(atmosphere=merge_overrides(recipe.atmosphere, values))


def _format_value(value: Value) -> str:
    return value if isinstance(value, str) else f"{round(value, 2) + 0.0:g}"


def _format_mood(mood: str | Point) -> str:
    if isinstance(mood, Point):
        return f"valence {mood.valence:g} and arousal {mood.arousal:g}"
    return f'"{mood}"' if len(mood) <= MAX_QUOTED_MOOD_LENGTH else f'"…{mood[-MAX_QUOTED_MOOD_LENGTH:]}"'
