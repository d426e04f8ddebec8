"""Tests of the rule that merges small adjustments."""

import pytest

from emospace_server.authoring.adjustments import is_small_adjustment
from emospace_server.recipe import Point, Recipe

ORIGIN = Point(valence=0, arousal=0)


@pytest.mark.parametrize(
    ("mood", "changes", "expected"),
    [
        ("awe", {"intensity": 0.8}, True),
        ("awe", {"intensity": 0.7}, False),
        ("awe", {"keep_layout": 0.55}, True),
        ("awe", {"keep_layout": 0.5}, False),
        ("awe", {"intensity": 0.95, "seed": 1}, False),
        ("awe", {"mood": "fear"}, False),
        ("awe", {"mood": ORIGIN}, False),
        (ORIGIN, {"mood": Point(valence=0.2, arousal=-0.2)}, True),
        (ORIGIN, {"mood": Point(valence=0.3, arousal=-0.3)}, False),
        ("awe:0.7, dread:0.3", {"mood": "awe:0.6, dread:0.4"}, True),
        ("awe:0.7, dread:0.3", {"mood": "awe:0.4, dread:0.6"}, False),
        ("awe:0.7, dread:0.3", {"mood": "awe:0.7, joy:0.3"}, False),
    ],
)
def test_only_small_movements_of_continuous_controls_are_adjustments(mood, changes, expected):
    recipe = Recipe(mood=mood)
    assert is_small_adjustment(recipe, recipe.with_changes(**changes)) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ("fog=0.6", True),
        ("fog=0.7", False),
        ("sun_elevation=12", True),
        ("fog=auto", False),
        ("rain=0.01", False),
        ("sky_tint=#fe0000", False),
    ],
)
def test_only_small_movements_of_pinned_sliders_are_adjustments(changes, expected):
    recipe = Recipe(mood="awe", atmosphere="fog=0.5, sun_elevation=0, sky_tint=red")
    assert is_small_adjustment(recipe, recipe.remix(atmosphere=changes)) == expected
