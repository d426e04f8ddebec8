"""The schema of words.toml, whose header describes the fields, and the expansion of its phrases."""

import re
import tomllib
from functools import cache
from itertools import product
from typing import Annotated

from pydantic import BeforeValidator, Field

from emospace_server import ASSETS
from emospace_server.utils.frozen_model import FrozenModel

LEXICON_PATH = ASSETS / "atmosphere" / "words.toml"

Value = float | str
Phrases = Annotated[tuple[str, ...], BeforeValidator(lambda text: re.split(r",\s*", text))]
GradedValues = Annotated[dict[str, Value | tuple[Value, Value, Value]], Field(default_factory=dict)]
"""Values by parameter name. A tuple holds the values for the degrees -1, 0 and 1."""


class Limits(FrozenModel):
    """Bounds on the parameters that neither words nor the user set."""

    min: GradedValues
    max: GradedValues


class Concept(Limits):
    """A time, a kind of weather or a look, with its wordings."""

    values: GradedValues
    defaults: GradedValues
    tints: tuple[str, ...] = ()
    tint_strength: float = 1
    opposite: str | None = None
    generic: bool = False
    emotive: bool = False
    degree_names: tuple[str, str] | None = None
    phrases: Phrases = ()
    weak: Phrases = ()
    strong: Phrases = ()
    scene_phrases: Phrases = ()


class Cue(FrozenModel):
    """Words of which each pair means `concept`, such as "sun" and "sink"."""

    concept: str
    subjects: Phrases
    predicates: Phrases
    is_scene_only: bool = False


class Requirement(Limits):
    """The limits under which `parameter` is visible."""

    parameter: str
    ramp: tuple[float, float]
    visible_sun_elevations: tuple[float, float] = (-90, 90)


class ObjectGroup(FrozenModel):
    """Things that the model cannot add to a scene or remove from it."""

    phrases: Phrases
    examples: Phrases = ()
    scenes: tuple[str, ...] = ()
    in_moods: bool = False


class Clock(FrozenModel):
    """The sun's elevation and the concept at each hour of the day."""

    hours: tuple[float, ...]
    sun_elevations: tuple[float, ...]
    concept_start_hours: tuple[tuple[float, str], ...]


class Grammar(FrozenModel):
    """The words that modify, connect and separate concepts."""

    skipped: Phrases
    weak: Phrases
    strong: Phrases
    negators: Phrases
    list_negators: Phrases
    cessations: Phrases
    final_cessations: Phrases
    links: Phrases
    cue_connectors: Phrases
    alternatives: Phrases
    conjunctions: Phrases
    function_words: Phrases
    false_friends: Phrases
    inner_words: Phrases
    genitives: Phrases
    setting_prepositions: Phrases
    clause_links: Phrases


class Lexicon(FrozenModel):
    """The contents of words.toml."""

    concepts: dict[str, Concept]
    cues: tuple[Cue, ...]
    requirements: tuple[Requirement, ...]
    clock: Clock
    colors: dict[str, Phrases]
    grammar: Grammar
    objects: tuple[ObjectGroup, ...]


@cache
def load_lexicon() -> Lexicon:
    """Parse the bundled lexicon."""
    return Lexicon.model_validate(tomllib.loads(LEXICON_PATH.read_text(encoding="utf-8")))


def expand_phrase(phrase: str) -> list[str]:
    """Return every wording of a phrase with `{a|b}` alternatives, starting with the first of each."""
    alternatives = [part.split("|") for part in re.split("[{}]", phrase)]
    return [" ".join("".join(parts).split()) for parts in product(*alternatives)]


def select_degree(values: GradedValues, degree: int = 0) -> dict[str, Value]:
    """Return each parameter's value for `degree`, which is -1 (weak), 0 or 1 (strong)."""
    return {name: value[degree + 1] if isinstance(value, tuple) else value for name, value in values.items()}
