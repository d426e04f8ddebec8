"""Structures that several scenes use, in meters."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .geometry import MATERIAL_GLASS, X_AXIS, Y_AXIS, FloatArray, normalize_vectors
from .primitives import (
    create_beams,
    create_boxes,
    create_grid_surface,
    create_planks,
    create_shingles,
    merge_meshes,
    revolve_profile,
    sample_color_variants,
    stack_points,
)


def build_house(
    rng: Generator,
    size: tuple[float, float, float],
    wall_color: ArrayLike,
    roof_color: ArrayLike,
    trim_color: ArrayLike,
    has_siding: bool = False,
    roof_color_variation: float = 0.2,
) -> FloatArray:
    """Build a gabled house with its ridge along x and its door toward -z.

    `size` is (length, wall height, width). `has_siding` covers the walls with vertical boards.
    """
    length, height, width = size
    roof_height = 0.42 * width
    parts = [create_boxes(-Y_AXIS, (length - 0.1, height + 1, width - 0.1), wall_color)]
    for yaw, wall_length, depth in (
        (0, length, width),
        (90, width, length),
        (180, length, width),
        (270, width, length),
    ):
        window_count = max(int(wall_length / 2.3), 1)
        sill_positions = stack_points(
            ((np.arange(window_count) + 0.5) / window_count - 0.5) * wall_length,
            np.arange(1, height - 1.2, 2.7)[:, None],
            -depth / 2,
        )
        wall_parts = [
            create_boxes(sill_positions, (1, 1.25, 0.2), trim_color),
            create_boxes(
                stack_points([-wall_length / 2, wall_length / 2], 0, -depth / 2),
                (0.2, height, 0.2),
                trim_color,
            ),
        ]
        for pane_offset in stack_points([-0.21, 0.21], [[0.1], [0.66]], 0):
            wall_parts.append(
                create_boxes(
                    sill_positions + pane_offset, (0.35, 0.49, 0.26), (0.1, 0.11, 0.12), MATERIAL_GLASS
                )
            )
        if has_siding:
            wall_parts.append(
                create_shingles(
                    rng,
                    (wall_length / 2, 0, -depth / 2),
                    -wall_length * X_AXIS,
                    height * Y_AXIS,
                    (0.2, 9),
                    wall_color,
                )
            )
        if yaw == 0:
            wall_parts.append(
                create_boxes(
                    sill_positions[window_count // 2] - Y_AXIS, (1.04, 2.15, 0.3), (0.05, 0.035, 0.025)
                )
            )
        if yaw % 180:
            x = np.linspace(-wall_length / 2, wall_length / 2, 25)
            gable = stack_points(
                x, height + np.outer([0, roof_height], 1 - np.abs(2 * x / wall_length)), -depth / 2
            )
            wall_parts.append(
                create_grid_surface(
                    gable.reshape(2, -1, 3),
                    sample_color_variants(rng, wall_color, 24, 0.2 if has_siding else 0),
                )
            )
        else:
            eave = np.array([wall_length / 2 + 0.4, height - 0.3, -depth / 2 - 0.5])
            slope = np.array([0, roof_height + 0.42, depth / 2 + 0.5])
            wall_parts.append(
                create_shingles(
                    rng,
                    eave,
                    -(wall_length + 0.8) * X_AXIS,
                    slope,
                    (0.4, 0.45),
                    roof_color,
                    roof_color_variation,
                )
            )
            roof_outline = (
                np.array([eave + slope, eave, eave * [-1, 1, 1], eave * [-1, 1, 1] + slope]) - 0.1 * Y_AXIS
            )
            wall_parts.append(create_beams(roof_outline[:-1], roof_outline[1:], 0.08, trim_color, 0.2))
        parts.append(merge_meshes(wall_parts, yaw=yaw))
    return merge_meshes(
        [
            *parts,
            create_boxes((0.28 * length, height, 0.4), (0.6, roof_height + 0.8, 0.6), (0.14, 0.11, 0.09)),
        ]
    )


def build_jetty(
    rng: Generator, path: FloatArray, width: float, wood_color: ArrayLike, pile_height: float = 0.5
) -> FloatArray:
    """Build planks along `path` (N, 3), on piles that extend `pile_height` meters above them."""
    arc_lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
    plank_centers = np.column_stack(
        [np.interp(np.arange(0, arc_lengths[-1], 0.21), arc_lengths, coordinates) for coordinates in path.T]
    )
    half_widths = normalize_vectors(np.cross(np.gradient(plank_centers, axis=0), Y_AXIS)) * width / 2
    left, right = (
        plank_centers
        + sign * half_widths
        + rng.normal(0, 0.012, plank_centers.shape)
        + sign * half_widths * rng.uniform(0, 0.1, (len(plank_centers), 1))
        for sign in (-1, 1)
    )
    parts = [create_planks(rng, left, right, 0.185, wood_color, 0.045)]
    for edge in left[::11], right[::11]:
        parts.append(
            create_beams(
                edge[:-1] - 0.12 * Y_AXIS, edge[1:] - 0.12 * Y_AXIS, 0.07, 0.6 * np.asarray(wood_color), 0.17
            )
        )
        pile = revolve_profile(
            [0.085, 0.075, 0],
            [-3, pile_height, pile_height + 0.02],
            np.tile(sample_color_variants(rng, wood_color, 14, 0.25) * 0.65, (2, 1)),
            14,
        )
        parts += [
            merge_meshes([pile], position + rng.normal(0, 0.07) * Y_AXIS, 0, *rng.normal(0, 2, 2))
            for position in edge
        ]
    return merge_meshes(parts)


def build_rowboat(rng: Generator, hull_color: ArrayLike, wood_color: ArrayLike) -> FloatArray:
    """Build a rowboat that is 4.4 m long along z."""
    z, section_angles = np.linspace(-1, 1, 21)[:, None], np.linspace(-1.5, 1.5, 13)
    half_width, rim_height = 0.72 * (1 - np.abs(z) ** 2.4), 0.42 + 0.25 * z**2
    hull = stack_points(
        half_width * np.sin(section_angles),
        rim_height - (rim_height + 0.1) * np.cos(section_angles) ** 0.7,
        2.2 * z,
    ).reshape(21, 13, 3)
    rims = [create_beams(hull[:-1, column], hull[1:, column], 0.07, wood_color) for column in (0, -1)]
    seats = create_beams(
        hull[5:16:5, 0] - 0.08 * Y_AXIS, hull[5:16:5, -1] - 0.08 * Y_AXIS, 0.24, wood_color, 0.04
    )
    floor = create_grid_surface(hull[:, [2, -3]] * [0.9, 0, 0.9] + 0.06 * Y_AXIS, wood_color)
    return merge_meshes(
        [
            create_grid_surface(hull, np.tile(sample_color_variants(rng, hull_color, 12), (20, 1))),
            *rims,
            seats,
            floor,
        ]
    )
