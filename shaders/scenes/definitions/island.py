"""The island scene: palms, stilt huts and a jetty."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from ..geometry import MATERIAL_LAMP, FloatArray
from ..lamps import TUNGSTEN_COLOR, Lamp, create_lantern
from ..plants import generate_flower_heads, generate_grass, generate_palmetto, generate_shrub
from ..primitives import create_boxes, merge_meshes, revolve_profile, sample_color_variants, stack_points
from ..rocks import generate_boulder, generate_pebble
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..structures import build_jetty, build_rowboat
from ..trees import generate_fallen_log, generate_oak, generate_palm

TEAK_COLOR, THATCH_COLOR = (0.25, 0.185, 0.125), (0.2, 0.15, 0.085)
JETTY_PATH = stack_points([19, 26, 30, 28, 20], [0.5, 1.1, 1.1, 1.1, 1.1], [-8, 8, 26, 48, 76])
HUT_POSITIONS = [(33.5, 21), (33, 42), (29, 61), (19, 79)]  # x and z
# azimuth in degrees, distance, size, yaw in degrees
LEANING_PALMS = [
    (-72, 11, 9.5, -5),
    (-84, 17, 12, -10),
    (112, 9.5, 9, 55),
    (132, 15, 12, 80),
    (-132, 12, 10, -70),
]


def build_stilt_hut(rng: Generator) -> FloatArray:
    """Build a round thatched hut on a deck. y = 0 is the water level."""
    parts = [
        create_boxes((0, 1, 0), (7, 0.22, 7), TEAK_COLOR),
        create_boxes(
            stack_points([-3.2, 0, 3.2], -3, [[-3.2], [0.0], [3.2]]),
            (0.2, 5.1, 0.2),
            0.5 * np.array(TEAK_COLOR),
        ),
        revolve_profile([2.5, 2.5], [1.2, 3.9], sample_color_variants(rng, TEAK_COLOR, 60, 0.25), 60),
        create_boxes((0, 1.2, 0), [(1.1, 2, 5.1), (5.1, 2, 1.1)], 0.015),
    ]
    for roof_fraction in np.linspace(0, 1, 7):
        radius, y = 3.8 - 3.2 * roof_fraction, 3.3 + 2.8 * roof_fraction**1.2
        thatch_ring = revolve_profile(
            [radius, max(radius - 0.8, 0)],
            [y, y + 0.75],
            sample_color_variants(rng, THATCH_COLOR, 110, 0.25),
            110,
        )
        thatch_ring[..., 1] += rng.normal(0, 0.045, (len(thatch_ring), 1))
        parts.append(thatch_ring)
    return merge_meshes(parts)


def generate_granite_boulder(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a tall, rounded boulder."""
    return generate_boulder(rng, triangle_budget, 9, (0.6, 0.55, 0.48))


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield the jetty, huts, boat and leaning palms."""
    yield build_jetty(rng, JETTY_PATH, 1.7, TEAK_COLOR)
    for x, z in HUT_POSITIONS:
        yield merge_meshes([build_stilt_hut(rng)], (x, 0, z), yaw=28)
    yield merge_meshes([build_rowboat(rng, (0.5, 0.48, 0.42), (0.3, 0.08, 0.04))], (-5.5, 0, 17), yaw=-70)
    for azimuth, distance, size, yaw in LEANING_PALMS:
        yield merge_meshes(
            [generate_palm(rng, 8192)], terrain.get_polar_point(azimuth, distance), yaw, scale=size
        )


def build_lamps(terrain: Terrain) -> Iterator[Lamp]:
    """Yield the huts' lit doorways, and lanterns on the jetty, the boat and the beach."""
    doorways = create_boxes(
        (0, 1.25, 0), [(0.9, 1.8, 5.14), (5.14, 1.8, 0.9)], 0.3 * np.array(TUNGSTEN_COLOR), MATERIAL_LAMP
    )
    for x, z in HUT_POSITIONS:
        fixture = merge_meshes([doorways], (x, 0, z), yaw=28)
        yield Lamp((x - 3.4, 2.6, z - 2.6), TUNGSTEN_COLOR, 7, 1.2, [fixture])
    for start, end in pairwise(JETTY_PATH):
        for base in np.linspace(start, end, 2, endpoint=False):
            yield create_lantern(base - (0.8, 0, 0), 1.7, 6)
    yield create_lantern((-4, 0.3, 16.45), 0.6, 2)
    yield create_lantern(terrain.get_polar_point(-97, 10), 1.7, 5)


SCENE = SceneDefinition(
    sun_angles=(146, 50),
    camera_height=1.8,
    max_kilobytes=620,
    layer_settings=LayerSettings(
        sunrise_azimuth=47, fog_distance=300, puddle_scale=0.4, lamp_builder=build_lamps
    ),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(generate_palm, (7, 16), 0, 0.017, (17, 200)),
        ScatterLayer(generate_palm, (12, 20), 0, 0.012, (200, 1700)),
        ScatterLayer(generate_oak, (7, 13), 2, 0.008, (35, 300), (0.9, 1.05, 0.9)),
        ScatterLayer(generate_shrub, (6, 14), 2, 0.011, (300, 3600), (0.55, 0.66, 0.55)),
        ScatterLayer(generate_shrub, (0.7, 2.6), 1, 0.2, (8, 170), (0.95, 1.15, 0.9)),
        ScatterLayer(generate_palmetto, (1, 2.6), 1, 0.14, (7, 80), (1.1, 1.15, 1)),
        ScatterLayer(generate_grass, (0.2, 0.5), 0, 6, (5, 40), (1.2, 1.2, 1)),
        ScatterLayer(generate_flower_heads, (0.9, 1.6), 1, 0.15, (9, 40), (1, 0.1, 0.2)),
        ScatterLayer(generate_pebble, (0.015, 0.06), 3, 14, (0.8, 14), (1.7, 1.7, 1.7)),
        ScatterLayer(generate_fallen_log, fixed_instances=[(-105, 6.5, 3.2)]),
        ScatterLayer(
            generate_granite_boulder,
            fixed_instances=[
                (-40, 30, 5),
                (-46, 29, 3.2),
                (-34, 29, 1.8),
                (-44, 37, 7),
                (-47, 21, 1.3),
                (92, 30, 2.6),
                (96, 27, 1.4),
            ],
        ),
    ],
)
