"""The buttons and messages of a session: the `[words]` table, and the translations that ship."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from emospace_server import ASSETS
from emospace_server.errors import InputError
from emospace_server.study.fields import suggest_name

WORDS_DIRECTORY = ASSETS / "study" / "words"
PLACEHOLDER_PATTERN = re.compile(r"\{([^{}]+)\}")
TRADITIONAL_CHINESE_PATTERN = re.compile(r"zh-(hant|tw|hk|mo)\b", re.IGNORECASE)
OPTIONAL_WORD_KEYS = {"ignored"}  # a frozen protocol may lack them


def format_word(words: Mapping[str, str], key: str, **values: object) -> str:
    """Return the text for `key` with each `{name}` placeholder replaced from `values`."""
    text = words[key]
    for name, value in values.items():
        text = text.replace(f"{{{name}}}", str(value))
    return text


def list_languages() -> list[str]:
    """Return the languages whose words ship."""
    return sorted(path.stem for path in WORDS_DIRECTORY.glob("*.toml"))


def find_words_path(language: str) -> Path | None:
    """Return the file with the `[words]` table for the BCP 47 tag `language`, or None if none ships."""
    primary_tag = language.partition("-")[0].lower()
    if primary_tag not in list_languages() or TRADITIONAL_CHINESE_PATTERN.match(language):
        return None
    return WORDS_DIRECTORY / f"{primary_tag}.toml"


@cache
def load_words(language: str) -> dict[str, str]:
    """Return the words that ship for `language`, or an empty dictionary."""
    path = find_words_path(language)
    return dict(tomllib.loads(path.read_text(encoding="utf-8"))["words"]) if path else {}


def complete_words(words: Mapping[str, str], defaults: Mapping[str, str]) -> dict[str, str]:
    """Return a protocol's `words`, with `defaults` for the keys that it omits.

    Raises:
        InputError: If a key or a placeholder is unknown, or a key has no default.
    """
    english_words = load_words("en")
    for key, text in words.items():
        if key not in english_words:
            raise InputError(f"[words] has no key {key!r}; {suggest_name(key, english_words)}")
        for name in PLACEHOLDER_PATTERN.findall(text):
            if f"{{{name}}}" not in english_words[key]:
                raise InputError(f"words.{key} cannot use the placeholder {{{name}}}")
    missing_keys = [key for key in english_words if key not in words and key not in OPTIONAL_WORD_KEYS]
    for key in (key for key in missing_keys if key not in defaults):
        raise InputError(
            f'[words] needs {key} = "{english_words[key]}" in this language; '
            f"translations ship only for {', '.join(list_languages())}"
        )
    return {**defaults, **words} if missing_keys else dict(words)
