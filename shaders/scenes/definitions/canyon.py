"""The canyon scene: junipers, rocks and a natural arch."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ..geometry import MATERIAL_ROCK, FloatArray
from ..plants import generate_palmetto, generate_shrub, generate_tussock
from ..primitives import create_grid_surface, merge_meshes, stack_points
from ..rocks import generate_boulder, generate_butte, generate_pebble, generate_sea_stack
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_dead_tree, generate_olive_tree


def build_rock_arch(rng: Generator) -> FloatArray:
    """Build a natural arch of height 1, thicker at its bases and eroded along its strata."""
    arch_angles = np.linspace(-0.35, np.pi + 0.35, 260)[:, None]
    section_angles = np.linspace(0, 2 * np.pi, 80)
    thickness = (0.085 + 0.17 * np.cos(arch_angles + 0.15) ** 4) / (
        np.cos(section_angles) ** 4 + np.sin(section_angles) ** 4
    ) ** 0.25
    radius = 0.85 + thickness * np.cos(section_angles)
    vertices = stack_points(
        radius * np.cos(arch_angles), radius * np.sin(arch_angles) + 0.1, thickness * np.sin(section_angles)
    )
    for frequency in np.geomspace(2, 45, 50):
        wave_vector = rng.normal(0, frequency, 3) * ([1, 0.6, 1] if rng.random() < 0.6 else [0.1, 1.6, 0.1])
        vertices += np.outer(
            np.abs(np.sin(vertices @ wave_vector + rng.uniform(0, 7))) - 0.64,
            rng.normal(0, 0.11 / frequency**0.8, 3) * [1, 0.4, 1],
        )
    return create_grid_surface(vertices.reshape(260, 80, 3), 0.5, MATERIAL_ROCK)


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield the rock arch."""
    yield merge_meshes([build_rock_arch(rng)], terrain.get_polar_point(152, 62), yaw=140, scale=19)


SCENE = SceneDefinition(
    sun_angles=(-104, 39),
    camera_height=1.9,
    max_kilobytes=640,
    layer_settings=LayerSettings(sunrise_azimuth=55, skyline_gap_depth=0.25, fog_distance=1500),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(generate_olive_tree, (2, 4.5), 0, 0.004, (16, 300), (0.6, 0.68, 0.5)),
        ScatterLayer(
            generate_olive_tree, tint=(0.6, 0.68, 0.5), fixed_instances=[(-122, 11, 3.6), (116, 15, 3.2)]
        ),
        ScatterLayer(generate_shrub, (2, 5), 0, 0.0035, (300, 2600), (0.7, 0.55, 0.8)),
        ScatterLayer(generate_shrub, (4, 10), 3, 0.012, (500, 3200), (0.95, 0.75, 0.9)),
        ScatterLayer(generate_shrub, (0.35, 1), 1, 0.3, (3, 120), (1.8, 1.2, 2.8)),
        ScatterLayer(generate_tussock, (0.25, 0.6), 1, 1.6, (2.5, 70)),
        ScatterLayer(generate_palmetto, (0.4, 0.8), 1, 0.03, (4, 40), (1.8, 1.1, 2.4)),
        ScatterLayer(generate_dead_tree, fixed_instances=[(-84, 9, 3)]),
        ScatterLayer(generate_pebble, (0.04, 0.25), 2, 14, (1, 20)),
        ScatterLayer(generate_boulder, (0.3, 1.6), 2, 0.14, (5, 120)),
        ScatterLayer(
            generate_boulder,
            fixed_instances=[(-152, 3.5, 0.7), (165, 6, 1.2), (76, 3, 0.9), (-100, 4.4, 1.3), (112, 5, 1.1)],
        ),
        ScatterLayer(
            generate_boulder,
            fixed_instances=[(-33, 3, 0.7), (-45, 3.1, 0.45), (-14, 2.7, 0.3), (44, 2.9, 0.4)],
        ),
        ScatterLayer(
            generate_sea_stack, fixed_instances=[(-158, 60, 19), (-149, 66, 13), (-166, 75, 11), (81, 56, 9)]
        ),
        ScatterLayer(generate_butte, fixed_instances=[(-134, 170, 30), (128, 260, 38)]),
    ],
)
