"""Parsing, merging and serialization of atmosphere overrides."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from emospace_server.atmosphere import PARAMETER_NAMES, PARAMETER_RANGES, Atmosphere, AtmosphereOverrides
from emospace_server.errors import InputError, format_error
from emospace_server.recipe import Recipe, apply_edit, model_generates_scenes

VALUE_STRATEGIES = {
    name: st.floats(*PARAMETER_RANGES[name])
    if name in PARAMETER_RANGES
    else st.binary(min_size=3, max_size=3).map(lambda channels: f"#{channels.hex()}")
    for name in PARAMETER_NAMES
}


def create_recipe(atmosphere):
    return Recipe(mood="awe", model="atmosphere", atmosphere=atmosphere)


@pytest.mark.parametrize(
    "atmosphere",
    [
        "fog=0.8,sun_elevation=-5",
        " Fog = 80% ; Sun-Elevation = −5° ;",
        "sun elevation: -5 degrees, fog: .8",
        "fog=0,8,sun_elevation=-5,0",
        "fog=0.8 sunElevation=-5",
        "fog=0.8\r\nsun_elevation=-5\r\n",
        "“fog\uff1d0.8\uff0csun_elevation\uff1d\uff0d5”",
        '{"fog":0.8,"sun_elevation":-5.0}',
        "fog=0.8, rain=auto, sun_elevation=-5",
        {"fog": "80 %", "Sun elevation": np.int64(-5), "rain": None},
    ],
)
def test_equivalent_spellings_give_identical_json(atmosphere):
    assert (
        create_recipe(atmosphere).model_dump_json().endswith('"atmosphere":{"sun_elevation":-5.0,"fog":0.8}}')
    )


@pytest.mark.parametrize("color", ["#FF4500", "ff4500", "Orange Red", "orange-red", "rgb(255, 69, 0)"])
def test_color_is_stored_as_lowercase_hex(color):
    overrides = create_recipe(f"sky_tint={color} fog tint=#f80").atmosphere
    assert overrides.root == {"sky_tint": "#ff4500", "fog_tint": "#ff8800"}


@pytest.mark.parametrize("atmosphere", [None, {}, "", " ; ", "auto", "fog=AUTO", AtmosphereOverrides({})])
def test_empty_overrides_are_omitted_from_json(atmosphere):
    recipe = create_recipe(atmosphere)
    assert recipe == Recipe(mood="awe", model="atmosphere")
    assert "atmosphere" not in recipe.model_dump()


@pytest.mark.parametrize(
    ("atmosphere", "expected"),
    [
        ("fogg=1", "unknown parameter 'fogg'; did you mean fog?"),
        ("clouds=1", "did you mean cloud_cover?"),
        ("sun=5", "did you mean sun_elevation?"),
        ("fog=1,Fog=0", "fog is given twice"),
        ("fog=80", "fog must be a number from 0 to 1, got '80'"),
        ("fog=", "fog must be a number from 0 to 1, got ''"),
        ("fog=0.8,5", "fog must be a number"),
        ("fog=0, 8", "expected NAME=VALUE, such as fog=0.8, got '8'"),
        ("thick fog", "expected NAME=VALUE"),
        ("sun_elevation=50%", "sun_elevation must be a number from -20 to 60"),
        ("sky_tint=123", "sky_tint must be a color name or #rrggbb"),
        ("sky_tint=#ff000080", "sky_tint must be a color"),
        ("sky_tint=rgb(300,0,0)", "sky_tint must be a color"),
        ({"fog": True}, "got True"),
        ({"fog": float("nan")}, "got nan"),
        ({"fog": 10**400}, "got 1000"),
        ({"x\n" * 5000: 1}, "unknown parameter"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_entry_is_refused_in_one_line_with_all_names_and_ranges(atmosphere, expected):
    with pytest.raises(ValidationError) as raised:
        create_recipe(atmosphere)
    message = format_error(raised.value)
    assert message.startswith("atmosphere: ")
    assert expected in message
    assert all(text in message for text in (*PARAMETER_NAMES, "(-20 to 60)", "(0 to 1)", "(0.5 to 1.5)"))
    assert "\n" not in message
    assert len(message) < 450
    with pytest.raises(InputError) as remix_raised:
        create_recipe(None).remix(atmosphere=atmosphere)
    assert str(remix_raised.value) == message


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.fixed_dictionaries({}, optional=VALUE_STRATEGIES))
def test_overrides_round_trip_through_text_json_and_pickle(values):
    recipe = create_recipe(values)
    copies = (
        create_recipe(str(recipe.atmosphere or "")),
        create_recipe(dict(reversed(values.items()))),
        Recipe.model_validate_json(recipe.model_dump_json()),
        pickle.loads(pickle.dumps(recipe)),
    )
    assert {(copy, copy.model_dump_json()) for copy in copies} == {(recipe, recipe.model_dump_json())}
    assert Atmosphere().with_overrides(recipe.atmosphere) == Atmosphere(**values)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ("rain=1", "fog=0.8, rain=1, moon=1"),
        ({"fog": 0}, "fog=0, moon=1"),
        ("fog=auto", "moon=1"),
        ({"moon": None}, "fog=0.8"),
        ({}, "fog=0.8, moon=1"),
        ("rain=1, auto", "rain=1"),
        ("auto", "None"),
        (None, "None"),
    ],
)
def test_edit_merges_overrides(changes, expected):
    recipe = create_recipe("fog=0.8, moon=1")
    remixed = recipe.remix(atmosphere=changes)
    assert str(remixed.atmosphere) == expected
    assert remixed == apply_edit(recipe, {"atmosphere": changes}, "final", recipe, generates_scenes=False)


def test_atmosphere_recipe_has_no_generated_source():
    assert not model_generates_scenes("atmosphere")
    assert create_recipe(None).remix(mood="fear").origin is None
