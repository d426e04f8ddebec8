"""Stemming of English words. The lexicon and texts get the same stems, so these need not be real words."""

import re

SUFFIX_PATTERN = re.compile(r"(?<=...)(?:ing|ed|e?s|e)$")
DOUBLED_LETTER_PATTERN = re.compile(r"(.)\1$")


def remove_plural(word: str) -> str:
    """Remove only a plural ending, so that "clear" and "cleared" remain different terms."""
    if len(word) <= 3 or word.endswith("ss"):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")


def remove_inflections(phrase: str) -> str:
    """Remove the inflection of each word, so that "dips", "dipped" and "dipping" have one stem."""
    words = re.findall(r"\w+", phrase.lower().removesuffix("'s"))
    return " ".join(DOUBLED_LETTER_PATTERN.sub(r"\1", SUFFIX_PATTERN.sub("", word)) for word in words)
