"""Parsing of a text into edit steps. A text is an edit only if every one of its words is accounted for."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from typing import Literal

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.dictionaries import get_english_frequency, get_mood_words
from emospace_server.pipelines.atmosphere.words.parser import Phrase, parse_phrases
from emospace_server.pipelines.atmosphere.words.reading import Mention, create_mention
from emospace_server.pipelines.atmosphere.words.terms import LexiconEntry, Role, Term, split_terms
from emospace_server.pipelines.edits.grammar import (
    TaggedWord,
    index_phrases,
    load_edit_grammar,
    split_clauses,
)

FRACTIONS = (0.2, 0.35, 0.6)  # the size of a step for the degrees -1 ("a bit"), 0 and 1 ("much")
MAX_FRACTION = 2
DEGREES_BY_TAG = {"small": -1, "large": 1, "twice": 1}
QUANTITY_WORDS = ("bit", "little", "lot", "lots", "much", "many", "touch", "hint", "few", "some", "slightly")

MOOD_DEGREE_WORDS = ("violent", "fierce", "raging")  # as a whole target, they are emotions
ADJECTIVE_PATTERN = re.compile(
    r"\w{3,}(?:y|ful|ous|ic|(?<!th)ing|ed|ive|al|[ae]nt|less|ish|like|ness|ble|some)"
)
DIRECTION_TAGS = {"more", "less", "up", "down", "comparative", "twice"}

TargetKind = Literal["concept", "intensity", "time", "mood", "object"]


@dataclass(frozen=True)
class EditStep:
    """One clause of an edit."""

    kind: TargetKind
    direction: int  # 1 for more, -1 for less, and 0 to set the target: "at night"
    fraction: float
    text: str = ""  # the target's words
    mention: Mention | None = None  # of a concept
    is_negated: bool = False


def parse_english_edit(text: str, foreign_words: Container[str] = ()) -> list[EditStep]:
    """Return the steps of normalized English `text`, or none if it is not an edit.

    `foreign_words` are the words that a translation left. As the target of a step, one counts as an emotion.
    """
    clauses = split_clauses(text.lower())
    steps: list[EditStep] = []
    previous: list[TaggedWord] = []
    for clause in clauses:
        if not any(word.tag or _is_negator(word) for word in clause) and _can_inherit(clause):
            clause = [word for word in previous if word.tag in ("more", "less") or _is_negator(word)] + clause
        if (clause_steps := _parse_clause(clause, foreign_words)) is None:
            return []
        steps += clause_steps
        previous = clause
    if len(steps) > 1 and any(_join_words(clause) in ("more", "less") for clause in clauses):
        return []  # "more or less"
    is_anchored = any(word.tag == "anchors" for clause in clauses for word in clause)
    is_edit = (
        any(step.direction for step in steps)
        or (is_anchored and any(step.mention for step in steps))
        or (all(step.is_negated for step in steps) and any(map(_is_negator, clauses[0] if clauses else [])))
    )
    return steps if is_edit else []


def _is_negator(word: TaggedWord) -> bool:
    return not word.tag and any(term.has_role(Role.NEGATOR) for term in split_terms(word.text))


def _can_inherit(clause: list[TaggedWord]) -> bool:
    """Return whether `clause` can continue a list, as "rain" does in "less fog and rain"."""
    return not any(term.entry.degree or _is_function_word(term) for term in split_terms(_join_words(clause)))


def _is_function_word(term: Term) -> bool:
    return term.has_role(Role.FUNCTION_WORD, Role.LINK)


def _join_words(words: list[TaggedWord]) -> str:
    return " ".join(word.text for word in words)


def _parse_clause(clause: list[TaggedWord], foreign_words: Container[str]) -> list[EditStep] | None:
    """Return the steps of `clause`, which are none for "same", or None if it is no part of an edit."""
    if any(map(_is_negator, clause)):  # "no rain any more"
        clause = [word for word in clause if word.tag != "more"]
    tags = [word.tag for word in clause]
    has_particle = "up" in tags or "down" in tags
    if has_particle and not {"particle_verbs", "comparative"} & set(tags):
        return None
    if "idioms" in tags or {"more", "less"} <= set(tags):
        return None
    direction = 0
    if {"less", "half"} & set(tags) or ("down" in tags and "comparative" not in tags):
        direction = -1
    elif DIRECTION_TAGS & set(tags):
        direction = 1
    if not direction:
        if {"percentage", "small", "large"} & set(tags):  # "70% awe" is a part of a mix
            return None
        return _parse_absolute_target(_join_words([word for word in clause if word.tag in ("", "links")]))
    target_words, amount_words = _separate_amount(clause)
    step = _parse_relative_target(target_words, direction, _compute_fraction(amount_words))
    if not step or (step.kind == "mood" and not DIRECTION_TAGS & set(tags)):  # "half happy, half sad"
        return None
    if step.kind not in ("mood", "object"):
        return [step]
    if "comparative" in tags:  # "a darker forest" is a new scene
        is_known = TaggedWord(step.text, "comparative") in clause or _is_mood_word(step.text)
        return [step] if is_known and step.kind == "mood" else None
    return [step] if step.kind == "object" or step.text in foreign_words or _is_mood_word(step.text) else None


def _is_mood_word(text: str) -> bool:
    is_adjective = ADJECTIVE_PATTERN.fullmatch(text) and get_english_frequency(text)
    return text in get_mood_words() or text in get_descriptor_indices() or bool(is_adjective)


def _separate_amount(clause: list[TaggedWord]) -> tuple[list[str], list[TaggedWord]]:
    """Return the words of the target, and those of the amount.

    A degree is part of the target if it is compared, as in "thicker fog" and "less intense".
    """
    target_words, amount_words, follows_direction = [], [], False
    for word in clause:
        terms = split_terms(word.text)
        if word.tag == "comparative":
            target_words.append(word.text)
        elif word.tag:
            amount_words.append(word)
            follows_direction |= word.tag in ("more", "less", "particle_verbs")
        elif terms and terms[0].entry.degree:
            is_compared = follows_direction and word.text not in QUANTITY_WORDS
            if is_compared or terms[0].entry.concept:
                target_words.append(word.text)
            else:
                amount_words.append(word)
        elif terms:
            target_words.append(word.text)
    return target_words, amount_words


def _compute_fraction(words: list[TaggedWord]) -> float:
    degrees = []
    for word in words:
        if word.tag == "percentage":
            return min(int(word.text[:-1]) / 100, MAX_FRACTION)
        if word.tag == "half":
            return 0.5
        if word.tag in DEGREES_BY_TAG or not word.tag:
            degrees.append(DEGREES_BY_TAG.get(word.tag) or split_terms(word.text)[0].entry.degree)
    return FRACTIONS[min(degrees, default=0) + 1]  # "very slightly" is small


def _parse_relative_target(words: list[str], direction: int, fraction: float) -> EditStep | None:
    text = " ".join(words)
    name = _index_targets().get(text)
    if not text or name == "intensity":
        return EditStep("intensity", direction, fraction, text)
    if name:
        return EditStep("time", direction if name == "later" else -direction, fraction, text)
    for wording in (text, " ".join(reversed(words))):  # "make the sky darker"
        if mention := _find_whole_mention(wording):
            return EditStep(
                "concept", direction * (-1 if _has_weak_degree(words) else 1), fraction, text, mention
            )
    degrees = [sum(term.entry.degree for term in split_terms(word)) for word in words]
    if any(degrees):  # "softer colors" are less color, and "softer" is less intensity
        remainder = [word for word, degree in zip(words, degrees, strict=True) if not degree]
        if text not in MOOD_DEGREE_WORDS:
            return _parse_relative_target(remainder, direction * next(filter(None, degrees)), fraction)
    if len(words) > 1 and text not in get_descriptor_indices():
        return None
    is_object = any(term.entry.object_group for term in split_terms(text)) and text not in get_mood_words()
    return EditStep("object" if is_object else "mood", direction, fraction, text)


def _has_weak_degree(words: list[str]) -> bool:
    """Return whether `words` compare a weak degree, as "lighter rain" does."""
    text = " ".join(words)
    return text not in _index_aliases() and any(
        phrase.degree < 0
        for wording in (text, " ".join(reversed(words)))
        for phrase in parse_phrases(split_terms(wording), is_scene=False)
    )


def _parse_absolute_target(text: str) -> list[EditStep] | None:
    terms = [term for term in split_terms(text) if not _is_function_word(term)]
    content = " ".join(text[term.start : term.end] for term in terms)
    if (
        all(term.entry.degree and not term.entry.concept for term in terms)
        and content not in _index_aliases()
    ):
        return [] if not terms else None
    if steps := _parse_concepts(text) or _parse_concepts(content):
        return steps
    return [EditStep("mood", 0, 1, content)] if content in get_mood_words() else None


def _find_whole_mention(text: str) -> Mention | None:
    steps = _parse_concepts(text)
    return steps[0].mention if len(steps) == 1 and not steps[0].is_negated else None


def _parse_concepts(text: str) -> list[EditStep]:
    """Return an absolute step for each concept of `text`, or none unless they account for every word."""
    if name := _index_aliases().get(text) or _index_aliases().get(text.removesuffix("s")):
        phrases = [Phrase(LexiconEntry(concept=name), 0, 0)]
    else:
        terms = split_terms(text)
        phrases = [phrase for phrase in parse_phrases(terms, is_scene=False) if phrase.head.concept]
        bound_indices = {index for phrase in phrases for index in phrase.indices}
        if not all(index in bound_indices or _is_function_word(term) for index, term in enumerate(terms)):
            return []
    return [
        EditStep("concept", 0, 1, text, mention, phrase.is_negated)
        for phrase in phrases
        if (mention := create_mention(text, range(len(text)), phrase))
    ]


@cache
def _index_aliases() -> dict[str, str]:
    return index_phrases(load_edit_grammar().aliases)


@cache
def _index_targets() -> dict[str, str]:
    return index_phrases(load_edit_grammar().targets)
