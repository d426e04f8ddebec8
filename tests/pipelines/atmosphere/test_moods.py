"""Tests of the blend from a mood to its atmosphere. The continuity of its images is in tests/evaluation."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageColor

from emospace_server.atmosphere import PARAMETER_RANGES, Atmosphere
from emospace_server.emotion.descriptors import get_descriptor_indices, get_descriptors
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.emotion.mixes import format_mix
from emospace_server.pipelines.atmosphere.mood_table import read_mood_table
from emospace_server.pipelines.atmosphere.moods import TINT_NAMES, compute_mood_atmosphere
from emospace_server.pipelines.atmosphere.oklab import convert_oklab_to_srgb, convert_srgb_to_oklab
from emospace_server.pipelines.atmosphere.pad import PAD_DESCRIPTORS
from emospace_server.recipe import MAX_INTENSITY, Point

READER = LazyReader()
NAMES = st.sampled_from(list(get_descriptor_indices()))
MIXES = st.lists(st.tuples(NAMES, st.floats(0.01, 1)), min_size=1, max_size=4).map(format_mix)
POINTS = st.builds(Point, valence=st.floats(-1, 1), arousal=st.floats(-1, 1))


@pytest.fixture(scope="module")
def table():
    return read_mood_table()


def compute_atmosphere(mood, intensity=1.0):
    return compute_mood_atmosphere(READER, mood, intensity)


def normalize_parameters(atmosphere):
    """Return each number and each tint channel as a fraction of its range."""
    numbers = [
        np.interp(getattr(atmosphere, name), bounds, (0, 1)) for name, bounds in PARAMETER_RANGES.items()
    ]
    return np.append(
        numbers, np.array([ImageColor.getrgb(getattr(atmosphere, name)) for name in TINT_NAMES]) / 255
    )


def test_descriptor_name_gives_its_own_row(table):
    for name, row in table.items():
        assert normalize_parameters(compute_atmosphere(name)) == pytest.approx(
            normalize_parameters(row), abs=0.01
        )


def test_free_text_follows_its_strongest_descriptor(table):
    actual = normalize_parameters(compute_atmosphere("quiet dread"))
    assert actual == pytest.approx(normalize_parameters(table["dread"]), abs=0.02)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(MIXES | POINTS)
def test_intensity_runs_from_neutral_to_stronger_at_the_same_time_of_day(mood):
    assert compute_atmosphere(mood, 0) == Atmosphere()
    own, strongest = compute_atmosphere(mood), compute_atmosphere(mood, MAX_INTENSITY)
    assert strongest.sun_elevation == own.sun_elevation
    own_change, strongest_change = (
        np.abs(normalize_parameters(atmosphere) - normalize_parameters(Atmosphere()))
        for atmosphere in (own, strongest)
    )
    assert (strongest_change >= own_change).all()
    assert strongest_change.sum() >= 1.1 * own_change.sum()


def test_minor_part_of_a_mix_adds_weather_but_no_discrete_effect(table):
    mix = compute_atmosphere("calm:0.85, fury:0.15")
    assert mix.wind == pytest.approx(0.85 * table["calm"].wind + 0.15 * table["fury"].wind, abs=0.01)
    assert mix.lightning == mix.rain == 0


def test_major_part_of_a_mix_keeps_its_discrete_effects(table):
    mix = compute_atmosphere("calm:0.1, fury:0.9")
    assert mix.lightning == pytest.approx(table["fury"].lightning, abs=0.01)


def test_pad_node_gives_the_row_of_a_nearby_descriptor_of_the_reported_emotion(table):
    arousals, valences = np.linspace(1, -1, len(PAD_DESCRIPTORS)), np.linspace(-1, 1, len(PAD_DESCRIPTORS[0]))
    for (arousal, valence), name in zip(product(arousals, valences), sum(PAD_DESCRIPTORS, ()), strict=True):
        assert compute_atmosphere(Point(valence=valence, arousal=arousal)) == table[name]
        descriptor = get_descriptors()[get_descriptor_indices()[name]]
        assert (descriptor.valence, descriptor.arousal) == pytest.approx((valence, arousal), abs=0.35)
        parents = READER.summarize_mood(Point(valence=valence, arousal=arousal)).parents
        assert parents[descriptor.parent] >= max(parents.values()) - 0.05, name


def test_oklab_matches_published_values_and_round_trips():
    primaries = np.array([[1.0, 1, 1], [1, 0, 0], [0, 0, 1]])
    expected = np.array([[1, 0, 0], [0.628, 0.225, 0.126], [0.452, -0.032, -0.312]])
    assert convert_srgb_to_oklab(primaries) == pytest.approx(expected, abs=0.001)
    colors = np.random.default_rng(0).random((200, 3))
    assert convert_oklab_to_srgb(convert_srgb_to_oklab(colors)) == pytest.approx(colors)
