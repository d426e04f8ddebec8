"""Mesh generators for trees, about one unit tall. See geometry.py for the mesh format."""

from itertools import islice

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .foliage import (
    Branch,
    create_branch_mesh,
    create_leaves,
    generate_branches,
    generate_crown,
    generate_fronds,
)
from .geometry import (
    MATERIAL_BARK,
    MATERIAL_LEAF,
    MATERIAL_ROCK,
    Y_AXIS,
    FloatArray,
    azimuth_to_direction,
    create_mesh,
    create_tube,
    normalize_vectors,
)
from .primitives import create_grid_surface

DEAD_WOOD_COLOR = (0.07, 0.05, 0.04)


def generate_spruce(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a spruce. With a `triangle_budget` below 400, each branch is one triangle."""
    branch_count = int(np.clip(triangle_budget, 8, 190))
    crown_base, crown_radius = rng.uniform(0.05, 0.22), rng.uniform(0.15, 0.21)
    height_fraction = (np.arange(branch_count) + rng.random(branch_count)) / branch_count
    branch_heights = crown_base + (0.985 - crown_base) * height_fraction**0.9
    outward = azimuth_to_direction(2.4 * np.arange(branch_count) + rng.normal(0, 0.5, branch_count))
    branch_lengths = (
        crown_radius
        * (1.03 - height_fraction) ** 0.85
        * rng.uniform(0.5, 1.2, branch_count)
        * np.minimum(0.65 + 3 * height_fraction, 1)
    )
    leaf_color = np.array([0.036, 0.058, 0.026]) * rng.lognormal(0, 0.14, (branch_count, 1))
    if triangle_budget < 400:
        apexes = (branch_heights + 0.03 + 1.2 / branch_count)[:, None] * Y_AXIS
        lateral = np.cross(outward, Y_AXIS) * (0.1 + 2.4 / branch_count**0.5)
        base_corners = [
            (branch_heights - 0.45 * branch_lengths)[:, None] * Y_AXIS
            + branch_lengths[:, None] * (outward + offset)
            for offset in (lateral, -lateral)
        ]
        return create_mesh(
            np.stack([apexes, *base_corners], 1),
            normalize_vectors(outward + 0.6 * Y_AXIS)[:, None],
            leaf_color[:, None],
            MATERIAL_LEAF,
        )

    branch_indices = rng.choice(
        branch_count, triangle_budget, p=branch_lengths**1.4 / np.sum(branch_lengths**1.4)
    )
    t, lateral_offset = rng.random((triangle_budget, 1)) ** 0.6, rng.uniform(-1, 1, (triangle_budget, 1))
    lateral, sag = np.cross(outward[branch_indices], Y_AXIS), rng.random((triangle_budget, 1)) ** 3
    droop = (
        (0.55 - 1.25 * (1 - height_fraction[branch_indices, None]) ** 0.5) * t
        + 0.3 * t**3
        - 0.3 * sag * (1.15 - t)
    )
    positions = branch_heights[branch_indices, None] * Y_AXIS + branch_lengths[branch_indices, None] * (
        t * outward[branch_indices] + lateral_offset * lateral * 0.95 * t * (1.03 - t) + droop * Y_AXIS
    )
    leaf_axes = normalize_vectors(
        outward[branch_indices]
        + lateral_offset * lateral
        - (0.2 + 2 * sag) * Y_AXIS
        + rng.normal(0, 0.25, positions.shape)
    )
    leaf_axes = (
        leaf_axes
        * 2.9
        / triangle_budget**0.5
        * (0.35 + 0.65 * branch_lengths[branch_indices, None] / crown_radius)
    )
    needles = create_leaves(
        rng,
        positions,
        leaf_axes,
        outward[branch_indices] * 0.8,
        leaf_color[branch_indices] * (0.55 + t**2 * [0.95, 0.8, 0.55]),
        0.36,
    )
    trunk_heights = np.linspace(-0.03, 1, 24 if triangle_budget > 5000 else 4)
    trunk = create_tube(
        trunk_heights[:, None] * Y_AXIS,
        0.0115 * (1.02 - trunk_heights),
        (0.115, 0.085, 0.062),
        8 if triangle_budget > 5000 else 3,
    )
    return np.concatenate([trunk, needles])


def generate_broadleaf_tree(
    rng: Generator,
    triangle_budget: int,
    spread: float,
    trunk_radius: float,
    bark_color: ArrayLike,
    leaf_scale: float,
) -> FloatArray:
    """Generate a single-trunk tree. Thin branches are omitted at a low `triangle_budget`."""
    skeleton = list(generate_branches(rng, -0.03 * Y_AXIS, 0.85 * Y_AXIS, trunk_radius, 3, spread))
    parts = [
        create_branch_mesh(branch, bark_color)
        for branch in skeleton
        if triangle_budget > (20000, 5000, 2000, 300)[branch[2]] * leaf_scale
    ]
    twig_points = np.array([path[3:] for path, _, branch_depth in skeleton if branch_depth < 2])
    cluster_colors = np.array([0.075, 0.115, 0.03]) * rng.lognormal(0, 0.13, (len(twig_points), 1))
    twig_indices = rng.integers(len(twig_points), size=triangle_budget)
    positions = twig_points[twig_indices, rng.integers(6, size=triangle_budget)] + rng.uniform(
        -1, 1, (triangle_budget, 3)
    ) * [0.026, 0.014, 0.026]
    leaf_axes = (
        normalize_vectors(rng.normal(0, 1, positions.shape) - 0.4 * Y_AXIS)
        * 2.2
        * leaf_scale
        / triangle_budget**0.46
        * 0.8
    )
    return np.concatenate(
        [
            *parts,
            create_leaves(
                rng,
                positions,
                leaf_axes,
                0.8 * normalize_vectors(positions - 0.45 * Y_AXIS),
                cluster_colors[twig_indices],
                0.8,
            ),
        ]
    )


def generate_beech(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a beech with a wide crown."""
    return generate_broadleaf_tree(rng, triangle_budget, 1.1, 0.021, (0.13, 0.11, 0.085), 1.0)


def generate_birch(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a birch with a narrow crown and pale bark."""
    return generate_broadleaf_tree(rng, triangle_budget, 0.5, 0.012, (0.38, 0.365, 0.33), 0.68)


def generate_dead_tree(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a leafless tree with three main branches. `triangle_budget` is ignored."""
    fork_position = np.array([0.03, 0.25, 0])
    parts = [
        create_tube(
            np.linspace(-0.03 * Y_AXIS, fork_position * 1.1, 4),
            np.linspace(0.05, 0.036, 4),
            DEAD_WOOD_COLOR,
            6,
        )
    ]
    for angle in rng.uniform(0, 1.2, 3) + np.arange(3) * 2.1:
        direction = 0.42 * Y_AXIS + 0.33 * azimuth_to_direction(angle)
        skeleton = islice(generate_branches(rng, fork_position, 1.2 * direction, 0.027, 3, 0.9), 150)
        parts += [create_tube(path, radii, DEAD_WOOD_COLOR, 5) for path, radii, _ in skeleton]
    return np.concatenate(parts)


def generate_fallen_log(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a trunk with branch stubs that lies along x. `triangle_budget` is ignored."""
    (trunk, radii, _), *branches = generate_branches(
        rng, np.array([-0.5, 0.045, 0]), np.array([1, -0.08, 0]), 0.03, 3, 1.2
    )
    bark_color = (0.16, 0.135, 0.1)
    stubs = [
        create_tube(path[:4], branch_radii[::2][1:] * 0.7, bark_color, 6)
        for path, branch_radii, branch_depth in branches
        if branch_depth == 2
    ]
    capped_path = np.concatenate([trunk[:1] - [0.01, 0, 0], trunk])
    return np.concatenate([create_tube(capped_path, np.append(0, radii + 0.008), bark_color, 12), *stubs])


def generate_spreading_tree(
    rng: Generator,
    triangle_budget: int,
    trunk_height: float,
    trunk_radius: float,
    leaf_color: ArrayLike,
    leaf_scale: float,
) -> FloatArray:
    """Generate a tree whose trunk divides into 12 branches at `trunk_height`."""
    bark_color, fork_position = (0.1, 0.08, 0.06), trunk_height * Y_AXIS + rng.normal(0, 0.015, 3)
    trunk = create_tube(
        np.linspace(-0.04 * Y_AXIS, 1.15 * fork_position, 6),
        trunk_radius * np.array([1.7, 1.2, 1, 0.95, 1, 0.7]),
        bark_color,
        10 if triangle_budget > 500 else 3,
    )
    directions = [
        normalize_vectors(azimuth_to_direction(2.4 * branch_index) * (0.2 + 0.2 * branch_index) + Y_AXIS)
        * rng.uniform(0.42, 0.56)
        for branch_index in range(12)
    ]
    skeleton = [
        branch
        for direction in directions
        for branch in generate_branches(rng, fork_position, direction, 0.5 * trunk_radius, 2, 0.9)
    ]
    return np.concatenate(
        [
            trunk,
            generate_crown(
                rng, triangle_budget, skeleton, bark_color, leaf_color, (0.04, 0.025, 0.04), leaf_scale
            ),
        ]
    )


def generate_oak(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate an oak with a wide, dark green crown."""
    return generate_spreading_tree(rng, triangle_budget, 0.19, 0.036, (0.06, 0.098, 0.026), 2.2)


def generate_olive_tree(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate an olive tree with a thick trunk and small gray-green leaves."""
    return generate_spreading_tree(rng, triangle_budget, 0.17, 0.05, (0.095, 0.118, 0.07), 1.6)


def generate_cypress(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a dark, columnar Mediterranean cypress."""
    y, angle = rng.random(triangle_budget) ** 1.2, rng.uniform(0, 2 * np.pi, triangle_budget)
    radius_variation = (
        1 + 0.13 * np.sin(3 * angle + 31 * y) + 0.12 * np.sin(5 * angle - 47 * y + 3 * np.sin(17 * y))
    )
    radius = (
        0.105
        * np.sin(np.pi * (0.04 + 0.96 * y) ** 0.6) ** 0.8
        * radius_variation
        * rng.random(triangle_budget) ** 0.2
    )
    outward = azimuth_to_direction(angle)
    leaf_axes = (
        normalize_vectors(Y_AXIS + 0.3 * outward + rng.normal(0, 0.3, outward.shape))
        * 2.2
        / triangle_budget**0.5
    )
    positions = (0.03 + 0.97 * y[:, None]) * Y_AXIS + radius[:, None] * outward
    return create_leaves(
        rng, positions, leaf_axes, 1.5 * outward, np.outer(radius_variation**2, [0.03, 0.05, 0.021]), 0.55
    )


def generate_snowy_spruce(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a spruce with snow: raised copies of some needles, marked as snow by an albedo of 0.001."""
    tree = generate_spruce(rng, triangle_budget)
    centroids = tree[..., :3].mean(1)
    snow_noise = np.sin(centroids @ rng.normal(0, 1, (3, 7)) * 45 + centroids[:, 1:2] * 90).sum(1)
    snow = tree[(tree[:, 0, 9] == MATERIAL_LEAF) & (snow_noise > -0.2)]
    snow[..., 1] += 0.008
    snow[..., 3:6] = normalize_vectors(snow[..., 3:6] + 1.5 * Y_AXIS)
    snow[..., 6:9] = 0.001
    snow[..., 9] = MATERIAL_ROCK
    return np.concatenate([tree, snow])


def generate_swamp_cypress(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a tree with a grooved, flared trunk and horizontal branches with hanging moss."""
    bark_color, side_count = (0.15, 0.12, 0.09), 42 if triangle_budget > 5000 else 7
    y = np.linspace(0, 1, 30 if triangle_budget > 5000 else 8)[:, None] ** 2.2 - 0.04
    angle = np.linspace(0, 2 * np.pi, side_count + 1)
    groove_profile = 1 + 0.3 * np.sin(9 * angle + 2 * np.sin(2 * angle + rng.uniform(0, 7)))
    radius = 0.02 * (1 - y) + 0.026 * np.exp(-y / 0.05) * groove_profile
    trunk = create_grid_surface(
        radius[..., None] * azimuth_to_direction(angle) + y[..., None] * Y_AXIS, bark_color, MATERIAL_BARK
    )
    trunk[..., 3:6] = normalize_vectors(trunk[..., :3] * [1, 0, 1]) * 0.7 + 0.1 * Y_AXIS
    trunk[..., 3:6] += (
        0.6
        * normalize_vectors(np.cross(trunk[:, 1, :3] - trunk[:, 0, :3], trunk[:, 2, :3] - trunk[:, 0, :3]))[
            :, None
        ]
    )
    skeleton: list[Branch] = []
    for branch_index, height in enumerate(np.linspace(rng.uniform(0.28, 0.45), 0.93, 13)):
        direction = (
            (azimuth_to_direction(2.4 * branch_index) + 0.12 * Y_AXIS)
            * rng.uniform(0.16, 0.33)
            * (1.35 - 0.7 * height)
        )
        skeleton += generate_branches(rng, height * Y_AXIS, direction, 0.007, 2, 0.8)
    crown = generate_crown(
        rng, triangle_budget * 2 // 3, skeleton, bark_color, (0.085, 0.115, 0.03), (0.028, 0.008, 0.028), 1.15
    )
    moss_anchors = np.concatenate([path[2:] for path, _, branch_depth in skeleton if branch_depth])
    moss_anchors = moss_anchors[rng.integers(len(moss_anchors), size=110)]
    moss_count, moss_lengths = triangle_budget // 3, rng.uniform(0.2, 1, (110, 1)) ** 1.6 * 0.21
    anchor_indices, t = rng.integers(110, size=moss_count), rng.random((moss_count, 1)) ** 1.4
    positions = (
        moss_anchors[anchor_indices]
        - t * moss_lengths[anchor_indices] * Y_AXIS
        + rng.normal(0, 0.0045, (moss_count, 3)) * (1.1 - t) * 1.3
    )
    leaf_axes = (rng.normal(0, 0.1, positions.shape) - Y_AXIS) * 1.3 / triangle_budget**0.4
    return np.concatenate(
        [
            trunk,
            crown,
            create_leaves(
                rng, positions, leaf_axes, 0.5 * Y_AXIS, np.tile([0.165, 0.16, 0.15], (moss_count, 1)), 0.14
            ),
        ]
    )


def generate_palm(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a coconut palm that leans toward +z."""
    t = np.linspace(-0.03, 1, 110 if triangle_budget > 5000 else 6)[:, None]
    path = 0.8 * t * Y_AXIS + rng.uniform(0.12, 0.42) * (1.7 * t - 0.8 * t**2) * azimuth_to_direction(0.0)
    trunk = create_tube(
        path,
        0.011 + 0.004 * (1 - t[:, 0]) + 0.012 * np.exp(-14 * t[:, 0]),
        (0.2, 0.165, 0.125),
        10 if triangle_budget > 5000 else 3,
    )
    trunk[..., 6:9] *= 0.85 + 0.2 * np.sin(trunk[..., 1:2] * 390)
    crown = generate_fronds(rng, triangle_budget, 26 if triangle_budget > 100 else 9, 0.65)
    crown[..., :3] = 0.36 * crown[..., :3] + path[-1]
    coconuts = [
        create_tube(
            path[-1] + 0.018 * azimuth_to_direction(azimuth) - np.outer([0.005, 0.013, 0.03, 0.04], Y_AXIS),
            np.array([1, 12, 12, 1]) / 1e3,
            (0.12, 0.11, 0.03),
            6,
        )
        for azimuth in range(6 if triangle_budget > 5000 else 0)
    ]
    return np.concatenate([trunk, crown, *coconuts])
