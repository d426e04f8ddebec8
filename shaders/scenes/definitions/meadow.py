"""The meadow scene: flowers, hedges, a windmill and a village."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ..geometry import MATERIAL_GLASS, Y_AXIS, FloatArray, azimuth_to_direction, create_tube
from ..lamps import TUNGSTEN_COLOR, Lamp, create_bulb, create_lantern
from ..plants import (
    generate_daisies,
    generate_flower_heads,
    generate_grass,
    generate_lupins,
    generate_poppies,
    generate_shrub,
    generate_tussock,
)
from ..primitives import (
    create_beams,
    create_boxes,
    create_planks,
    create_quads,
    merge_meshes,
    revolve_profile,
    sample_color_variants,
    stack_points,
)
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..structures import build_house
from ..trees import generate_cypress, generate_oak

PLASTER_COLOR = (0.46, 0.43, 0.37)
TILE_COLOR = (0.2, 0.075, 0.04)
SLATE_COLOR = (0.07, 0.07, 0.075)
OAK_COLOR = (0.13, 0.1, 0.07)


def build_windmill(rng: Generator) -> FloatArray:
    """Build a tower mill whose sails face -z."""
    y = np.linspace(-2, 11.5, 28)
    wall_colors = np.where(
        np.repeat(y[:-1], 36)[:, None] < 2.2,
        sample_color_variants(rng, (0.2, 0.17, 0.13), 972, 0.25),
        sample_color_variants(rng, PLASTER_COLOR, 972, 0.04),
    )
    dome_fractions = np.linspace(0, 1, 10)
    parts = [
        revolve_profile(3.9 - 0.135 * y, y, wall_colors, 36),
        revolve_profile(
            np.append(2, 2.75 * (1 - dome_fractions**1.8)),
            np.append(11.3, 11.3 + 2.9 * dome_fractions),
            sample_color_variants(rng, SLATE_COLOR, 240, 0.2),
        ),
        revolve_profile([3.3, 4.9, 4.9, 3.3], [2.7, 3, 3.2, 3.2], OAK_COLOR),
        revolve_profile([4.85, 4.85], [4.1, 4.22], OAK_COLOR),
        create_boxes(
            4.85 * azimuth_to_direction(np.arange(30) * np.pi / 15) + 3 * Y_AXIS,
            (0.09, 1.15, 0.09),
            OAK_COLOR,
        ),
        create_beams((0, 12.2, 0), (0, 12.6, -3.7), 0.55, SLATE_COLOR),
        create_boxes((0, -1, -3.7), (1.2, 3, 0.6), (0.03, 0.06, 0.05)),
    ]
    for yaw, sill_height in (-35, 5), (40, 8.3), (-50, 8.6), (55, 4.6):
        sill_position = (0, sill_height, 0.135 * sill_height - 3.7)
        parts.append(
            merge_meshes(
                [
                    create_boxes(sill_position, (0.9, 1.2, 0.5), OAK_COLOR),
                    create_boxes(sill_position + 0.12 * Y_AXIS, (0.65, 0.95, 0.6), 0.08, MATERIAL_GLASS),
                ],
                yaw=yaw,
            )
        )
    crossbar_offsets, spar_offsets = np.linspace(1.9, 9.2, 15), [-0.45, 0.65, 1.25, 1.9]
    sail_parts = [
        create_beams((0, 0, 0), (0, 9.4, 0), 0.24, OAK_COLOR),
        create_beams(
            stack_points(-0.45, crossbar_offsets, 0), stack_points(1.9, crossbar_offsets, 0), 0.08, OAK_COLOR
        ),
        create_beams(stack_points(spar_offsets, 1.9, 0), stack_points(spar_offsets, 9.2, 0), 0.07, OAK_COLOR),
        create_quads((0.1, 2.4, 0.12), (1.2, 0, 0), (0, 6.7, 0), (0.5, 0.45, 0.36)),
    ]
    return merge_meshes(
        [
            *parts,
            *(merge_meshes(sail_parts, (0, 12.6, -3.6), pitch=9, roll=roll) for roll in range(32, 360, 90)),
        ]
    )


def build_church(rng: Generator) -> FloatArray:
    """Build a stone church with a spire at its -x end."""
    stone_color = (0.3, 0.27, 0.21)
    tower_parts = [
        create_boxes(-2 * Y_AXIS, (6, 22, 6), stone_color),
        revolve_profile([4.7, 0], [20, 35], SLATE_COLOR, 4),
        create_boxes(15.5 * Y_AXIS, [(1.3, 3, 6.3), (6.3, 3, 1.3)], 0.02),
    ]
    return merge_meshes(
        [
            build_house(rng, (20, 8, 10), stone_color, SLATE_COLOR, stone_color),
            merge_meshes(tower_parts, (-12, 0, 0)),
        ]
    )


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield the windmill, farm buildings, village and fence."""
    yield merge_meshes([build_windmill(rng)], terrain.get_polar_point(10, 54), yaw=32)
    yield merge_meshes(
        [build_house(rng, (10, 3, 6), PLASTER_COLOR, TILE_COLOR, OAK_COLOR)],
        terrain.get_polar_point(25, 60),
        yaw=42,
    )
    yield merge_meshes(
        [build_house(rng, (15, 5.5, 9), (0.2, 0.04, 0.03), SLATE_COLOR, PLASTER_COLOR, has_siding=True)],
        terrain.get_polar_point(150, 120),
        yaw=120,
    )
    yield merge_meshes([build_church(rng)], terrain.get_polar_point(-36, 520), yaw=-10)
    for _ in range(26):
        cottage = build_house(
            rng,
            (rng.uniform(9, 15), rng.choice([3.5, 5.5]), 7),
            sample_color_variants(rng, PLASTER_COLOR, 1)[0],
            sample_color_variants(rng, TILE_COLOR, 1, 0.3)[0],
            OAK_COLOR,
        )
        yield merge_meshes(
            [cottage],
            terrain.get_polar_point(rng.normal(-36, 6), rng.uniform(430, 620)),
            yaw=rng.choice([-10, 80]) + rng.normal(0, 12),
        )
    post_bases = np.array(
        [terrain.get_point(0.2 * z + 3.2 * np.sin(z / 11) + 2.9, z) for z in np.arange(-61, 47, 2.6)]
    )
    post_tops = post_bases + 1.15 * Y_AXIS + rng.normal(0, 0.045, post_bases.shape)
    yield merge_meshes(
        create_tube(np.linspace(base, top, 3), np.full(3, 0.065), (0.16, 0.13, 0.095), 9)
        for base, top in zip(post_bases - 0.2 * Y_AXIS, post_tops, strict=True)
    )
    for rail_offset in 0.17, 0.6:
        rail_points = post_tops - rail_offset * Y_AXIS + rng.normal(0, 0.02, post_bases.shape)
        yield create_planks(rng, rail_points[:-1], rail_points[1:], 0.04, (0.16, 0.135, 0.1), 0.11)


