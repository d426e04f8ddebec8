"""Branches, leaves, blades and fronds: the components of trees and plants."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .geometry import (
    MATERIAL_LEAF,
    Y_AXIS,
    FloatArray,
    azimuth_to_direction,
    create_mesh,
    create_tube,
    normalize_vectors,
)

Branch = tuple[FloatArray, FloatArray, int]  # center line (9, 3), radii (9,), remaining branch depth


def create_leaves(
    rng: Generator,
    positions: FloatArray,
    leaf_axes: FloatArray,
    crown_normals: FloatArray,
    colors: FloatArray,
    width_ratio: float,
) -> FloatArray:
    """Return a mesh with one triangle per leaf, whose normal blends the leaf's own with the crown's.

    Args:
        rng: Source of each leaf's roll and brightness.
        positions: Leaf centers, (N, 3).
        leaf_axes: Vectors from leaf base to tip, (N, 3).
        crown_normals: Outward direction of the crown, (N, 3) or (3,). Its length is the blend weight.
        colors: Linear RGB albedo, (N, 3).
        width_ratio: Leaf width divided by leaf length.
    """
    half_widths = normalize_vectors(np.cross(leaf_axes, Y_AXIS + rng.normal(0, 0.8, positions.shape)))
    face_normals = normalize_vectors(np.cross(half_widths, leaf_axes))
    half_widths = half_widths * width_ratio * np.linalg.norm(leaf_axes, axis=-1, keepdims=True) / 2
    corners = np.stack(
        [
            positions - leaf_axes / 3 + half_widths,
            positions - leaf_axes / 3 - half_widths,
            positions + 2 * leaf_axes / 3,
        ],
        1,
    )
    colors = colors * rng.lognormal(0, 0.14, (len(positions), 1))
    return create_mesh(
        corners, normalize_vectors(face_normals + crown_normals)[:, None], colors[:, None], MATERIAL_LEAF
    )


def generate_branches(
    rng: Generator, start: FloatArray, direction: FloatArray, radius: float, branch_depth: int, spread: float
) -> Iterator[Branch]:
    """Yield a branch and, recursively, all of its descendants.

    Args:
        rng: Source of the bends and branching angles.
        start: Base of the branch, (3,).
        direction: Direction of the branch, scaled to its length, (3,).
        radius: Radius at the base.
        branch_depth: Levels of descendants, from 0 (a twig) to 3 (a trunk).
        spread: Weight of the lateral component in a child's direction.
    """
    bends = np.cumsum(rng.normal(0, 0.03 if branch_depth == 3 else 0.13, (8, 3)) + 0.03 * Y_AXIS, 0)
    path = (
        start
        + np.cumsum([0 * Y_AXIS, *normalize_vectors(normalize_vectors(direction) + bends)], 0)
        * np.linalg.norm(direction)
        / 8
    )
    radii = radius * np.linspace(1, 0.2, 9)
    yield path, radii, branch_depth
    for child_index in range((0, 4, 7, 17)[branch_depth]):
        joint_index = int(rng.integers(2, 9))
        lateral = normalize_vectors(
            np.cross(direction, azimuth_to_direction(2.4 * child_index) + rng.normal(0, 0.4, 3))
        )
        child_direction = (
            normalize_vectors(0.6 * normalize_vectors(direction) + spread * lateral)
            * np.linalg.norm(direction)
            * rng.uniform(0.32, 0.58)
        )
        yield from generate_branches(
            rng,
            path[joint_index],
            child_direction * (1.2 - 0.06 * joint_index),
            0.55 * radii[joint_index],
            branch_depth - 1,
            spread,
        )


def create_branch_mesh(branch: Branch, bark_color: ArrayLike) -> FloatArray:
    """Return the tube of `branch`, with fewer sides and segments for twigs."""
    path, radii, branch_depth = branch
    return (
        create_tube(path, radii, bark_color, 3 + branch_depth**2)
        if branch_depth > 1
        else create_tube(path[::4], radii[::4], bark_color, 3)
    )


def generate_blades(
    rng: Generator, blade_count: int, base_radius: float, half_width: float, colors: FloatArray
) -> FloatArray:
    """Generate grass blades that curve away from a disk of `base_radius`. `colors` is (blade_count, 3)."""
    outward = azimuth_to_direction(rng.uniform(0, 7, blade_count))
    radius = rng.random((blade_count, 1)) ** 0.5
    length, curvature = rng.uniform(0.35, 1, (blade_count, 1)), rng.uniform(0.1, 0.9, (blade_count, 1))
    direction = normalize_vectors(
        outward + azimuth_to_direction(rng.uniform(0, 7, blade_count)) * min(1.5 * base_radius, 1.2)
    )
    lateral = azimuth_to_direction(rng.uniform(0, 7, blade_count)) * half_width
    base, middle, tip = (
        base_radius * radius * outward + length * (t * Y_AXIS + curvature * t**2 * (direction - 0.4 * Y_AXIS))
        for t in (-0.05, 0.55, 1)
    )
    corners = np.stack(
        [
            base - lateral,
            base + lateral,
            middle - lateral,
            base + lateral,
            middle + lateral,
            middle - lateral,
        ],
        1,
    )
    corners = np.concatenate([corners, np.stack([middle - lateral, middle + lateral, tip], 1)], 1)
    vertex_colors = np.array([0.6, 0.6, 1, 0.6, 1, 1, 1, 1, 1.3])[:, None] * colors[:, None]
    normals = np.repeat(normalize_vectors(Y_AXIS + rng.normal(0, 0.5, (blade_count, 3))), 3, 0)[:, None]
    return create_mesh(corners.reshape(-1, 3, 3), normals, vertex_colors.reshape(-1, 3, 3), MATERIAL_LEAF)


def generate_crown(
    rng: Generator,
    triangle_budget: int,
    skeleton: list[Branch],
    bark_color: ArrayLike,
    leaf_color: ArrayLike,
    cluster_extent: ArrayLike,
    leaf_scale: float,
) -> FloatArray:
    """Generate the branches of `skeleton` that are visible at `triangle_budget`, and their leaves.

    Each twig has a cluster of leaves, whose half-size along x, y and z is `cluster_extent`.
    """
    parts = [
        create_branch_mesh(branch, bark_color)
        for branch in skeleton
        if triangle_budget > (30000, 5000, 400, 100)[branch[2]]
    ]
    twig_points = np.array([path[4:] for path, _, branch_depth in skeleton if branch_depth < 2])
    cluster_colors = np.asarray(leaf_color) * rng.lognormal(0, 0.15, (len(twig_points), 1))
    twig_indices = rng.integers(len(twig_points), size=triangle_budget)
    positions = twig_points[twig_indices, rng.integers(5, size=triangle_budget)] + rng.uniform(
        -1, 1, (triangle_budget, 3)
    ) * np.asarray(cluster_extent)
    leaf_axes = (
        normalize_vectors(rng.normal(0, 1, positions.shape) - 0.4 * Y_AXIS)
        * leaf_scale
        / triangle_budget**0.46
    )
    return np.concatenate(
        [
            *parts,
            create_leaves(
                rng,
                positions,
                leaf_axes,
                0.8 * normalize_vectors(positions - 0.4 * Y_AXIS),
                cluster_colors[twig_indices],
                0.8,
            ),
        ]
    )


def generate_fronds(
    rng: Generator, triangle_budget: int, frond_count: int, max_droop_angle: float
) -> FloatArray:
    """Generate pinnate fronds of length 1, from upright to `max_droop_angle` radians below horizontal."""
    leaflet_pair_count = int(np.clip(triangle_budget // (6 * frond_count), 2, 46))
    outward = azimuth_to_direction(2.4 * np.arange(frond_count) + rng.normal(0, 0.2, frond_count))[:, None]
    age = np.linspace(0, 1, frond_count)[:, None, None]
    t = np.linspace(0, 1, leaflet_pair_count + 1)[:, None]
    pitch = 1.35 - (1.35 + max_droop_angle) * age - t**1.6 * rng.uniform(0.8, 1.4, age.shape)
    stem_steps = (
        (np.cos(pitch) * outward + np.sin(pitch) * Y_AXIS)
        * rng.uniform(0.85, 1.1, age.shape)
        / (leaflet_pair_count + 1)
    )
    stem, leaflet_lengths = np.cumsum(stem_steps, 1), 0.27 * np.sin(np.pi * (0.06 + 0.86 * t)) ** 0.7
    leaf_color = np.where(age > 0.93, [0.17, 0.11, 0.045], [0.05, 0.095, 0.02] + age**3 * [0.06, 0.025, 0])
    parts = []
    for sign in (-1, 1):
        leaflet_axes = leaflet_lengths * (
            sign * np.cross(outward, Y_AXIS)
            + 0.5 * normalize_vectors(stem_steps)
            + rng.normal(0, 0.07, stem_steps.shape)
        )
        middle = stem + 0.5 * leaflet_axes - 0.1 * leaflet_lengths * Y_AXIS
        tip = stem + 0.85 * leaflet_axes - (0.35 + 0.5 * age) * leaflet_lengths * Y_AXIS
        corners = [
            stem - stem_steps / 2,
            stem + stem_steps / 2,
            middle - 0.4 * stem_steps,
            stem + stem_steps / 2,
            middle + 0.4 * stem_steps,
            middle - 0.4 * stem_steps,
            middle - 0.4 * stem_steps,
            middle + 0.4 * stem_steps,
            tip,
        ]
        normals = normalize_vectors(
            normalize_vectors(sign * np.cross(leaflet_axes, stem_steps)) * 0.7 + 0.6 * Y_AXIS + 0.3 * outward
        )
        colors = leaf_color * rng.lognormal(0, 0.12, (frond_count, leaflet_pair_count + 1, 1))
        triangle_normals, triangle_colors = (
            np.repeat(attribute.reshape(-1, 1, 3), 3, 0) for attribute in (normals, colors)
        )
        parts.append(
            create_mesh(
                np.stack(corners, 2).reshape(-1, 3, 3), triangle_normals, triangle_colors, MATERIAL_LEAF
            )
        )
    return np.concatenate(parts)
