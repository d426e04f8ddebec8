"""Normalization of user text into short, plain passages like those that the space was trained on."""

import re
import textwrap
import unicodedata

from emospace_server.errors import InputError
from emospace_server.utils.csv import FORMULA_ERROR_PATTERN

MAX_PASSAGE_LENGTH = 160  # characters; about the longest training text, and within the encoder's token limit


def normalize_text(text: str) -> str:
    """Apply NFKC, remove control characters and collapse whitespace.

    Emoji, for which the encoder has no tokens, are replaced by their Unicode names.
    """
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    return " ".join("".join(map(_normalize_character, text)).split())


def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "So":
        return f" {unicodedata.name(character, '').lower()} "
    return "" if category.startswith("C") and not character.isspace() else character


def validate_text(text: str) -> None:
    """Raise InputError if `text` is empty, or is what a spreadsheet displays for a failed formula."""
    if not text:
        raise InputError('the mood is empty; enter an emotion, such as "quiet dread"')
    if FORMULA_ERROR_PATTERN.fullmatch(text):
        raise InputError(
            f'the mood {text[:40]!r} is a spreadsheet error; enter an emotion, such as "quiet dread"'
        )


def join_phrases(*phrases: str) -> str:
    """Join the non-empty `phrases` with commas into one prompt."""
    return ", ".join(filter(None, phrases))


def split_passages(text: str) -> list[str]:
    """Split `text` into sentences of at most MAX_PASSAGE_LENGTH characters, unless it already fits."""
    if len(text) <= MAX_PASSAGE_LENGTH:
        return [text]
    return [
        line
        for sentence in re.split(r"(?<=[.!?]) |(?<=。)", text)
        for line in textwrap.wrap(sentence, MAX_PASSAGE_LENGTH)
    ]