def build_lamps(terrain: Terrain) -> Iterator[Lamp]:
    """Yield lanterns at the windmill and the farm, and the village's street lamps."""
    for azimuth, distance in (5.5, 46), (20, 52), (150, 109):
        yield create_lantern(terrain.get_polar_point(azimuth, distance), 2.4, 16)
    rng = np.random.default_rng(1)
    for azimuth, distance in rng.normal((-36, 490), (6, 45), (12, 2)):
        yield create_bulb(terrain.get_polar_point(azimuth, distance) + 5 * Y_AXIS, TUNGSTEN_COLOR, 70)
    yield Lamp(
        terrain.get_polar_point(-37, 500) + 12 * Y_AXIS, TUNGSTEN_COLOR, 420, 6
    )  # the church's floodlight
    for azimuth, distance in rng.uniform((-180, 700), (180, 2600), (45, 2)):  # distant farms
        yield create_bulb(terrain.get_polar_point(azimuth, distance) + 4 * Y_AXIS, TUNGSTEN_COLOR)


SCENE = SceneDefinition(
    sun_angles=(-112, 44),
    camera_height=1.8,
    max_kilobytes=830,
    layer_settings=LayerSettings(
        sunrise_azimuth=53, skyline_gap_depth=0.6, fog_distance=300, lamp_builder=build_lamps
    ),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(
            generate_oak,
            fixed_instances=[(-118, 48, 17), (-72, 27, 12), (36, 72, 13), (160, 135, 16), (104, 70, 11)],
        ),
        ScatterLayer(generate_oak, (7, 18), 0, 0.005, (130, 1100)),
        ScatterLayer(generate_shrub, (6, 11), 0, 0.009, (1100, 3600), (0.6, 0.68, 0.7)),
        ScatterLayer(generate_shrub, (2.5, 4.5), 0, 0.07, (130, 1000), (0.75, 0.8, 0.8)),
        ScatterLayer(
            generate_cypress,
            tint=(1.9, 1.9, 1.3),
            fixed_instances=[(118 + 2.4 * n, 190 + 5 * n, 21 + n % 3) for n in range(8)],
        ),
        ScatterLayer(generate_grass, (0.2, 0.5), 1, 34, (0.7, 20), (1.15, 1.15, 1)),
        ScatterLayer(generate_grass, (0.35, 0.62), 1, 4.5, (20, 110), (1.2, 1.2, 1)),
        ScatterLayer(generate_grass, (0.06, 0.14), 1, 250, (0.2, 1.2), (1.15, 1.15, 1)),
        ScatterLayer(generate_tussock, (0.5, 0.85), 1, 0.3, (3, 60), (0.6, 0.72, 0.55)),
        ScatterLayer(generate_poppies, (0.45, 0.7), 2, 4, (1.4, 70)),
        ScatterLayer(generate_lupins, (0.6, 0.95), 3, 3.5, (2, 70)),
        ScatterLayer(generate_daisies, (0.35, 0.55), 1, 1.1, (1.2, 40)),
        ScatterLayer(generate_flower_heads, (0.3, 0.5), 1, 1.2, (2, 50), (1.2, 0.9, 0.05)),
    ],
)
