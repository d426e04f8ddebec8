"""City buildings, from row houses to skyscrapers, in meters."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .geometry import MATERIAL_TOWER_GLASS, X_AXIS, Y_AXIS, FloatArray, azimuth_to_direction
from .primitives import (
    create_boxes,
    create_quads,
    merge_meshes,
    revolve_profile,
    sample_color_variants,
    stack_points,
)

STORY_HEIGHT = 3.7  # meters
LEAD_COLOR, COPPER_COLOR = (0.075, 0.078, 0.085), (0.11, 0.21, 0.17)


@dataclass(frozen=True)
class Facade:
    """The materials and window layout of a building's walls."""

    wall_color: tuple[float, float, float]
    glass_reflectance: tuple[float, float, float]  # per RGB channel
    bay_width: float  # meters
    window_fractions: tuple[float, float]  # window width and height, as fractions of the bay and the story


DARK_GLASS = (0.09, 0.1, 0.11)
MASONRY_FACADES = [
    Facade((0.34, 0.28, 0.2), DARK_GLASS, 3.0, (0.48, 0.58)),
    Facade((0.2, 0.085, 0.055), DARK_GLASS, 3.2, (0.45, 0.55)),
    Facade((0.38, 0.355, 0.31), DARK_GLASS, 2.8, (0.5, 0.6)),
    Facade((0.25, 0.16, 0.1), DARK_GLASS, 3.4, (0.55, 0.55)),
    Facade((0.24, 0.23, 0.215), DARK_GLASS, 3.0, (0.55, 0.6)),
]
MODERN_FACADES = [
    Facade((0.1, 0.13, 0.16), (0.3, 0.42, 0.5), 3.0, (0.93, 0.88)),
    Facade((0.08, 0.12, 0.12), (0.2, 0.34, 0.33), 3.4, (0.92, 0.76)),
    Facade((0.025, 0.025, 0.028), (0.12, 0.14, 0.17), 2.8, (0.8, 0.75)),
    Facade((0.42, 0.41, 0.38), (0.14, 0.19, 0.23), 7.0, (0.97, 0.55)),
    Facade((0.38, 0.36, 0.32), (0.12, 0.15, 0.19), 4.0, (0.6, 0.9)),
    Facade((0.2, 0.24, 0.28), (0.46, 0.52, 0.56), 3.6, (0.9, 0.9)),
    Facade((0.09, 0.06, 0.04), (0.26, 0.2, 0.13), 3.0, (0.78, 0.8)),
]


