"""The city scene: a skyline, bridges, a promenade and a park."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..geometry import MATERIAL_GLASS, MATERIAL_LAMP, MATERIAL_ROCK, X_AXIS, Y_AXIS, Z_AXIS, FloatArray
from ..lamps import TUNGSTEN_COLOR, WHITE_LIGHT_COLOR, Lamp, create_bulb
from ..plants import generate_daisies, generate_grass, generate_poppies, generate_shrub
from ..primitives import (
    create_beams,
    create_boxes,
    create_grid_surface,
    merge_meshes,
    revolve_profile,
    sample_color_variants,
    stack_points,
)
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..towers import MASONRY_FACADES, MODERN_FACADES, build_tower
from ..trees import generate_oak

QUAY_HEIGHT, FAR_BANK_Z = 2.0, 340.0  # meters; must match city.glsl
STREET_LAMP_X = range(-132, 140, 18)
IRON_COLOR = (0.018, 0.024, 0.024)
STEEL_COLOR = (0.2, 0.055, 0.035)
STONE_COLOR = (0.3, 0.27, 0.22)
WHITE_COLOR = (0.5, 0.5, 0.48)
LANDMARKS = [  # x, z, width, height, facade, tier_count, spire_height
    (10, 690, 58, 275, MODERN_FACADES[0], 4, 75),
    (-150, 610, 52, 190, MASONRY_FACADES[0], 5, 55),
    (135, 640, 44, 205, MODERN_FACADES[5], 1, 0),
    (-62, 560, 38, 150, MODERN_FACADES[1], 2, 0),
    (-290, 640, 46, 165, MODERN_FACADES[2], 1, 0),
    (265, 600, 40, 140, MASONRY_FACADES[2], 3, 34),
    (-30, -330, 42, 135, MASONRY_FACADES[0], 4, 36),
    (120, -290, 36, 110, MODERN_FACADES[0], 2, 0),
]


def build_city_blocks(rng: Generator) -> Iterator[FloatArray]:
    """Yield the unoccluded buildings of a street grid, nearest first, then the landmarks and shops."""
    lot_positions = merge_meshes(
        [
            np.pad(
                stack_points(np.arange(-1700, 1700, 52), 0, np.arange(-1700, 1700, 52)[:, None]),
                ((0, 0), (0, 7)),
            )
        ],
        yaw=28,
    )[:, :3]
    horizon_slopes = np.zeros(720)
    for x, _, z in sorted(lot_positions, key=np.linalg.norm):
        if (-110 < z < FAR_BANK_Z + 45 and abs(x) < 1140) or any(
            np.hypot(x - landmark_x, z - landmark_z) < 52 for landmark_x, landmark_z, *_ in LANDMARKS
        ):
            continue
        downtown_weight = np.exp(-((x / 520) ** 2) - ((z - 800) / 330) ** 2) + 0.45 * np.exp(
            -((x / 600) ** 2) - ((z + 500) / 280) ** 2
        )
        distance, width = np.hypot(x, z), rng.uniform(26, 44)
        height = min((24 + distance / 70 + 105 * downtown_weight) * rng.lognormal(0, 0.42), 225)
        height = min(height, distance * rng.uniform(0.14, 0.24))  # keep it lower than the landmarks
        center_bin, half_width_bins = np.arctan2(x, z) * 360 / np.pi, width / distance * 180 / np.pi
        azimuth_bins = (
            np.arange(round(center_bin - half_width_bins), round(center_bin + half_width_bins) + 1) % 720
        )
        if height / distance > horizon_slopes[azimuth_bins].min():
            horizon_slopes[azimuth_bins] = np.maximum(horizon_slopes[azimuth_bins], 0.7 * height / distance)
            facades = MODERN_FACADES if rng.random() < height / 130 else MASONRY_FACADES
            tier_count = int(rng.integers(1, 4)) if height > 60 else 1
            yield build_tower(
                rng,
                np.array([x, QUAY_HEIGHT, z]),
                (width, height, rng.uniform(26, 44)),
                28,
                facades[rng.integers(len(facades))],
                tier_count,
            )
    for x, z, width, height, facade, tier_count, spire_height in LANDMARKS:
        yield build_tower(
            rng, np.array([x, QUAY_HEIGHT, z]), (width, height, width), 28, facade, tier_count, spire_height
        )
    lot_boundaries = np.cumsum(rng.uniform(13, 27, 60)) - 600
    for left, right in pairwise(lot_boundaries):
        size = right - left, 1.3 + 3.7 * rng.integers(4, 9), 20
        position = np.array([(left + right) / 2, QUAY_HEIGHT, rng.uniform(-82, -80)])
        yield build_tower(rng, position, size, 0, MASONRY_FACADES[rng.integers(5)])
        shop_positions = position + stack_points(np.arange(3.2 - size[0] / 2, size[0] / 2 - 2, 6), 0, 10)
        awning_colors = np.array([(0.2, 0.025, 0.02), (0.02, 0.08, 0.05), (0.02, 0.04, 0.11), WHITE_COLOR])
        yield create_boxes(shop_positions, (5, 3.3, 0.7), 0.06, MATERIAL_GLASS)
        yield create_beams(
            shop_positions + 3.7 * Y_AXIS,
            shop_positions + 2.7 * Y_AXIS + 2 * Z_AXIS,
            5.3,
            awning_colors[rng.integers(4, size=len(shop_positions))],
            0.25,
        )


def compute_cable_heights(z: ArrayLike) -> FloatArray:
    """Return the height of the suspension bridge's cables at each `z`."""
    offsets = np.abs(np.subtract(z, 170))  # from the middle of the span
    return np.where(offsets < 110, 25 + 41 * (offsets / 110) ** 2, 19 + 47 * ((230 - offsets) / 120) ** 1.4)


