import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from emospace_server.panorama.directions import to_directions
from emospace_server.pipelines.atmosphere.strokes import draw_strokes
from emospace_server.pipelines.atmosphere.view import View

SOURCE = View(360, 0, 0, 360, 180)


@st.composite
def generate_views(draw):
    sphere_width = draw(st.sampled_from([240, 360, 722, 1500]))
    top = draw(st.integers(0, sphere_width // 2 - 1))
    size = draw(st.integers(1, sphere_width)), draw(st.integers(1, sphere_width // 2 - top))
    return View(sphere_width, draw(st.integers(0, sphere_width - 1)), top, *size)


def compute_pattern(view):
    directions = to_directions(view.azimuths, view.elevations[:, None])
    return 128 + 120 * np.sin(9 * directions[..., 0] + 7 * directions[..., 1])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(generate_views())
def test_sampled_plane_has_each_direction_s_value(view):
    error = np.abs(
        view.sample_plane(compute_pattern(SOURCE).round().astype(np.uint8)) - compute_pattern(view)
    )
    assert error[np.abs(view.elevations) < 88].max(initial=0) < 2.5


@settings(max_examples=40, derandomize=True, deadline=None)
@given(generate_views(), st.floats(-180, 180), st.floats(-90, 90), st.floats(2, 12))
def test_dot_is_round_on_the_sphere(view, azimuth, elevation, radius):
    center = to_directions([azimuth], [elevation])
    distance = np.linalg.norm(to_directions(view.azimuths, view.elevations[:, None]) - center, axis=-1)
    expected = 255 * np.maximum(1 - (distance / np.radians(radius)) ** 2, 0) ** 2
    assert np.abs(draw_strokes(view, center, center, radius, 1) - expected).max() < 1.5
