"""Whether a text is English, decided from dictionaries, without torch or a download."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from emospace_server.emotion.dictionaries import (
    FOREIGN_FUNCTION_WORDS,
    WORD_PATTERN,
    get_english_frequency,
    get_foreign_frequency,
)
from emospace_server.emotion.spelling import find_correction, is_proper_name

WordKind = Literal["english", "foreign", "unknown", "gibberish"]

COMMON_WORD_FREQUENCY = 2e-7  # a word this frequent in English is English, whatever else it is
LOANWORD_FREQUENCY_RATIO = 100  # a rare English word is foreign if it is this much more frequent elsewhere
TYPING_ERROR_FREQUENCY_RATIO = 0.3  # the same for a word that can also be a typing error
MIN_FOREIGN_FRACTION = 0.28  # of a text's letters
MIN_UNKNOWN_FRACTION = 0.5  # unknown words are a language that has no dictionary here
# Two of these words make a text English, whatever slang or names it also has.
ENGLISH_FUNCTION_WORDS = frozenset(
    ["the", "and", "that", "that's", "this", "with", "not", "you", "like", "or", "it", "there"]
)
KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "qwertzuiop", "azertyuiop", "abcdefgh")
# Endings that mark a word as foreign when no dictionary has it. The Spanish dictionary lacks participles.
FOREIGN_SUFFIX_PATTERN = re.compile(r"...(?:[ai]d[oa]s?|at[oa]|os[oa]|ante|ig|lich|isch|[jt]ny|iwy)$")
GIBBERISH_PATTERN = re.compile(
    "|".join(row[start : start + 4] for row in KEYBOARD_ROWS for start in range(len(row) - 3))
    + r"|^[^aeiouy]+$|[^aeiouy]{6}|(..?)\1\1"
)


@lru_cache(256)
def is_english(text: str) -> bool:
    """Return False if `text` needs the multilingual encoder.

    Typing errors, names, gibberish and a loanword in a long sentence count as English.
    """
    if any(_is_non_latin_letter(character) for character in text):
        return False
    if len(ENGLISH_FUNCTION_WORDS.intersection(WORD_PATTERN.findall(text.lower()))) >= 2:
        return True
    kinds = classify_words(text)
    if "foreign" not in kinds:
        return kinds.count("unknown") < max(2, MIN_UNKNOWN_FRACTION * len(kinds))
    lengths = list(map(len, WORD_PATTERN.findall(text)))
    foreign_length = sum(length for length, kind in zip(lengths, kinds, strict=True) if kind != "english")
    return foreign_length < MIN_FOREIGN_FRACTION * sum(lengths)


def classify_words(text: str) -> list[WordKind]:
    """Return the kind of each word of `text`. A word that can be corrected is English."""
    matches = list(WORD_PATTERN.finditer(text))
    kinds = {match: _classify_word(match[0].lower()) for match in matches if not is_proper_name(match)}
    if matches and all(kind == "english" for kind in kinds.values()) and len(kinds) > len(matches) / 2:
        return ["english"] * len(matches)
    return [_classify_word(match[0].lower()) for match in matches]  # German capitalizes its nouns


def _classify_word(word: str) -> WordKind:
    if word in FOREIGN_FUNCTION_WORDS:
        return "foreign"
    english_frequency = get_english_frequency(word)
    if english_frequency >= COMMON_WORD_FREQUENCY:
        return "english"
    foreign_frequency = get_foreign_frequency(word)
    if english_frequency:
        return "foreign" if foreign_frequency > LOANWORD_FREQUENCY_RATIO * english_frequency else "english"
    correction = find_correction(word)
    if correction and foreign_frequency <= TYPING_ERROR_FREQUENCY_RATIO * correction.probability:
        return "english"
    if not word.isascii():
        return "foreign"
    if GIBBERISH_PATTERN.search(word):
        return "gibberish"
    return "foreign" if foreign_frequency or FOREIGN_SUFFIX_PATTERN.search(word) else "unknown"


def _is_non_latin_letter(character: str) -> bool:
    return not character.isascii() and character.isalpha() and "LATIN" not in unicodedata.name(character, "")