def build_suspension_bridge() -> FloatArray:
    """Build a steel suspension bridge that spans the river along z."""
    z = np.arange(-60, FAR_BANK_Z + 61, 5)
    deck_heights = 19 + 3 * np.cos((z - 170) / 150)
    deck_points = stack_points(0, deck_heights, z)
    parts = [
        create_beams(deck_points[:-1], deck_points[1:], 18, 0.1, 0.8),
        create_boxes(stack_points(0, -3, [60, 280]), (27, 9, 10), STONE_COLOR),
    ]
    parts.append(
        create_boxes(stack_points(0, [[12], [36], [50], [62]], [60, 280]), (18, 3.4, 2.6), STEEL_COLOR)
    )
    for x in -9, 9:
        top_chord = deck_points + x * X_AXIS
        bottom_chord = deck_points + x * X_AXIS - 3.5 * Y_AXIS
        cable_points = stack_points(x, compute_cable_heights(z), z)
        parts += [
            create_beams(chord[:-1], chord[1:], 0.7, STEEL_COLOR)
            for chord in (top_chord + 0.5 * Y_AXIS, bottom_chord, cable_points)
        ]
        parts += [
            create_beams(top_chord, cable_points + 0.1 * Y_AXIS, 0.16, STEEL_COLOR),
            create_beams(top_chord[:-1:2], bottom_chord[1::2], 0.4, STEEL_COLOR),
            create_beams(top_chord[2::2], bottom_chord[1::2], 0.4, STEEL_COLOR),
        ]
        parts.append(create_boxes(stack_points(x, 0, [60, 280]), (3, 68, 4), STEEL_COLOR))
    return merge_meshes(
        [*parts, create_boxes(stack_points(0, 0, [-60, -15, 355, 400]), (20, 18, 7), STONE_COLOR)]
    )


def build_stone_bridge(rng: Generator) -> FloatArray:
    """Build a stone arch bridge that spans the river along z."""
    z = np.linspace(0, FAR_BANK_Z + 2, 361)
    arch_heights = 9.5 * np.sqrt(np.maximum(1 - ((z % 38 - 19) / 16) ** 2, 0)) - 0.5
    deck_heights = 11.5 + 0 * z
    cross_section = [
        stack_points(-7, arch_heights, z),
        stack_points(7, arch_heights, z),
        stack_points(7, arch_heights + 1, z),
        stack_points(7, deck_heights, z),
    ]
    pier_positions = stack_points(7, -1, np.arange(0, FAR_BANK_Z + 9, 38))
    parts = [
        create_grid_surface(np.stack(cross_section), sample_color_variants(rng, STONE_COLOR, 1080, 0.08)),
        create_boxes((0, 11, 171), (15, 1.3, 342), STONE_COLOR),
    ]
    return merge_meshes(
        [
            *parts,
            create_boxes(pier_positions, (4, 14, 3.5), STONE_COLOR),
            create_boxes(pier_positions + 14 * Y_AXIS, (0.35, 4, 0.35), IRON_COLOR),
        ]
    )


def build_street_lamp() -> FloatArray:
    """Build a street lamp that is 4.45 m tall."""
    post = revolve_profile(
        [0.17, 0.17, 0.11, 0.1, 0.13, 0.06, 0.04, 0.09, 0.03, 0.13],
        [0, 0.25, 0.35, 0.9, 0.95, 1.1, 3.3, 3.36, 3.45, 3.55],
        IRON_COLOR,
        12,
    )
    return merge_meshes(
        [
            post,
            revolve_profile([0.12, 0.23], [3.55, 4.05], WHITE_COLOR, 6),
            revolve_profile([0.29, 0.08, 0.02, 0], [4.05, 4.25, 4.3, 4.45], IRON_COLOR, 6),
        ]
    )


