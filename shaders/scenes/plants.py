"""Mesh generators for shrubs, grasses and flowers, about one unit in size."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .foliage import create_leaves, generate_blades, generate_fronds
from .geometry import (
    MATERIAL_LEAF,
    Y_AXIS,
    FloatArray,
    azimuth_to_direction,
    create_mesh,
    create_tube,
    normalize_vectors,
)


def generate_shrub(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a dome of 40 leaf clusters."""
    cluster_centers = (
        normalize_vectors(rng.normal(0, 1, (40, 3))) * rng.uniform(0.4, 1, (40, 1)) * [0.7, 0.85, 0.7]
    )
    cluster_centers[:, 1] = np.abs(cluster_centers[:, 1])
    cluster_colors = np.array([0.07, 0.11, 0.03]) * rng.lognormal(0, 0.2, (40, 1))
    cluster_indices = rng.integers(40, size=triangle_budget)
    positions = cluster_centers[cluster_indices] * rng.uniform(0.6, 1.1, (triangle_budget, 1)) + rng.normal(
        0, 0.065, (triangle_budget, 3)
    )
    return create_leaves(
        rng,
        positions,
        normalize_vectors(rng.normal(0, 1, positions.shape)) * 4.2 / triangle_budget**0.5,
        normalize_vectors(positions),
        cluster_colors[cluster_indices],
        0.7,
    )


