"""The volcano scene: boulders, dead trees and basalt columns."""

import numpy as np
from numpy.random import Generator

from ..geometry import MATERIAL_ROCK, Y_AXIS, FloatArray, azimuth_to_direction, normalize_vectors
from ..plants import generate_tussock
from ..primitives import merge_meshes, revolve_profile
from ..rocks import generate_boulder, generate_butte, generate_pebble
from ..scattering import ScatterLayer
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_dead_tree


def generate_basalt_columns(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate 90 hexagonal columns, tallest at the center. `triangle_budget` is ignored."""
    parts = []
    for column_index in range(90):
        position = 0.085 * column_index**0.5 * azimuth_to_direction(2.4 * column_index) * [1, 0, 0.7]
        ring_heights = np.linspace(-0.3, np.exp(-column_index / 50) * rng.uniform(0.7, 1), 9)
        column = revolve_profile(
            [0.075] * 9 + [0], [*ring_heights, ring_heights[-1]], rng.uniform(0.4, 0.75), 6, MATERIAL_ROCK
        )
        a, b, c = column[..., :3].transpose(1, 0, 2)
        column[..., 3:6] = normalize_vectors(np.cross(b - a, c - a) + 1e-9 * Y_AXIS)[:, None]
        parts.append(merge_meshes([column], position, rng.uniform(0, 60)))
    return merge_meshes(parts, roll=rng.normal(0, 6))


SCENE = SceneDefinition(
    sun_angles=(-98, 40),
    camera_height=1.8,
    max_kilobytes=600,
    layer_settings=LayerSettings(
        sunrise_azimuth=34, skyline_gap_depth=0.4, fog_distance=700, daytime_emission=1
    ),
    scatter_layers=[
        ScatterLayer(generate_pebble, (0.04, 0.2), 0, 22, (0.6, 14)),
        ScatterLayer(generate_boulder, (0.2, 0.9), 0, 0.6, (2.5, 70)),
        ScatterLayer(generate_boulder, (0.9, 3.5), 0, 0.012, (18, 600)),
        ScatterLayer(generate_tussock, (0.3, 0.8), 1, 0.5, (5, 130), (0.7, 0.8, 0.7)),
        ScatterLayer(generate_dead_tree, (4, 9), 2, 0.0022, (25, 380)),
        ScatterLayer(
            generate_dead_tree,
            fixed_instances=[(-68, 12, 5), (-78, 52, 9), (62, 48, 9), (-122, 17, 5.5), (162, 44, 8)],
        ),
        ScatterLayer(generate_butte, (3, 11), 3, 0.0005, (90, 900)),
        ScatterLayer(
            generate_boulder, fixed_instances=[(-30, 5, 1.3), (48, 5.5, 1.5), (124, 4.6, 1.2), (-140, 6, 1.8)]
        ),
        ScatterLayer(
            generate_basalt_columns,
            fixed_instances=[(92, 52, 14), (106, 58, 9), (-150, 34, 7), (-42, 85, 11), (142, 90, 15)],
        ),
    ],
)
