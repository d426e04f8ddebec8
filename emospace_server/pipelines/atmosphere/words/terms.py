"""Splitting of text into terms: the longest phrases that the lexicon lists, clock times and single words."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.pipelines.atmosphere.words.clock import CLOCK_PATTERN, get_hour_concept, parse_hour
from emospace_server.pipelines.atmosphere.words.lexicon import ObjectGroup, expand_phrase, load_lexicon
from emospace_server.pipelines.atmosphere.words.stems import remove_plural
from emospace_server.pipelines.scene_library import SCENES

TOKEN_PATTERN = re.compile(rf"(?P<clock>{CLOCK_PATTERN})|\w+(?:'\w+)?|[&,;:.!?()—]|\s[-–]\s", re.IGNORECASE)
MAX_PHRASE_LENGTH = 5  # tokens

Key = tuple[str, ...]


class Role(Enum):
    """A grammatical function. `Grammar` lists the words of most."""

    PUNCTUATION = auto()
    NEGATOR = auto()
    LIST_NEGATOR = auto()
    CESSATION = auto()
    FINAL_CESSATION = auto()
    LINK = auto()
    ALTERNATIVE = auto()
    CONJUNCTION = auto()
    FUNCTION_WORD = auto()
    FALSE_FRIEND = auto()
    INNER = auto()
    GENITIVE = auto()
    SETTING = auto()
    CLAUSE_LINK = auto()
    DESCRIPTOR = auto()
    UNKNOWN = auto()  # in neither the lexicon, a descriptor's name nor the scene library


@dataclass
class LexiconEntry:
    """Everything that one phrase can mean: "light" is both a concept and a degree."""

    roles: set[Role] = field(default_factory=set)
    concept: str | None = None
    concept_degree: int = 0  # -1 for "drizzle", which is weak rain
    is_scene_only: bool = False
    hour: float | None = None
    degree: int = 0  # as a modifier of another term
    color: str | None = None
    object_group: ObjectGroup | None = None


@dataclass(frozen=True)
class Term:
    """The characters `start:end` of a text, and their entry."""

    start: int
    end: int
    entry: LexiconEntry
    precedes_skipped_word: bool = False  # as "over" does in "a rainbow over it"

    def has_role(self, *roles: Role) -> bool:
        """Return whether it has any of `roles`."""
        return not self.entry.roles.isdisjoint(roles)


def split_terms(text: str) -> list[Term]:
    """Split normalized `text` into terms, taking the longest listed phrase at each position."""
    entries, tokens = _index_entries(), list(_iter_tokens(text))
    terms, index = [], 0
    while index < len(tokens):
        key = tuple(stem for stem, _ in tokens[index : index + MAX_PHRASE_LENGTH])
        while len(key) > 1 and key not in entries:
            key = key[:-1]
        first, last = tokens[index][1], tokens[index + len(key) - 1][1]
        index += len(key)
        gap = text[last.end() : tokens[index][1].start() if index < len(tokens) else None]
        entry = entries.get(key) or _create_unlisted_entry(first)
        terms.append(Term(first.start(), last.end(), entry, any(map(str.isalpha, gap))))
    return terms


def _create_unlisted_entry(token: re.Match[str]) -> LexiconEntry:
    if token["clock"] and (hour := parse_hour(token)) is not None:
        return LexiconEntry(concept=get_hour_concept(hour), hour=hour)
    return LexiconEntry({Role.UNKNOWN if token[0][0].isalnum() else Role.PUNCTUATION})


def _iter_tokens(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each token's stem and match, except for the skipped words."""
    skipped = load_lexicon().grammar.skipped
    for token in TOKEN_PATTERN.finditer(text):
        if (word := token[0].lower().removesuffix("'s")) not in skipped:
            yield "and" if word == "&" else remove_plural(word), token


@cache
def _index_entries() -> dict[Key, LexiconEntry]:
    lexicon, entries = load_lexicon(), defaultdict[Key, LexiconEntry](LexiconEntry)

    def iter_entries(phrases: Iterable[str]) -> Iterator[LexiconEntry]:
        for phrase in phrases:
            for wording in expand_phrase(phrase):
                yield entries[tuple(stem for stem, _ in _iter_tokens(wording))]

    for name, concept in lexicon.concepts.items():
        graded_phrases = (concept.weak, concept.phrases + concept.scene_phrases, concept.strong)
        for degree, phrases in enumerate(graded_phrases, -1):
            for entry in iter_entries(phrases):
                entry.concept, entry.concept_degree = name, degree
        for entry in iter_entries(concept.scene_phrases):
            entry.is_scene_only = True
    for color, phrases in lexicon.colors.items():
        for entry in iter_entries(phrases):
            entry.color = color
    for group in lexicon.objects:
        for entry in iter_entries(group.phrases):
            entry.object_group = group
    grammar = lexicon.grammar
    for degree, phrases in ((-1, grammar.weak), (1, grammar.strong)):
        for entry in iter_entries(phrases):
            entry.degree = degree
    for role, phrases in {
        Role.NEGATOR: grammar.negators,
        Role.LIST_NEGATOR: grammar.list_negators,
        Role.CESSATION: grammar.cessations,
        Role.FINAL_CESSATION: grammar.final_cessations,
        Role.LINK: grammar.links,
        Role.ALTERNATIVE: grammar.alternatives,
        Role.CONJUNCTION: grammar.conjunctions,
        Role.FUNCTION_WORD: grammar.function_words,
        Role.FALSE_FRIEND: grammar.false_friends,
        Role.INNER: grammar.inner_words,
        Role.GENITIVE: grammar.genitives,
        Role.SETTING: grammar.setting_prepositions,
        Role.CLAUSE_LINK: grammar.clause_links,
        Role.DESCRIPTOR: tuple(get_descriptor_indices()),
    }.items():
        for entry in iter_entries(phrases):
            entry.roles.add(role)
    for scene in SCENES.values():
        for stem, _ in _iter_tokens(" ".join(scene["phrases"] + scene.get("ceded", []))):
            entries.setdefault((stem,), LexiconEntry())
    return dict(entries)
