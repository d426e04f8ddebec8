"""The swamp scene: cypresses, reeds, a boardwalk and a shack."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ..geometry import X_AXIS, Y_AXIS, FloatArray, create_tube
from ..lamps import TUNGSTEN_COLOR, Lamp, create_lantern
from ..plants import (
    generate_fern,
    generate_grass,
    generate_palmetto,
    generate_reeds,
    generate_shrub,
    generate_water_lilies,
)
from ..primitives import create_beams, create_boxes, merge_meshes, stack_points
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..structures import build_house, build_jetty, build_rowboat
from ..trees import generate_dead_tree, generate_fallen_log, generate_oak, generate_swamp_cypress

GRAY_WOOD_COLOR = (0.145, 0.125, 0.095)
DARK_WOOD_COLOR = (0.07, 0.058, 0.042)
RUST_COLOR = (0.095, 0.065, 0.042)


def generate_cypress_roots(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate four cypress roots that protrude from the water. `triangle_budget` is ignored."""
    t = np.array([-1, 0, 0.35, 0.8, 0.96, 1])
    bases = rng.normal(0, 0.5, (4, 3)) * [1, 0, 1]
    paths = [base + np.outer(t, rng.uniform(0.4, 1) * Y_AXIS + rng.normal(0, 0.05, 3)) for base in bases]
    return merge_meshes(
        create_tube(path, np.array([0.3, 0.19, 0.1, 0.06, 0.04, 0]), GRAY_WOOD_COLOR, 7) for path in paths
    )


def build_shack(rng: Generator) -> FloatArray:
    """Build a cabin with a porch, on stilts."""
    cabin = build_house(rng, (6.5, 2.6, 4.4), GRAY_WOOD_COLOR, RUST_COLOR, DARK_WOOD_COLOR, has_siding=True)
    post_positions = stack_points(np.linspace(-3.6, 3.6, 5), -3, [[-3.8], [-2.2], [2.2]])
    porch_parts = [
        create_boxes((0, -0.2, -0.8), (7.5, 0.2, 6.4), GRAY_WOOD_COLOR),
        # Without this box, the water would reflect the roof through the floor.
        create_boxes((0, -2, 0.2), (6.2, 1.8, 3.8), 0.012),
        create_boxes(post_positions, (0.17, 4, 0.17), DARK_WOOD_COLOR),
        create_beams(
            stack_points(-3.6, [0.5, 0.95], -3.8), stack_points(1.8, [0.5, 0.95], -3.8), 0.07, GRAY_WOOD_COLOR
        ),
    ]
    return merge_meshes([cabin[cabin[..., 1].max(1) > 0], *porch_parts], roll=1.2)


def compute_boardwalk_path() -> FloatArray:
    """Return the boardwalk's center line (59, 3), from behind the camera to the shack."""
    t = np.linspace(0, 1, 30)
    front_path = stack_points(2.3 + 3.7 * t + 2.2 * np.sin(np.pi * t), 0.3 + 0.9 * t**3, -1 + 22.5 * t)
    rear_path = stack_points(2.3 - 12 * t - 14 * t**2, 0.3, -1 - 26 * t + 8 * t**2)
    return np.concatenate([rear_path[:0:-1], front_path])


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield the shack, boardwalk and boat."""
    yield merge_meshes([build_shack(rng)], terrain.get_polar_point(12, 27) * [1, 0, 1] + 1.3 * Y_AXIS, yaw=32)
    yield build_jetty(rng, compute_boardwalk_path(), 1.15, GRAY_WOOD_COLOR, 0.7)
    yield merge_meshes([build_rowboat(rng, (0.06, 0.11, 0.1), GRAY_WOOD_COLOR)], (-0.8, 0, 19), yaw=-62)


def build_lamps(terrain: Terrain) -> Iterator[Lamp]:
    """Yield lanterns along the boardwalk and on the shack's porch."""
    for base in compute_boardwalk_path()[[5, 13, 21, 37, 46, 55]]:
        yield create_lantern(base + 0.55 * X_AXIS - Y_AXIS, 2.4, 5)
    yield create_lantern((1.2, 1.2, 24.6), 1.7, 7)
    yield Lamp((3.6, 2.8, 22.6), TUNGSTEN_COLOR, 3, 1.5)  # the light that leaves the windows


SCENE = SceneDefinition(
    sun_angles=(-118, 50),
    camera_height=1.7,
    max_kilobytes=830,
    layer_settings=LayerSettings(sunrise_azimuth=-11, fog_distance=60, sun_lift=6, lamp_builder=build_lamps),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(generate_swamp_cypress, (11, 24), 0, 0.011, (20, 130), is_floating=True),
        ScatterLayer(generate_swamp_cypress, (15, 26), 0, 0.007, (130, 340), is_floating=True),
        ScatterLayer(
            generate_swamp_cypress,
            is_floating=True,
            fixed_instances=[
                (-42, 14, 16),
                (56, 15, 18),
                (-86, 17, 17),
                (132, 13, 15),
                (-16, 40, 17),
                (-172, 23, 16),
                (88, 30, 14),
            ],
        ),
        ScatterLayer(generate_oak, (7, 14), 0, 0.006, (70, 340), (0.9, 0.9, 0.9)),
        ScatterLayer(
            generate_dead_tree, is_floating=True, fixed_instances=[(-27, 25, 6), (104, 19, 5), (163, 36, 8)]
        ),
        ScatterLayer(generate_cypress_roots, (0.3, 0.8), 2, 0.12, (5, 45), is_floating=True),
        ScatterLayer(
            generate_cypress_roots,
            is_floating=True,
            fixed_instances=[(-47, 12, 0.7), (-35, 13, 0.5), (62, 13, 0.7), (126, 11, 0.6), (140, 12, 0.7)],
        ),
        ScatterLayer(
            generate_fallen_log, is_floating=True, fixed_instances=[(-62, 8, 6), (112, 9, 5), (-10, 30, 7)]
        ),
        ScatterLayer(generate_reeds, (0.8, 1.7), 2, 3, (3.5, 70), is_floating=True),
        ScatterLayer(generate_water_lilies, (0.7, 1.2), 3, 1, (2.5, 60), is_floating=True),
        ScatterLayer(generate_grass, (0.15, 0.5), 1, 30, (0.62, 25), (0.9, 0.95, 0.9)),
        ScatterLayer(generate_fern, (0.5, 1.1), 1, 0.8, (2.2, 45)),
        ScatterLayer(generate_palmetto, (0.9, 1.9), 1, 0.15, (7, 70)),
        ScatterLayer(generate_shrub, (1.2, 3.5), 1, 0.05, (22, 260), (0.9, 0.9, 0.9)),
    ],
)