def build_park_bench(rng: Generator) -> FloatArray:
    """Build a slatted bench that faces +z."""
    slat_positions = stack_points(
        0, [0.45, 0.45, 0.45, 0.45, 0.58, 0.71, 0.84], [0.3, 0.19, 0.08, -0.03, -0.13, -0.16, -0.19]
    )
    slat_colors = sample_color_variants(rng, (0.2, 0.105, 0.045), 7)
    parts = [
        create_boxes(slat_positions[:4], (1.8, 0.035, 0.09), slat_colors[:4]),
        create_boxes(slat_positions[4:], (1.8, 0.1, 0.035), slat_colors[4:]),
    ]
    for x in -0.8, 0.8:
        frame_points = stack_points(
            x, [0, 0.66, 0.66, 0, 0.42, 0.92], [0.33, 0.31, -0.17, -0.22, -0.13, -0.24]
        )
        parts += [
            create_beams(frame_points[:-1], frame_points[1:], 0.045, IRON_COLOR),
            create_beams((x, 0.42, -0.13), (x, 0.42, 0.32), 0.045, IRON_COLOR),
        ]
    return merge_meshes(parts)


def build_ferry() -> FloatArray:
    """Build a two-deck ferry along x."""
    x = np.linspace(-1, 1, 15)
    hull = np.stack(
        [
            stack_points((12 + flare) * x, y, sign * (2.6 + flare / 2) * (1 - np.abs(x) ** 4))
            for sign, flare, y in ((-1, 0, -0.3), (-1, 1, 1.5), (1, 1, 1.5))
        ]
    )
    cabins = create_boxes(
        stack_points([0, 1, -2], [1.5, 3.9, 6], 0),
        [(18, 2.4, 5), (11, 2.2, 4), (1.6, 2, 1.6)],
        [WHITE_COLOR, WHITE_COLOR, STEEL_COLOR],
    )
    window_rows = (
        stack_points(np.arange(-8, 8.1, 1.35), 2.4, 0),
        stack_points(np.arange(-3.5, 6, 1.3), 4.7, 0),
    )
    return merge_meshes(
        [
            create_grid_surface(hull, (0.02, 0.04, 0.09)),
            cabins,
            *(
                create_boxes(row, (1, 0.9, depth), 0.08, MATERIAL_GLASS)
                for row, depth in zip(window_rows, (5.2, 4.2), strict=True)
            ),
        ]
    )


