"""Tests of language detection and spelling correction."""

import pytest

from emospace_server.emotion.language import is_english
from emospace_server.emotion.spelling import correct_spelling


@pytest.mark.parametrize(
    "text",
    [
        "quiet dread",
        "verry peacfull",
        "im sad and you're not",
        "café gloom",
        "grey colours",
        "a sunset in Málaga",
        "the long walk home after the fiesta was muy quiet",
        "that's like a thalassocore schmood, xd",
        "asdf qwer",
        "vaporwave",
        "12345",
    ],
)
def test_english_needs_no_multilingual_encoder(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        "traurig",
        "glücklich",
        "gluecklich",
        "düster",
        "triste",
        "asustado",
        "estoy solo",
        "very triste",
        "ужас",
        "怖",
    ],
)
def test_other_languages_are_detected(text):
    assert not is_english(text)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("peacfull", "peaceful"), ("lonly", "lonely"), ("scard", "scared"), ("nto", "not"), ("saaaad", "sad")],
)
def test_typing_error_is_corrected(typed, expected):
    assert correct_spelling(f"so {typed}!") == (f"so {expected}!", {typed: expected})


@pytest.mark.parametrize(
    "text", ["grey colours", "lost in Mordor", "dont", "could've", "asdfgh", "awe2", "x" * 500]
)
def test_correct_or_unrecognizable_text_is_unchanged(text):
    assert correct_spelling(text) == (text, {})
