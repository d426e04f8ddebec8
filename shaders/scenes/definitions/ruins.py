"""The ruins scene: a temple, a castle, an aqueduct and olive trees."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from ..geometry import MATERIAL_ROCK, X_AXIS, Y_AXIS, Z_AXIS, FloatArray, azimuth_to_direction
from ..lamps import FLAME_COLOR, Lamp, create_brazier
from ..plants import generate_grass, generate_poppies, generate_shrub, generate_tussock
from ..primitives import (
    create_boxes,
    create_grid_surface,
    create_stone_blocks,
    merge_meshes,
    revolve_profile,
    stack_points,
)
from ..rocks import generate_boulder
from ..scattering import ScatterLayer, Terrain
from ..scene import LayerSettings, SceneDefinition
from ..trees import generate_cypress, generate_olive_tree

DRUM_HEIGHT, COLUMN_SPACING = 1.15, 3.3  # meters
DRUMS_PER_COLUMN = 7


def build_column_drum(
    rng: Generator, bottom_radius: float = 0.72, top_radius: float = 0.7, is_broken: bool = False
) -> FloatArray:
    """Build one fluted segment of a column. `is_broken` gives it an irregular top."""
    angles = np.linspace(0, 2 * np.pi, 65)
    ring = azimuth_to_direction(angles) * (1 - 0.085 * np.abs(np.sin(8 * angles)))[:, None]
    grid = (
        np.multiply.outer([0, 0.95 * bottom_radius, bottom_radius, top_radius, 0.95 * top_radius, 0], ring)
        + np.outer([0, 0, 0.03, 0.97, 1, 1], DRUM_HEIGHT * Y_AXIS)[:, None]
    )
    grid[3:5, :, 1] -= is_broken * (
        0.35 + 0.3 * np.sin(angles + rng.uniform(0, 7)) + 0.08 * np.sin(5 * angles)
    )
    grid[5, :, 1] -= is_broken * 0.3
    return create_grid_surface(grid, rng.uniform(0.46, 0.6), MATERIAL_ROCK)


def build_column(rng: Generator, drum_count: int) -> FloatArray:
    """Build a column of `drum_count` drums: with a capital if it is complete, else with a broken top."""
    radii = np.linspace(0.76, 0.57, DRUMS_PER_COLUMN + 1)
    parts = [
        merge_meshes(
            [
                build_column_drum(
                    rng,
                    radii[drum_index],
                    radii[drum_index + 1],
                    drum_index + 1 == drum_count < DRUMS_PER_COLUMN,
                )
            ],
            drum_index * DRUM_HEIGHT * Y_AXIS + rng.normal(0, 0.015, 3) * [1, 0, 1],
        )
        for drum_index in range(drum_count)
    ]
    if drum_count == DRUMS_PER_COLUMN:
        capital = [
            revolve_profile([0.56, 0.62, 0.86, 0.88], [0, 0.12, 0.4, 0.48], 0.52, 24, MATERIAL_ROCK),
            create_stone_blocks(rng, 0.66 * Y_AXIS, (1.85, 0.38, 1.85)),
        ]
        parts.append(merge_meshes(capital, DRUMS_PER_COLUMN * DRUM_HEIGHT * Y_AXIS))
    return merge_meshes(parts)


def build_ruined_wall(
    rng: Generator,
    length: float,
    height_profile: Callable[[FloatArray], FloatArray],
    block_size: tuple[float, float, float],
    arches: tuple[tuple[float, float, float], ...] = (),
) -> FloatArray:
    """Build a masonry wall along x from 0 to `length`, with an irregular top.

    Args:
        rng: Source of the irregularities.
        length: Length in meters.
        height_profile: Maps x coordinates to the wall's mean height there.
        block_size: Length, height and thickness of one block.
        arches: The center x, radius and spring height of each opening.
    """
    block_length, block_height, thickness = block_size
    row_indices = np.arange(-2, height_profile(np.linspace(0, length, 50)).max() / block_height)[:, None]
    x, y, _ = stack_points(
        (np.arange(length / block_length + 1) + row_indices % 2 / 2) * block_length,
        (row_indices + 0.5) * block_height,
        0,
    ).T
    keep_mask = y < height_profile(x) + rng.normal(0, 0.35 * block_height, len(x))
    left = np.maximum(x - block_length / 2, 0)
    right = np.minimum(x + block_length / 2, length)
    parts = []
    for center_x, radius, spring_height in arches:
        opening_half_width = np.where(
            y < spring_height,
            radius,
            np.sqrt(np.maximum((radius + 0.6 * block_height) ** 2 - (y - spring_height) ** 2, 0)),
        )
        is_cut = opening_half_width > 0
        right = np.where(is_cut & (x < center_x), np.minimum(right, center_x - opening_half_width), right)
        left = np.where(is_cut & (x >= center_x), np.maximum(left, center_x + opening_half_width), left)
        arch_block_count = int(np.pi * radius / block_height) | 1
        angles = (np.arange(arch_block_count) + 0.5) * np.pi / arch_block_count
        arch_centers = stack_points(
            center_x + (radius + 0.7 * block_height) * np.cos(angles),
            spring_height + (radius + 0.7 * block_height) * np.sin(angles),
            0,
        )
        is_intact = arch_centers[:, 1] < height_profile(arch_centers[:, 0]) + block_height
        arch_block_size = (
            1.5 * block_height,
            np.pi * (radius + 1.1 * block_height) / arch_block_count,
            1.08 * thickness,
        )
        parts.append(
            create_stone_blocks(
                rng, arch_centers[is_intact], arch_block_size, np.outer(angles[is_intact], Z_AXIS), 0.55
            )
            if is_intact.any()
            else np.zeros((0, 3, 10))
        )
    keep_mask &= right - left > 0.1
    centers = stack_points((left + right) / 2, y, rng.normal(0, 0.025 * block_height, len(x)))[keep_mask]
    sizes = stack_points(right - left, block_height, thickness)[keep_mask]
    core = create_boxes(centers - block_height / 2 * Y_AXIS, sizes * [0.99, 0.99, 0.85], 0.25, MATERIAL_ROCK)
    shrub_positions = centers[
        (centers[:, 1] > height_profile(centers[:, 0]) - block_height) & (rng.random(len(centers)) < 0.22)
    ]
    parts += [
        merge_meshes(
            [generate_shrub(rng, 1500)],
            position + block_height / 3 * Y_AXIS,
            scale=block_height * rng.uniform(0.7, 2),
        )
        for position in shrub_positions
    ]
    return merge_meshes([*parts, core, create_stone_blocks(rng, centers, sizes)])


def build_temple(rng: Generator) -> FloatArray:
    """Build a temple of 6 × 10 columns, with its front at z = 0 and half of its pediment intact."""
    parts = []
    for step_index in range(4):
        slab_centers = stack_points(
            np.linspace(-1, 1, 13) * (8.6 + 0.5 * step_index),
            1.15 - 0.4 * step_index,
            np.linspace(-0.4 - 0.5 * step_index, 30 + 0.5 * step_index, 20)[:, None],
        )
        parts.append(
            create_stone_blocks(
                rng, slab_centers, (1.44 + 0.085 * step_index, 0.42, 1.62 + 0.05 * step_index)
            )
        )
    front_drum_counts = [7, 7, 7, 7, 7, 4]
    side_drum_counts = {-2.5: [7, 7, 7, 7, 3, 7, 7, 7, 7], 2.5: [2, 7, 7, 7, 7, 5, 1, 7, 7]}
    columns = [(i - 2.5, 0, drum_count) for i, drum_count in enumerate(front_drum_counts)] + [
        (i - 1.5, 9, 7) for i in range(4)
    ]
    columns += [
        (i, j + 1, drum_count) for i, row in side_drum_counts.items() for j, drum_count in enumerate(row)
    ]
    parts += [
        merge_meshes([build_column(rng, drum_count)], (i * COLUMN_SPACING, 1.35, j * COLUMN_SPACING))
        for i, j, drum_count in columns
    ]
    intact_columns = {(i, j) for i, j, drum_count in columns if drum_count == DRUMS_PER_COLUMN}
    column_top = 1.35 + DRUMS_PER_COLUMN * DRUM_HEIGHT + 0.85
    for i, j in sorted(intact_columns):
        for di, dj in (1, 0), (0, 1):
            if (i + di, j + dj) in intact_columns:
                lintel_parts = [create_stone_blocks(rng, 0.55 * Y_AXIS, (COLUMN_SPACING, 1.1, 1.45))]
                if (j + dj < 3 and i < 0.5) or j == 9:
                    triglyph_centers = stack_points(
                        np.add.outer([-COLUMN_SPACING / 2, 0, COLUMN_SPACING / 2], [-0.23, 0, 0.23]).ravel(),
                        1.6,
                        0,
                    )
                    lintel_parts += [
                        create_stone_blocks(rng, 1.6 * Y_AXIS, (COLUMN_SPACING, 1, 1.3)),
                        create_stone_blocks(rng, triglyph_centers, (0.18, 1, 1.5)),
                    ]
                    lintel_parts.append(
                        create_stone_blocks(rng, stack_points([-1.1, 0, 1.1], 2.28, 0), (1.3, 0.38, 2.2))
                    )
                parts.append(
                    merge_meshes(
                        lintel_parts,
                        ((i + di / 2) * COLUMN_SPACING, column_top, (j + dj / 2) * COLUMN_SPACING),
                        90 * dj,
                    )
                )
    pediment = build_ruined_wall(
        rng, 9, lambda x: np.minimum(0.27 * x, 1.6 * (9.5 - x)) - 0.8, (1.1, 0.45, 1)
    )
    cornice_offsets = np.arange(0.3, 8, 1.2)
    parts += [
        merge_meshes([pediment], (-8.2, column_top + 3.3, 0)),
        create_stone_blocks(
            rng,
            stack_points(cornice_offsets - 8.9, column_top + 2.65 + 0.27 * cornice_offsets, 0),
            (1.3, 0.4, 2.1),
            0.264 * Z_AXIS,
        ),
    ]
    inner_wall = build_ruined_wall(
        rng, 9, lambda x: 7.5 - 0.09 * (x - 3) ** 2, (1.3, 0.6, 0.9), ((4.5, 1.3, 3.6),)
    )
    return merge_meshes([*parts, merge_meshes([inner_wall], (-4.5, 1.35, 8))])


def build_rotunda(rng: Generator) -> FloatArray:
    """Build a ring of 12 columns, half of them broken."""
    parts = [revolve_profile([0, 7, 7, 7.7, 7.7], [0.8, 0.8, 0.4, 0.4, -1], 0.5, 20, MATERIAL_ROCK)]
    for column_index, drum_count in enumerate([7, 7, 7, 7, 3, 1, 2, 5, 1, 2, 7, 7]):
        parts.append(
            merge_meshes(
                [merge_meshes([build_column(rng, drum_count)], (0, 0.8, 5.8))], yaw=30 * column_index
            )
        )
        if column_index in (0, 1, 2, 10, 11):
            parts.append(
                merge_meshes(
                    [
                        create_stone_blocks(
                            rng, stack_points(0, [10.2, 11], 5.6), [(3.3, 1.05, 1.4), (3.5, 0.55, 1.9)]
                        )
                    ],
                    yaw=30 * column_index + 15,
                )
            )
    return merge_meshes(parts, scale=0.72)


def build_turret(rng: Generator, radius: float, height: float) -> FloatArray:
    """Build a round, partly collapsed tower with battlements and window slits."""
    blocks_per_row, row_heights = int(radius * 3.6) * 2, np.arange(-12, height)[:, None]
    angles, y, block_indices = stack_points(
        (np.arange(blocks_per_row) + row_heights % 2 / 2) * 2 * np.pi / blocks_per_row,
        row_heights,
        np.arange(blocks_per_row),
    ).T
    keep_mask = (y < height - 9 * np.maximum(np.sin(angles + rng.uniform(0, 7)), 0) ** 3) & (
        (y < height - 2) | (block_indices % 4 < 2)
    )
    keep_mask &= ~((block_indices % 9 == 0) & (y % 8 > 5))
    centers = azimuth_to_direction(angles) * (radius + 0.5 * (y > height - 5))[:, None] + np.outer(y, Y_AXIS)
    return merge_meshes(
        [
            create_stone_blocks(
                rng, centers[keep_mask], (1.1, 1.05, 1.2), np.outer(angles[keep_mask], Y_AXIS), 0.42
            ),
            revolve_profile([radius - 0.8] * 2, [-12, height - 10], 0.05, 12, MATERIAL_ROCK),
        ]
    )


def build_castle(rng: Generator) -> FloatArray:
    """Build a curtain wall and four turrets."""
    curtain_wall = build_ruined_wall(
        rng,
        52,
        lambda x: 21 + 1.6 * (x % 4 < 2) - 8 * np.exp(-(((x - 36) / 5) ** 2)),
        (2, 1, 2),
        ((17, 2.5, 12),),
    )
    turrets = (-27, -14, 4.5, 21), (26, -14, 4, 18), (-2, 4, 7.5, 36), (15, 12, 3.5, 30)
    return merge_meshes(
        [
            merge_meshes([curtain_wall], (-26, -9, -14)),
            *(
                merge_meshes([build_turret(rng, radius, height)], (x, 0, z))
                for x, z, radius, height in turrets
            ),
        ]
    )


def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
    """Yield the temple, rotunda, castle, aqueduct, gate and scattered fragments."""
    yield merge_meshes([build_temple(rng)], terrain.get_polar_point(-1, 29), yaw=22)
    yield merge_meshes([build_rotunda(rng)], terrain.get_polar_point(68, 27), yaw=40)
    yield merge_meshes([build_castle(rng)], terrain.get_polar_point(-47, 226), yaw=-35)
    arches = tuple((5.0 + 9 * drum_index, 3.2, 8.5) for drum_index in range(12))
    aqueduct = build_ruined_wall(
        rng,
        108,
        lambda x: np.minimum(14.2, 1.3 * x + 3) - 9 * np.exp(-(((x - 69) / 6) ** 4)),
        (1.3, 0.7, 2),
        arches,
    )
    yield merge_meshes([aqueduct], terrain.get_point(-42, 14), yaw=82)
    gate = build_ruined_wall(rng, 15, lambda x: 7.6 - 0.11 * (x - 7) ** 2, (1, 0.5, 1.4), ((7.3, 2.1, 3.4),))
    yield merge_meshes([merge_meshes([gate], -7.3 * X_AXIS)], terrain.get_point(0, -16))
    for x, z, length, yaw in (-13.0, 9.0, 8, 70), (9, -5, 9, 35), (13, 15, 7, -15), (-17, -9, 8, -20):
        low_wall = build_ruined_wall(
            rng, length, lambda x: 1.2 + 0.7 * np.sin(0.8 * x + 0.4), (0.85, 0.42, 0.7)
        )
        yield merge_meshes([low_wall], terrain.get_point(x, z), yaw)
    for x, z, drum_count in (
        (-5.5, 7, 3),
        (5.5, 7.5, 1),
        (-5.5, 14, 1),
        (5.5, -8, 7),
        (-5.5, -8, 4),
        (5.5, 0, 2),
    ):
        yield merge_meshes(
            [
                create_stone_blocks(rng, 0.1 * Y_AXIS, (1.9, 0.6, 1.9)),
                merge_meshes([build_column(rng, drum_count)], 0.4 * Y_AXIS),
            ],
            terrain.get_point(x, z),
            scale=0.62,
        )
    for drum_index in range(5):
        yield merge_meshes(
            [build_column_drum(rng)],
            terrain.get_point(6.5 + 0.95 * drum_index, 12 - 0.45 * drum_index) + 0.38 * Y_AXIS,
            115 + rng.normal(0, 12),
            85,
            scale=0.7,
        )
    for _ in range(90):
        position = terrain.get_polar_point(rng.uniform(-180, 180), rng.uniform(6, 34))
        if abs(position[0]) > 3:
            yield create_stone_blocks(
                rng,
                position + 0.12 * Y_AXIS,
                rng.uniform(0.6, 1.2, 3) * [1.1, 0.55, 0.7],
                rng.normal(0, 1, 3) * [0.2, 2, 0.2],
            )


def build_lamps(terrain: Terrain) -> Iterator[Lamp]:
    """Yield braziers by the paved way and in the rotunda, and firelight in the temple and castle."""
    for x, z in (-5.2, 23.5), (3.6, 21.5), (-3.6, -12.5), (3.6, -12.5):
        yield create_brazier(terrain.get_point(x, z))
    yield create_brazier(terrain.get_polar_point(68, 27) + 0.6 * Y_AXIS)
    yield Lamp(terrain.get_polar_point(1.5, 33) + 3 * Y_AXIS, FLAME_COLOR, 26, 2)
    yield Lamp(terrain.get_polar_point(-47, 200) + 8 * Y_AXIS, FLAME_COLOR, 130, 8)


SCENE = SceneDefinition(
    sun_angles=(138, 41),
    camera_height=1.75,
    max_kilobytes=760,
    layer_settings=LayerSettings(
        sunrise_azimuth=51, skyline_gap_depth=0.5, fog_distance=150, lamp_builder=build_lamps
    ),
    structure_builder=build_structures,
    scatter_layers=[
        ScatterLayer(
            generate_cypress,
            fixed_instances=[
                (33, 52, 17),
                (37, 58, 14),
                (-22, 62, 16),
                (-26, 70, 13),
                (146, 30, 13),
                (139, 36, 15),
                (-152, 33, 14),
                (47, 75, 15),
            ],
        ),
        ScatterLayer(generate_cypress, (10, 19), 0, 0.0009, (80, 1100)),
        ScatterLayer(
            generate_olive_tree, fixed_instances=[(112, 19, 6.5), (-70, 30, 6), (-158, 52, 8), (168, 48, 7)]
        ),
        ScatterLayer(generate_olive_tree, (4, 8), 0, 0.006, (62, 700)),
        ScatterLayer(generate_shrub, (4, 10), 0, 0.005, (500, 3600), (0.75, 0.7, 1)),
        ScatterLayer(generate_shrub, (0.5, 1.8), 3, 0.05, (7, 160), (0.95, 0.85, 1.2)),
        ScatterLayer(generate_grass, (0.12, 0.38), 1, 34, (0.6, 20), (1.3, 1.05, 1.1)),
        ScatterLayer(generate_grass, (0.25, 0.5), 1, 4, (20, 90), (1.35, 1.08, 1.2)),
        ScatterLayer(generate_tussock, (0.35, 0.8), 1, 0.6, (3, 70), (0.7, 0.72, 0.8)),
        ScatterLayer(generate_poppies, (0.35, 0.55), 3, 2, (2, 40)),
        ScatterLayer(generate_boulder, (0.12, 0.6), 2, 0.8, (2.5, 50)),
    ],
)