def build_promenade(rng: Generator) -> Iterator[FloatArray]:
    """Yield the curb, railing, lamps, benches and fountain of the near bank."""
    curb_positions = stack_points(np.arange(-150, 150, 1.2), QUAY_HEIGHT - 0.3, 2.75)
    yield create_boxes(
        curb_positions,
        (1.19, 0.42, 0.5),
        sample_color_variants(rng, 0.42 * np.ones(3), len(curb_positions), 0.08),
        MATERIAL_ROCK,
    )
    yield create_boxes(
        stack_points(np.arange(-60, 60, 0.15), QUAY_HEIGHT + 0.2, 2.75), (0.016, 0.62, 0.016), IRON_COLOR
    )
    yield create_boxes(
        stack_points(0, QUAY_HEIGHT + np.array([0.2, 0.8, 0.93]), 2.75),
        [(300, 0.025, 0.03), (300, 0.025, 0.03), (300, 0.04, 0.06)],
        IRON_COLOR,
    )
    post = revolve_profile(
        [0.07, 0.07, 0.04, 0.04, 0.06, 0.025, 0.055, 0.045, 0],
        [0.1, 0.2, 0.25, 0.95, 0.98, 1.02, 1.07, 1.12, 1.14],
        IRON_COLOR,
        10,
    )
    yield from (merge_meshes([post], (x, QUAY_HEIGHT, 2.75)) for x in np.arange(-61.5, 63, 3))
    for x in STREET_LAMP_X:
        yield merge_meshes([build_street_lamp()], (x, QUAY_HEIGHT, 2.1))
        yield merge_meshes([build_park_bench(rng)], (x + 1, QUAY_HEIGHT, -4.2))
        yield merge_meshes([build_park_bench(rng)], (x - 7.5, QUAY_HEIGHT, -4.2))
    fountain_profile = (
        [5, 5, 4.6, 4.6, 0.7, 0.4, 0.5, 2.2, 2.2, 0.3, 0.22, 1.1, 1.1, 0.15, 0.25, 0],
        [0, 0.6, 0.6, 0.3, 0.3, 1.4, 1.8, 2.3, 2.45, 2.4, 3.5, 3.85, 3.95, 3.9, 4.5, 5],
    )
    yield merge_meshes(
        [revolve_profile(*fountain_profile, STONE_COLOR, 32)], QUAY_HEIGHT * Y_AXIS - 30 * Z_AXIS
    )


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield the buildings, promenade, bridges and ferry."""
    yield from build_city_blocks(rng)
    yield from build_promenade(rng)
    yield merge_meshes([build_suspension_bridge()], 215 * X_AXIS)
    yield merge_meshes([build_stone_bridge(rng)], -270 * X_AXIS)
    yield merge_meshes([build_ferry()], (-62, 0, 135), yaw=8)


def build_lamps(terrain: Terrain) -> Iterator[Lamp]:
    """Yield the lamps of the promenade, the streets, the bridges and the landmarks."""
    globe = revolve_profile([0.13, 0.24], [3.55, 4.05], TUNGSTEN_COLOR, 6, MATERIAL_LAMP)
    for base in stack_points(STREET_LAMP_X, QUAY_HEIGHT, 2.1):
        yield Lamp(base + 3.8 * Y_AXIS, TUNGSTEN_COLOR, 20, 1, [merge_meshes([globe], base)])
    for base in stack_points([-66, -40, -14, 14, 40, 66], QUAY_HEIGHT, -62):
        yield Lamp(
            base + 3.8 * Y_AXIS, TUNGSTEN_COLOR, 45, 2, [merge_meshes([build_street_lamp(), globe], base)]
        )
    yield Lamp((0, QUAY_HEIGHT + 1.5, -26), WHITE_LIGHT_COLOR, 14, 1.5)  # the fountain's floodlight
    for position in stack_points(np.arange(-700, 700, 24), QUAY_HEIGHT + 5, FAR_BANK_Z + 1):
        yield create_bulb(position, TUNGSTEN_COLOR)
    for position in stack_points(-263, 17.3, np.arange(0, FAR_BANK_Z + 9, 38)):
        yield create_bulb(position, TUNGSTEN_COLOR, size=0.45)
    bulb_z = np.arange(-60, FAR_BANK_Z + 61, 10)
    for position in stack_points([[206], [224]], compute_cable_heights(bulb_z) + 0.8, bulb_z):
        yield create_bulb(position, WHITE_LIGHT_COLOR)
    for position in stack_points(205, 23.5, bulb_z[::2]):
        yield create_bulb(position, TUNGSTEN_COLOR, size=0.3)
    for position in stack_points([190, 190, -235, -235], [28, 28, 3, 3], [48, 262, 110, 250]):
        yield Lamp(position, TUNGSTEN_COLOR, 900, 12)  # the bridges' floodlights
    for position in stack_points(np.arange(-450, 451, 150), 8, FAR_BANK_Z + 5):
        yield Lamp(position, TUNGSTEN_COLOR, 1100, 35)  # the sum of a district's street lamps
    for x, z, _, height, _, _, spire_height in LANDMARKS:
        top = np.array([x, QUAY_HEIGHT + height, z])
        if spire_height:
            yield Lamp(top * [0.94, 1.04, 0.94], WHITE_LIGHT_COLOR, 2600, 15)
            yield create_bulb(top + spire_height * Y_AXIS, (1, 0.03, 0.02))


SCENE = SceneDefinition(
    sun_angles=(-76, 42),
    camera_height=1.75,
    max_kilobytes=700,
    layer_settings=LayerSettings(sunrise_azimuth=66, fog_distance=450, lamp_builder=build_lamps),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(generate_oak, (9, 16), 0, 0.006, (20, 700), (1.2, 1.2, 1)),
        ScatterLayer(
            generate_oak,
            tint=(1.25, 1.2, 1),
            fixed_instances=[(-122, 19, 10), (124, 20, 9), (152, 44, 11), (-150, 48, 12)],
        ),
        ScatterLayer(generate_oak, (9, 16), 3, 0.008, (340, 1200), (1.15, 1.15, 1)),
        ScatterLayer(generate_grass, (0.08, 0.16), 1, 40, (5, 22)),
        ScatterLayer(generate_grass, (0.1, 0.2), 1, 7, (22, 70)),
        ScatterLayer(generate_shrub, (0.35, 0.7), 2, 4, (5, 70)),
        ScatterLayer(generate_poppies, (0.55, 0.8), 2, 4, (5, 50)),
        ScatterLayer(generate_daisies, (0.5, 0.75), 2, 3, (5, 50)),
    ],
)
