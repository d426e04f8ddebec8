"""Tests of mix parsing."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emospace_server.emotion.mixes import format_mix, parse_mix
from emospace_server.errors import InputError

NAMES = {"awe", "dread", "fear", "joy"}


@pytest.mark.parametrize(
    "text",
    [
        "awe:0.7, dread:0.3",
        "awe:0.7,dread:0.3,",
        "awe:.7 dread:.3",
        "awe: 0,7; dread: 0,3",
        "awe:7, dread:3",
        "awe = 70, dread = 30%",
        "awe:70%, dread:0.3",
        "70% awe, 30% dread",
        "70 % awe and 30 % dread.",
        "awe (70%), dread (30%)",
        "0.7 awe + 0.3 dread",
        "awe 0.7, dread 0.3",
        "awe 70, dread 30",
        "7 awe and 3 dread",
        "7 parts awe, 3 parts dread",
        "awe 7/10, dread 3/10",
        "awe 70 percent, dread 30 per cent",
        "seventy percent awe and thirty percent dread",
        "awe:0.7, dread",
        "awe:0.7, joy:0, dread:0.3",
        "awe:1.4e308, dread:6e307",
        '{"awe": 0.7, "dread": 0.3}',
    ],
)
def test_mix_notations_parse_to_same_weights(text):
    assert dict(parse_mix(text, NAMES)) == pytest.approx({"awe": 0.7, "dread": 0.3})


def test_mix_part_can_be_phrase():
    assert parse_mix("cold, dark woods:1, a warm hut:3", NAMES) == [
        ("cold, dark woods", 0.25),
        ("a warm hut", 0.75),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("happy 90, sad 10", {"happy": 0.9, "sad": 0.1}),
        ("9 happy 1 sad", {"happy": 0.9, "sad": 0.1}),
        ("a warm hut 3; dark woods 1", {"a warm hut": 0.75, "dark woods": 0.25}),
        ("seventy-five percent cozy, twenty five percent grim", {"cozy": 0.75, "grim": 0.25}),
        ("开心90,难过10", {"开心": 0.9, "难过": 0.1}),
        ('"ten percent sure":1, awe:1', {"ten percent sure": 0.5, "awe": 0.5}),
    ],
)
def test_bare_and_spoken_weights_follow_any_words(text, expected):
    assert dict(parse_mix(text, NAMES)) == pytest.approx(expected)


def test_numbers_in_quoted_part_are_not_weights():
    assert parse_mix('awe:1, "100% happy at 5:30":3', NAMES) == [("awe", 0.25), ("100% happy at 5:30", 0.75)]


@given(st.lists(st.text('ax:=,"% .05', max_size=8).map("x{}x".format), min_size=2, max_size=4))
def test_formatted_mix_parses_to_same_parts(moods):
    parts = parse_mix(format_mix([(mood, 1 / len(moods)) for mood in moods]), NAMES)
    assert parts == [(mood.replace('"', "'"), pytest.approx(1 / len(moods))) for mood in moods]


@pytest.mark.parametrize(
    ("mood", "message"), [("...", "has no words"), ("x" * 1999, "shorten")], ids=["dots", "long"]
)
def test_unrepresentable_mix_is_rejected(mood, message):
    with pytest.raises(InputError, match=message):
        format_mix([(mood, 0.5), ("fear", 0.5)])


@pytest.mark.parametrize(
    "text",
    [
        "cold, dark, and lonely",
        "mood: quiet, a little sad",
        "dawn at 5:30, dusk at 19:45",
        "start: 5:30, end: 6:15",
        "fear: 3 am, joy: 9 am",
        "fear: 3 wolves at the door",
        "temperature: -5",
        "joy 100% of the time",
        "2 dogs, 3 cats",
        "joy 24/7",
        "fear 1984",
        "joy 2 days after fear 3",
        "awe: infinite, fear: nanoscale",
        "50%",
        "level 1, take 2",
        "sunset at 7, rain at 9",
        "summer 1969, winter 1984",
        "3 happy dogs, 2 sad cats",
        "ten percent of the time",
    ],
)
def test_ordinary_text_is_single_part(text):
    assert parse_mix(text, NAMES) == [(text, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("awe:-1, dread:2", "zero or more"),
        ("-20% awe, 120% dread", "zero or more"),
        ("happy 90, sad -10", "zero or more"),
        ("awe:NaN, dread:1", "finite"),
        ("awe:inf", "finite"),
        ("awe:1e999, dread:1", "finite"),
        ("awe:0, dread:0", "every weight"),
        ("awe:0.7, dread:lots", "'dread' needs a number"),
        ("awe:, dread:0.3", "'awe' needs a number"),
        ("awe:2, dread", "'dread' needs a number"),
    ],
)
def test_invalid_weights_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_mix(text, NAMES)


@given(
    st.lists(st.sampled_from(["awe", "x", ":", ",", " ", "%", "0.5", "3", "-", "nan", " and "])).map("".join)
)
def test_weights_sum_to_one_or_raise_input_error(text):
    with suppress(InputError):
        assert sum(weight for _, weight in parse_mix(text, NAMES)) == pytest.approx(1)