def generate_grass(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a wide clump of mostly green grass."""
    blade_count = int(np.clip(triangle_budget // 3, 3, 130))
    colors = np.where(rng.random((blade_count, 1)) < 0.17, [0.21, 0.18, 0.095], [0.078, 0.115, 0.034])
    return generate_blades(
        rng, blade_count, 0.6, 0.42 / blade_count**0.8, colors * rng.lognormal(0, 0.15, (blade_count, 1))
    )


def generate_tussock(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a dense clump of mostly dry grass."""
    blade_count = int(np.clip(triangle_budget // 3, 4, 500))
    colors = np.where(rng.random((blade_count, 1)) < 0.7, [0.31, 0.245, 0.13], [0.14, 0.14, 0.065])
    return generate_blades(
        rng, blade_count, 0.2, 0.36 / blade_count**0.8, colors * rng.lognormal(0, 0.2, (blade_count, 1))
    )


def generate_flower_heads(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate stemless flower heads that show above grass. They are white, for an instance tint to color."""
    head_positions = rng.normal(0, 0.3, (7, 3)) * [1, 0.4, 1] + 0.85 * Y_AXIS
    petal_count = int(np.clip(triangle_budget, 7, 84))
    petal_axes = normalize_vectors(rng.normal(0, 1, (petal_count, 3))) * 0.33 / petal_count**0.4
    return create_leaves(
        rng,
        head_positions[np.arange(petal_count) % 7] + petal_axes / 5,
        petal_axes,
        Y_AXIS,
        np.full((petal_count, 3), 0.6),
        0.9,
    )


def generate_fern(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a fern with 11 fronds."""
    frond_count = 11
    leaflet_pair_count = int(np.clip(triangle_budget // 22, 2, 22))
    segment_count = 9 if triangle_budget > 4000 else 1
    outward = azimuth_to_direction(2.4 * np.arange(frond_count) + rng.normal(0, 0.3, frond_count))[:, None]
    length, curvature = rng.uniform(0.6, 1.2, (frond_count, 1, 1)), rng.uniform(0.4, 1, (frond_count, 1, 1))
    leaf_color = np.array([0.055, 0.092, 0.024]) * np.exp(
        rng.normal(0, 1, (frond_count, 1, 1)) * [0.25, 0.15, 0.1]
    )
    t = np.linspace(0.15, 1, leaflet_pair_count + 1)[:, None]
    stem = length * (curvature * t**1.4 * outward + (1.3 * t - 0.85 * curvature * t**2.4) * Y_AXIS)
    stem_steps = np.diff(stem, axis=1)
    leaflet_lengths = length * 0.2 * np.sin(np.pi * (t[1:] + t[:-1]) / 2) ** 0.8
    parts = []
    for sign in (-1, 1):
        leaflet_axes = (
            leaflet_lengths
            * (sign * np.cross(outward, Y_AXIS) + rng.normal(0, 0.07, stem_steps.shape) - 0.2 * Y_AXIS)
            + stem_steps / 2
        )
        normals = normalize_vectors(
            sign * normalize_vectors(np.cross(leaflet_axes, stem_steps))
            + 0.5 * Y_AXIS
            + rng.normal(0, 0.15, stem_steps.shape)
        )
        colors = (leaf_color * (0.6 + stem[:, 1:, 1:2])).reshape(-1, 1, 3)
        for fraction in np.arange(segment_count) / segment_count:
            base, half_width = stem[:, 1:] + fraction * leaflet_axes, 0.6 * stem_steps * (1 - fraction**2)
            corners = np.stack(
                [base - half_width, base + half_width, base + leaflet_axes * min(1.7 / segment_count, 1)], 2
            )
            parts.append(
                create_mesh(corners.reshape(-1, 3, 3), normals.reshape(-1, 1, 3), colors, MATERIAL_LEAF)
            )
    return np.concatenate(parts)


def generate_palmetto(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a trunkless palm with 14 fronds."""
    return generate_fronds(rng, triangle_budget, 14, -0.55)


def generate_reeds(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a clump of reeds, with seed heads if `triangle_budget` is above 300."""
    blade_count = int(np.clip(triangle_budget // 4, 4, 70))
    colors = np.where(rng.random((blade_count, 1)) < 0.25, [0.2, 0.165, 0.08], [0.07, 0.11, 0.035])
    clump = generate_blades(
        rng, blade_count, 0.4, 0.5 / blade_count**0.8, colors * rng.lognormal(0, 0.15, (blade_count, 1))
    )
    clump[..., :3] *= [0.55, 1.15, 0.55]
    parts = [clump]
    for tip in rng.normal(0, 0.1, (3 if triangle_budget > 300 else 0, 3)) + Y_AXIS:
        stalk = np.outer([0, 0.84, 0.85, 0.95, 0.96, 1.04], tip)
        parts.append(create_tube(stalk, np.array([3, 3, 11, 11, 2, 1]) / 1e3, (0.07, 0.04, 0.02), 5))
    return np.concatenate(parts)


def create_triangle_fans(
    positions: FloatArray,
    up_vectors: FloatArray,
    radius: ArrayLike,
    concavity: float,
    segment_count: int,
    center_color: ArrayLike,
    rim_color: ArrayLike,
) -> FloatArray:
    """Return round flowers or lily pads as triangle fans with a radial color gradient.

    Args:
        positions: Fan centers, (N, 3).
        up_vectors: Unit vector along each fan's axis, (N, 3).
        radius: A scalar or (N,).
        concavity: Height of the rim above the center, as a fraction of `radius`.
        segment_count: Triangles per fan.
        center_color: Linear RGB albedo at the center.
        rim_color: Linear RGB albedo at the rim.
    """
    tangents = normalize_vectors(np.cross(up_vectors, [0.3, 0.1, 0.9]))[:, None]
    angles = np.linspace(0, 2 * np.pi, segment_count + 1)[:, None]
    radial_directions = np.cos(angles) * tangents + np.sin(angles) * np.cross(up_vectors[:, None], tangents)
    rim = positions[:, None] + np.reshape(radius, (-1, 1, 1)) * (
        radial_directions + concavity * up_vectors[:, None]
    )
    corners = np.stack([np.broadcast_to(positions[:, None], rim[:, 1:].shape), rim[:, 1:], rim[:, :-1]], 2)
    normals = normalize_vectors(
        up_vectors[:, None] - concavity * radial_directions[:, 1:] + 0.5 * Y_AXIS
    ).reshape(-1, 1, 3)
    return create_mesh(
        corners.reshape(-1, 3, 3), normals, np.array([center_color, rim_color, rim_color]), MATERIAL_LEAF
    )


def generate_flower_clump(
    rng: Generator,
    triangle_budget: int,
    radius: float,
    concavity: float,
    center_color: ArrayLike,
    petal_color: ArrayLike,
) -> FloatArray:
    """Generate six flowers. With a `triangle_budget` below 100, their centers and stems are omitted."""
    positions = rng.normal(0, 0.25, (6, 3)) * [1, 0.45, 1] + 0.85 * Y_AXIS
    up_vectors = normalize_vectors(Y_AXIS + rng.normal(0, 0.55, positions.shape))
    heads = create_triangle_fans(
        positions,
        up_vectors,
        radius * rng.uniform(0.7, 1.2, 6),
        concavity,
        9 if triangle_budget > 50 else 4,
        petal_color,
        petal_color,
    )
    if triangle_budget < 100:
        return heads
    centers = create_triangle_fans(
        positions + 0.35 * concavity * radius * up_vectors + 0.004 * up_vectors,
        up_vectors,
        0.33 * radius,
        0,
        6,
        center_color,
        center_color,
    )
    stems = [
        create_tube(
            np.array([head_position * [0.3, 0, 0.3], head_position * [0.8, 0.6, 0.8], head_position]),
            np.full(3, 0.004),
            (0.09, 0.14, 0.04),
            3,
        )
        for head_position in positions
    ]
    return np.concatenate([heads, centers, *stems])


def generate_poppies(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a clump of red poppies."""
    return generate_flower_clump(rng, triangle_budget, 0.058, 0.7, (0.01, 0.01, 0.01), (0.45, 0.022, 0.012))


def generate_daisies(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a clump of white daisies."""
    return generate_flower_clump(rng, triangle_budget, 0.048, 0.1, (0.5, 0.33, 0.02), (0.52, 0.52, 0.6))


def generate_lupins(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate five purple flower spikes."""
    petal_count = int(np.clip(triangle_budget, 10, 700))
    spike_tips = (rng.normal(0, 0.16, (5, 3)) * [1, 0.6, 1] + Y_AXIS)[np.arange(petal_count) % 5]
    t, outward = rng.random((petal_count, 1)), azimuth_to_direction(rng.uniform(0, 7, petal_count))
    positions = spike_tips * (0.62 + 0.38 * t) + 0.03 * (1.1 - t) * outward
    return create_leaves(
        rng, positions, outward * 0.5 / petal_count**0.45, outward, [0.13, 0.075, 0.4] + 0.12 * t**2, 1
    )


def generate_water_lilies(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate 14 floating lily pads, with a flower at probability 0.4."""
    positions = rng.normal(0, 0.4, (14, 3)) * [1, 0, 1] + rng.uniform(0.008, 0.025, (14, 1)) * Y_AXIS
    up_vectors = normalize_vectors(Y_AXIS + rng.normal(0, 0.03, positions.shape))
    segment_count = 18 if triangle_budget > 100 else 6
    pads = create_triangle_fans(
        positions,
        up_vectors,
        rng.uniform(0.08, 0.19, 14),
        0.05,
        segment_count,
        (0.085, 0.125, 0.04),
        (0.06, 0.1, 0.032),
    )
    pads[..., 6:9] *= np.repeat(np.exp(rng.normal(0, 1, (14, 1)) * [0.35, 0.2, 0.1]), segment_count, 0)[
        :, None
    ]
    pads = np.delete(pads, np.arange(14) * segment_count + rng.integers(segment_count, size=14), 0)
    petal_directions = normalize_vectors(
        azimuth_to_direction(2.4 * np.arange(30)) + np.linspace(0.2, 2, 30)[:, None] * Y_AXIS
    )
    flower = create_leaves(
        rng,
        positions[0] + 0.04 * petal_directions + 0.02 * Y_AXIS,
        0.11 * petal_directions,
        Y_AXIS,
        np.tile([0.58, 0.44, 0.6], (30, 1)),
        0.45,
    )
    return np.concatenate([pads, flower]) if rng.random() < 0.4 else pads
