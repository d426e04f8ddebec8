"""Tests of the moods' images on a built-in scene: even change along each control, variety and brightness."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.evaluation.continuity import (
    PREVIEW,
    StepRatios,
    compute_step_ratios,
    create_sweeps,
    measure_sweep,
    render_preview,
)
from emospace_server.pipelines.atmosphere.moods import compute_mood_atmosphere
from emospace_server.recipe import Point

READER = LazyReader()


def render_mood(mood):
    return render_preview("lake", compute_mood_atmosphere(READER, mood, 1))


@cache
def render_descriptors():
    return np.array([render_mood(name) for name in get_descriptor_indices()])


def compute_pairwise_differences(images):
    """Return the mean absolute difference in 8-bit levels of each pair, on a subset of the pixels."""
    samples = np.array(images)[:, ::4, ::4].reshape(len(images), -1)
    return pdist(samples, "cityblock") / samples.shape[1]


def test_step_ratios_match_worked_example():
    images = [Image.new("L", (2, 2), level) for level in (0, 10, 50, 80, 60, 50)]
    assert compute_step_ratios(images) == StepRatios(of_path=0.364, of_range=0.5, of_ends=0.8)


@pytest.mark.parametrize(
    ("control", "scene"),
    # The swamp is the darkest scene, the tundra is the brightest, and the city has the most lamps.
    [
        ("intensity", "lake"),
        ("intensity", "city"),
        ("mix", "lake"),
        ("pad", "lake"),
        ("pad", "swamp"),
        ("pad", "tundra"),
        ("pin", "tundra"),
    ],
)
def test_no_twentieth_of_a_control_makes_over_a_fifth_of_its_change(control, scene):
    ratios = {
        name: measure_sweep(scene, recipes, READER).of_ends
        for name, recipes in create_sweeps().items()
        if name.startswith(control)
    }
    assert max(ratios.values()) <= 0.2, ratios


def test_descriptors_have_distinct_images():
    differences = compute_pairwise_differences(render_descriptors())
    assert differences.min() >= 3


def test_distant_pad_points_have_distinct_images():
    positions = product((-1, -0.5, 0, 0.5, 1), repeat=2)
    differences = compute_pairwise_differences(
        [render_mood(Point(valence=x, arousal=y)) for x, y in positions]
    )
    assert differences.min() >= 5
    assert np.median(differences) >= 30


def test_land_is_readable_in_every_mood():
    lower_halves = render_descriptors()[:, PREVIEW.height // 2 :]
    assert np.median(lower_halves.max(-1), axis=(1, 2)).min() >= 30