def build_tier(rng: Generator, size: ArrayLike, facade: Facade, camera_position: FloatArray) -> FloatArray:
    """Build a box of `size` (width, height, depth), with windows on the walls that face the camera.

    `camera_position` is in the box's local coordinates.
    """
    width, height, depth = np.asarray(size, float)
    camera_distance, wall_color = np.linalg.norm(camera_position), np.array(facade.wall_color)
    parts = [
        create_boxes(0, size, wall_color),
        create_boxes((height - 0.5) * Y_AXIS, (width + 0.9, 1.1, depth + 0.9), 1.15 * wall_color),
    ]
    for yaw, wall_length, wall_separation in (
        (0, width, depth),
        (90, depth, width),
        (180, width, depth),
        (270, depth, width),
    ):
        if -camera_position @ azimuth_to_direction(np.radians(yaw)) < wall_separation / 2:
            continue
        bay_count = max(round((wall_length - 1) / facade.bay_width), 1)
        bay_width = (wall_length - 1) / bay_count
        window_width, window_height = np.multiply(facade.window_fractions, (bay_width, STORY_HEIGHT))
        sill_heights = np.arange(1, height - STORY_HEIGHT + 0.9, STORY_HEIGHT)
        sill_heights = sill_heights[
            np.arange(len(sill_heights)) % 17 != 16
        ]  # every 17th story is a windowless mechanical floor
        sill_positions = stack_points(
            (np.arange(bay_count) + 0.5 - bay_count / 2) * bay_width,
            sill_heights[:, None],
            -wall_separation / 2 - 0.03 - camera_distance / 5000,
        )
        blind_brightness = (rng.random((len(sill_positions), 1)) < 0.2) * rng.uniform(
            0, 0.25 if facade.glass_reflectance == DARK_GLASS else 0.05, (len(sill_positions), 1)
        )
        glass_colors = sample_color_variants(
            rng, facade.glass_reflectance, len(sill_positions), 0.09
        ) + blind_brightness * [1, 0.8, 0.55]
        wall_parts = [
            create_quads(
                sill_positions - window_width / 2 * X_AXIS,
                window_width * X_AXIS,
                window_height * Y_AXIS,
                glass_colors,
                MATERIAL_TOWER_GLASS,
            )
        ]
        if camera_distance < 190 and facade.glass_reflectance == DARK_GLASS:
            trim_color = 0.5 * wall_color + 0.22
            wall_parts += [
                create_boxes(sill_positions + y_offset * Y_AXIS, bar_size, trim_color)
                for y_offset, bar_size in (
                    (-0.15, (window_width + 0.3, 0.15, 0.4)),
                    (window_height, (window_width + 0.4, 0.3, 0.5)),
                    (0, (0.09, window_height, 0.08)),
                )
            ]
            wall_parts.append(
                create_boxes(
                    stack_points(0, [STORY_HEIGHT + 0.2, height - STORY_HEIGHT], -wall_separation / 2),
                    (wall_length, 0.35, 0.5),
                    trim_color,
                )
            )
        parts.append(merge_meshes(wall_parts, yaw=yaw))
    return merge_meshes(parts)


def build_tower(
    rng: Generator,
    position: FloatArray,
    size: ArrayLike,
    yaw: float,
    facade: Facade,
    tier_count: int = 1,
    spire_height: float = 0,
) -> FloatArray:
    """Build a tower of `tier_count` narrowing tiers at `position`, rotated by `yaw` degrees.

    `size` is (width, height, depth). A `spire_height` of 0 gives rooftop equipment instead of a spire.
    """
    width, height, depth = np.asarray(size, float)
    camera_position = -np.linalg.norm(position) * azimuth_to_direction(
        np.arctan2(position[0], position[2]) - np.radians(yaw)
    )
    tier_heights = height * (1 - np.linspace(1, 0, tier_count + 1) ** 1.9)
    parts = []
    for tier_index, (bottom, top) in enumerate(pairwise(tier_heights)):
        footprint = np.array([width, 0, depth]) * 0.79**tier_index
        parts.append(
            merge_meshes(
                [build_tier(rng, footprint + (top - bottom) * Y_AXIS, facade, camera_position)],
                bottom * Y_AXIS,
            )
        )
    if spire_height:
        radius = 0.68 * footprint.max()
        parts.append(
            revolve_profile(
                [radius, 0.22 * radius, 0.5, 0.15],
                height + spire_height * np.array([0, 0.38, 0.55, 1]),
                COPPER_COLOR if facade.glass_reflectance == DARK_GLASS else facade.wall_color,
                4,
            )
        )
    else:
        equipment_sizes = (
            rng.uniform(0.15, 0.55, (3, 3)) * footprint + rng.uniform(2, 4 + height / 30, (3, 1)) * Y_AXIS
        )
        parts.append(
            create_boxes(
                rng.uniform(-0.2, 0.2, (3, 3)) * footprint + height * Y_AXIS,
                equipment_sizes,
                sample_color_variants(rng, np.add(LEAD_COLOR, facade.wall_color) / 2, 3),
            )
        )
        if rng.random() < 0.3:
            parts.append(
                create_boxes(
                    height * Y_AXIS + 0.2 * footprint, (height / 250, 0.17 * height, height / 250), 0.25
                )
            )
    return merge_meshes(parts, position, yaw)
