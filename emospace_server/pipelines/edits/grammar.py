"""The contents of edits.toml, and the splitting of a text into clauses of tagged words."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from emospace_server import ASSETS
from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.dictionaries import get_english_frequency
from emospace_server.pipelines.atmosphere.words.lexicon import Phrases, expand_phrase, load_lexicon
from emospace_server.pipelines.atmosphere.words.terms import Role, split_terms
from emospace_server.utils.frozen_model import FrozenModel

GRAMMAR_PATH = ASSETS / "atmosphere" / "edits.toml"
PERCENTAGE_PATTERN = r"(\d+(?:\.\d+)?) ?(?:%|per ?cent\b)"
EVERYTHING_BUT_PATTERN = re.compile(r"\beverything (?:but|except)\b")
# A comparative's ending, and the endings of its adjective.
COMPARATIVE_RULES = ((r"ier$", "y"), (r"([bdgmnt])\1er$", r"\1"), (r"er$", ""), (r"er$", "e"))
AGENT_NOUNS = {"lover", "stranger", "closer"}  # their superlatives exist too


class EditGrammar(FrozenModel):
    """The contents of edits.toml."""

    markers: dict[str, Phrases]
    targets: dict[str, Phrases]
    aliases: dict[str, Phrases]
    verbs: dict[str, Phrases]
    commands: dict[str, Phrases]


@dataclass(frozen=True)
class TaggedWord:
    """A word or a phrase. `tag` is its key in `EditGrammar.markers`, "percentage", "comparative" or empty."""

    text: str  # for a comparative or a verb, the adjective
    tag: str = ""


@cache
def load_edit_grammar() -> EditGrammar:
    """Parse the bundled grammar."""
    return EditGrammar.model_validate(tomllib.loads(GRAMMAR_PATH.read_text(encoding="utf-8")))


def index_phrases(phrases_by_name: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """Map each wording of `phrases_by_name` to its name."""
    return {
        wording: name
        for name, phrases in phrases_by_name.items()
        for phrase in phrases
        for wording in expand_phrase(phrase)
    }


def split_clauses(text: str) -> list[list[TaggedWord]]:
    """Split normalized, lowercase `text` at punctuation, conjunctions and "but". No clause is empty."""
    text = re.sub(PERCENTAGE_PATTERN, lambda match: f"{round(float(match[1][:6]))}%", text)
    text = EVERYTHING_BUT_PATTERN.sub(_separate_conjunction, text)
    separators = [
        (term.start, term.end)
        for term in split_terms(text)
        if term.has_role(Role.PUNCTUATION, Role.CONJUNCTION, Role.ALTERNATIVE)
        or text[term.start : term.end] in ("but", "then")
    ]
    bounds = pairwise([(0, 0), *separators, (len(text), 0)])
    return [clause for (_, start), (end, _) in bounds for clause in _split_directions(text[start:end])]


def _separate_conjunction(match: re.Match[str]) -> str:
    """Distinguish "keep everything but make it sunset" from the negation "keep everything but the rain"."""
    next_word = next(_iter_tagged_words(match.string[match.end() :]), TaggedWord(""))
    starts_clause = next_word.tag or any(term.has_role(Role.LINK) for term in split_terms(next_word.text))
    return "everything, " if starts_clause else match[0]


def _split_directions(text: str) -> Iterator[list[TaggedWord]]:
    """Start a new clause at each further "more" or "less", since a transcript can lack punctuation."""
    clause: list[TaggedWord] = []
    for word in _iter_tagged_words(text):
        tags = {item.tag for item in clause}
        has_target = any(item.tag == "comparative" or _is_content_word(item) for item in clause)
        if word.tag in ("more", "less") and has_target and tags & {"more", "less", "comparative"}:
            yield clause
            clause = []
        clause.append(word)
    if clause and clause[-1] == TaggedWord("too", "less"):  # "some rain too"
        clause[-1] = TaggedWord("too", "anchors")
    if clause:
        yield clause


def _is_content_word(word: TaggedWord) -> bool:
    return not word.tag and any(
        term.entry.concept or term.has_role(Role.UNKNOWN, Role.DESCRIPTOR) for term in split_terms(word.text)
    )


def _iter_tagged_words(text: str) -> Iterator[TaggedWord]:
    tags, adjectives, pattern = _index_grammar()
    for word in pattern.findall(text):
        if word in tags:
            yield TaggedWord(word, tags[word])
        elif word.endswith("%"):
            yield TaggedWord(word, "percentage")
        elif adjective := adjectives.get(word) or _find_adjective(word):
            yield TaggedWord(adjective, "comparative")
        else:
            yield TaggedWord(word)


@cache
def _index_grammar() -> tuple[dict[str, str], dict[str, str], re.Pattern[str]]:
    """Return the tag of each marker, the adjective of each verb, and the pattern of a phrase or a word."""
    grammar = load_edit_grammar()
    tags = index_phrases(grammar.markers)
    # A negator stays whole, so that "no more rain" and "turn off the rain" have no direction.
    negators = index_phrases({"": load_lexicon().grammar.negators})
    adjectives = index_phrases(grammar.verbs)
    phrases = "|".join(map(re.escape, sorted(tags | negators | adjectives, key=len, reverse=True)))
    return tags, adjectives, re.compile(rf"(?:{phrases})(?![\w'])|[\w':]+%?")


def _find_adjective(word: str) -> str | None:
    """Return the adjective of which `word` is the comparative. Unlike "winter", one has a superlative."""
    if not word.endswith("er") or word in get_descriptor_indices() or word in AGENT_NOUNS:
        return None
    adjectives = [re.sub(*rule, word) for rule in COMPARATIVE_RULES if re.search(rule[0], word)]
    # A doubled consonant or "ier" determines the adjective.
    adjective = adjectives[0] if len(adjectives) > 2 else max(adjectives, key=get_english_frequency)
    is_unlisted_form = word.endswith("ier") and not get_english_frequency(word)
    return adjective if get_english_frequency(adjective if is_unlisted_form else word[:-1] + "st") else None
