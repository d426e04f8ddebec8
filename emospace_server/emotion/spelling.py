"""Correction of typing errors in English text, with a prior that favors words for moods."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from emospace_server.emotion.dictionaries import (
    WORD_PATTERN,
    get_english_frequencies,
    get_english_frequency,
    get_mood_words,
)

MIN_CANDIDATE_FREQUENCY = 3e-7  # about 28,000 words
MOOD_WORD_FREQUENCY = 1e-3  # the prior of a mood word, so that "lonly" is "lonely" and not "only"
MAX_CANDIDATE_FREQUENCY = 1e-4  # the prior of any other word
# The probabilities of one specific error. Omitted, doubled and transposed letters are the common ones.
COMMON_ERROR_PROBABILITY, OTHER_ERROR_PROBABILITY = 3e-3, 2e-4
FIRST_LETTER_FACTOR = 0.03  # an error seldom changes the first letter
MIN_MOOD_WORD_PROBABILITY, MIN_CORRECTION_PROBABILITY = 2e-10, 3e-8  # below these, the word is kept
MIN_LENGTH_BY_DISTANCE = {1: 4, 2: 6}  # a shorter word can only have transposed letters
MAX_WORD_LENGTH = 30


class Correction(NamedTuple):
    """An English word, and the probability that a word of a text is a given mistyped form of it."""

    word: str
    probability: float


def correct_spelling(text: str) -> tuple[str, dict[str, str]]:
    """Return English `text` with its typing errors corrected, and the replacement of each mistyped word."""
    replacements: dict[str, str] = {}

    def replace_word(match: re.Match[str]) -> str:
        if is_proper_name(match) or get_english_frequency(match[0]):
            return match[0]
        correction = find_correction(match[0].lower())
        return replacements.setdefault(match[0], correction.word) if correction else match[0]

    return WORD_PATTERN.sub(replace_word, text), replacements


def is_proper_name(match: re.Match[str]) -> bool:
    """Return whether the matched word is an acronym, or is capitalized and follows a lowercase word."""
    if match[0].isupper() and 1 < len(match[0]) < MIN_LENGTH_BY_DISTANCE[1]:
        return True
    preceding_words = match.string[max(0, match.start() - MAX_WORD_LENGTH) : match.start()].split()
    return (
        match[0].istitle()
        and bool(preceding_words)
        and preceding_words[-1].isalpha()
        and preceding_words[-1].islower()
    )


@lru_cache(4096)
def find_correction(word: str) -> Correction | None:
    """Return the most probable English word that lowercase `word` is a mistyped form of, if there is one."""
    if not word.isascii() or len(word) > MAX_WORD_LENGTH:
        return None
    word = re.sub(r"(.)\1{2,}", r"\1\1", word)  # saaaad
    priors, max_distance = _get_candidate_priors(), 2 if len(word) >= MIN_LENGTH_BY_DISTANCE[2] else 1
    matches = process.extract(
        word, _get_candidates(len(word)), scorer=OSA.distance, score_cutoff=max_distance, limit=None
    )
    corrections = [
        Correction(candidate, priors[candidate] * _compute_error_probability(word, candidate, distance))
        for candidate, distance, _ in matches
    ]
    best = max(corrections, key=lambda correction: correction.probability, default=None)
    if best is None:
        return None
    threshold = MIN_MOOD_WORD_PROBABILITY if best.word in get_mood_words() else MIN_CORRECTION_PROBABILITY
    return best if best.probability >= threshold else None


def _compute_error_probability(typed: str, intended: str, distance: int) -> float:
    is_transposition = sorted(typed) == sorted(intended)
    if len(typed) < MIN_LENGTH_BY_DISTANCE[1] and not is_transposition:
        return 0
    # Letters that were typed but not intended, other than a doubled letter.
    extra_count = sum(letter not in intended for letter in typed)
    is_substitution = len(typed) == len(intended) and distance == 1 and not is_transposition
    other_count = min(distance, max(extra_count, is_substitution))
    probability = COMMON_ERROR_PROBABILITY ** (distance - other_count) * OTHER_ERROR_PROBABILITY**other_count
    return probability * (1 if typed[0] == intended[0] or is_transposition else FIRST_LETTER_FACTOR)


@cache
def _get_candidate_priors() -> dict[str, float]:
    priors = {
        word: min(frequency, MAX_CANDIDATE_FREQUENCY)
        for word, frequency in get_english_frequencies().items()
        if frequency >= MIN_CANDIDATE_FREQUENCY
    }
    # Among mood words, the more frequent one has a slightly higher prior.
    return priors | {word: MOOD_WORD_FREQUENCY + 10 * priors[word] for word in sorted(get_mood_words())}


@cache
def _get_candidates(length: int) -> list[str]:
    return [word for word in _get_candidate_priors() if abs(len(word) - length) <= 2]
