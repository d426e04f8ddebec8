"""Mesh primitives for structures, in meters.

Their normals are zero until `tessellate_meshes` computes them.
"""

from collections.abc import Iterable
from functools import cache
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from .geometry import (
    MATERIAL_PAINT,
    MATERIAL_ROCK,
    Y_AXIS,
    FloatArray,
    azimuth_to_direction,
    create_mesh,
    normalize_vectors,
    triangulate_grid,
)

CUBE_VERTICES = np.array(list(product((-0.5, 0.5), repeat=3)))
CUBE_TRIANGLES = CUBE_VERTICES[ConvexHull(CUBE_VERTICES).simplices]


def broadcast_vectors(*values: ArrayLike) -> tuple[FloatArray, ...]:
    """Broadcast all `values` to a common shape (N, 3)."""
    return np.broadcast_arrays(
        *(np.atleast_2d(np.asarray(value, float)) for value in values), np.zeros((1, 3))
    )[:-1]


def stack_points(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> FloatArray:
    """Broadcast `x`, `y` and `z` together and return them as points (N, 3)."""
    return np.stack(np.broadcast_arrays(x, y, z), -1).reshape(-1, 3).astype(float)


def sample_color_variants(rng: Generator, color: ArrayLike, count: int, sigma: float = 0.15) -> FloatArray:
    """Return `count` rows of `color`, each times a log-normal brightness with log deviation `sigma`."""
    return np.asarray(np.asarray(color) * rng.lognormal(0, sigma, (count, 1)))


def create_solids(triangles: FloatArray, color: ArrayLike, material: float = MATERIAL_PAINT) -> FloatArray:
    """Return the mesh of N objects from `triangles` (N, T, 3, 3), with one `color` or one per object."""
    colors = np.broadcast_to(np.atleast_2d(color)[:, None, None], triangles.shape)
    return create_mesh(triangles.reshape(-1, 3, 3), 0, colors.reshape(-1, 3, 3), material).astype("f4")


def create_quads(
    origin: ArrayLike,
    edge_u: ArrayLike,
    edge_v: ArrayLike,
    color: ArrayLike,
    material: float = MATERIAL_PAINT,
) -> FloatArray:
    """Return parallelograms that span `edge_u` and `edge_v` from `origin`. Each is (3,) or (N, 3)."""
    origins, edge_u, edge_v = broadcast_vectors(origin, edge_u, edge_v)
    return create_solids(
        np.stack(
            [
                origins,
                origins + edge_u,
                origins + edge_v,
                origins + edge_u,
                origins + edge_u + edge_v,
                origins + edge_v,
            ],
            1,
        ).reshape(-1, 2, 3, 3),
        color,
        material,
    )


def create_boxes(
    base_center: ArrayLike, size: ArrayLike, color: ArrayLike, material: float = MATERIAL_PAINT
) -> FloatArray:
    """Return axis-aligned boxes. `base_center` and `size` are (3,) or (N, 3)."""
    base_center, size = broadcast_vectors(base_center, size)
    return create_solids(
        base_center[:, None, None] + (CUBE_TRIANGLES + Y_AXIS / 2) * size[:, None, None], color, material
    )


def create_beams(
    start: ArrayLike, end: ArrayLike, width: float, color: ArrayLike, depth: float = 0
) -> FloatArray:
    """Return rectangular beams from `start` to `end`, (3,) or (N, 3). A `depth` of 0 means `width`."""
    start, end = broadcast_vectors(start, end)
    lateral = normalize_vectors(np.cross(end - start, [1e-4, 1, 0]))
    axes = np.stack(
        [width * lateral, (depth or width) * normalize_vectors(np.cross(lateral, end - start)), end - start],
        1,
    )
    return create_solids(CUBE_TRIANGLES @ axes[:, None] + (start + end)[:, None, None] / 2, color)


def create_planks(
    rng: Generator, start: FloatArray, end: FloatArray, width: float, wood_color: ArrayLike, depth: float
) -> FloatArray:
    """Return beams with wood grain: each consists of five strips of different brightness."""
    lateral = normalize_vectors(np.cross(end - start, [1e-4, 1, 0]))
    strip_axis = (
        width * lateral if width > depth else depth * normalize_vectors(np.cross(lateral, end - start))
    )
    colors = sample_color_variants(rng, wood_color, len(start), 0.2)
    strip_size = (width / 5, depth) if width > depth else (width, depth / 5)
    strips = [
        (start + offset * strip_axis, end + offset * strip_axis) for offset in np.linspace(-0.4, 0.4, 5)
    ]
    return merge_meshes(
        create_beams(
            strip_start,
            strip_end,
            strip_size[0],
            sample_color_variants(rng, colors, len(strip_start), 0.13),
            strip_size[1],
        )
        for strip_start, strip_end in strips
    )


def create_grid_surface(grid: FloatArray, color: ArrayLike, material: float = MATERIAL_PAINT) -> FloatArray:
    """Return the surface through a point `grid` (H, W, 3), with one `color` or one per cell."""
    return create_solids(triangulate_grid(grid).reshape(-1, 2, 3, 3), color, material)


def revolve_profile(
    radii: ArrayLike,
    heights: ArrayLike,
    color: ArrayLike,
    side_count: int = 24,
    material: float = MATERIAL_PAINT,
) -> FloatArray:
    """Return the surface of revolution about the y axis of the profile (`radii`, `heights`)."""
    ring = azimuth_to_direction((np.arange(side_count + 1) + 0.5) * 2 * np.pi / side_count)
    return create_grid_surface(
        np.multiply.outer(radii, ring) + np.multiply.outer(heights, Y_AXIS)[:, None], color, material
    )


def create_shingles(
    rng: Generator,
    origin: ArrayLike,
    edge_u: FloatArray,
    edge_v: FloatArray,
    tile_size: tuple[float, float],
    color: ArrayLike,
    color_variation: float = 0.2,
) -> FloatArray:
    """Cover the parallelogram (`origin`, `edge_u`, `edge_v`) with boards or tiles of about `tile_size`.

    Each tile overlaps the one below it. `color_variation` is the log deviation of a tile's brightness.
    """
    column_count, row_count = (
        max(round(float(np.linalg.norm(edge)) / tile_length), 1)
        for edge, tile_length in zip((edge_u, edge_v), tile_size, strict=True)
    )
    columns, rows = np.indices((column_count, row_count)).reshape(2, -1, 1)
    overlap_offsets = normalize_vectors(np.cross(edge_u, edge_v)) * rng.uniform(0.01, 0.05, (len(columns), 1))
    tile_origins = (
        np.asarray(origin) + columns * edge_u / column_count + rows * edge_v / row_count + overlap_offsets
    )
    return create_quads(
        tile_origins,
        edge_u / column_count,
        1.05 * edge_v / row_count - overlap_offsets,
        sample_color_variants(rng, color, len(columns), color_variation),
    )


@cache
def generate_chamfered_cubes() -> FloatArray:
    """Return the triangles (16, 44, 3, 3) of 16 unit cubes with randomly chamfered edges."""
    rng = np.random.default_rng(0)
    chamfers = (
        rng.uniform(0.03, 0.09, (16, 8, 3, 3)) * rng.lognormal(0, 0.6, (16, 8, 1, 1)) * (1.05 - np.eye(3))
    )
    cube_vertices = (CUBE_VERTICES[:, None] * (1 - np.minimum(chamfers, 0.6))).reshape(16, 24, 3)
    return np.stack(
        [np.resize(vertices[ConvexHull(vertices).simplices], (44, 3, 3)) for vertices in cube_vertices]
    )


def create_stone_blocks(
    rng: Generator,
    centers: ArrayLike,
    size: ArrayLike,
    rotation_vectors: ArrayLike = 0,
    color: ArrayLike = 0.5,
) -> FloatArray:
    """Return worn blocks of the scene's rock material, with slight random misalignment.

    `centers`, `size` and `rotation_vectors` (radians) broadcast to (N, 3).
    """
    centers, size, rotation_vectors = broadcast_vectors(centers, size, rotation_vectors)
    axes = (
        Rotation.from_rotvec(rotation_vectors + rng.normal(0, 0.012, centers.shape))
        .as_matrix()
        .transpose(0, 2, 1)
    )
    cubes = generate_chamfered_cubes()[rng.integers(16, size=len(centers))]
    blocks = (cubes * size[:, None, None]) @ axes[:, None]
    return create_solids(
        blocks + centers[:, None, None], sample_color_variants(rng, color, len(centers), 0.16), MATERIAL_ROCK
    )


def merge_meshes(
    parts: Iterable[FloatArray],
    position: ArrayLike = 0,
    yaw: float = 0,
    pitch: float = 0,
    roll: float = 0,
    scale: float = 1,
) -> FloatArray:
    """Concatenate `parts` into one mesh, then scale it, rotate it and translate it to `position`.

    Angles are in degrees. `yaw` is the azimuth of the mesh's +z axis after the rotation.
    """
    mesh = np.concatenate(list(parts), dtype="f4")
    axes = Rotation.from_euler("zxy", [roll, pitch, yaw], degrees=True).as_matrix().T
    vertices = mesh.reshape(-1, 10)
    vertices[:, :3], vertices[:, 3:6] = (
        vertices[:, :3] @ (scale * axes) + np.asarray(position),
        vertices[:, 3:6] @ axes,
    )
    return mesh


def tessellate_meshes(parts: Iterable[FloatArray], eye_height: float, max_edge_angle: float) -> FloatArray:
    """Merge `parts`, fill in zero normals so that they face the camera, and subdivide long edges.

    A straight edge projects to a curve in a panorama, so it must be drawn as short segments. Whether an
    edge is split depends only on that edge, so no crack opens between the triangles that share it.

    Args:
        parts: Meshes in world space.
        eye_height: The camera's y coordinate, in meters.
        max_edge_angle: The largest angle that an edge may subtend at the camera, in radians.

    Returns:
        One mesh, (N, 3, 10).
    """
    pending, finished = np.concatenate(list(parts), dtype="f4"), []
    lacks_normal = ~pending[:, 0, 3:6].any(1)
    a, b, c = pending[lacks_normal, :, :3].transpose(1, 0, 2)
    normals = normalize_vectors(np.cross(b - a, c - a))
    pending[lacks_normal, :, 3:6] = (
        normals * np.sign(np.sum(normals * (eye_height * Y_AXIS - a), 1, keepdims=True))
    )[:, None]
    while len(pending):
        edge_starts = pending[..., :3] - (eye_height * Y_AXIS).astype("f4")
        edge_ends = np.roll(edge_starts, -1, 1)
        edge_angles = (
            2
            * np.linalg.norm(edge_ends - edge_starts, axis=2)
            / np.linalg.norm(edge_ends + edge_starts, axis=2)
        )
        needs_split = edge_angles.max(1) > max_edge_angle
        finished.append(pending[~needs_split])
        vertex_order = (edge_angles[needs_split].argmax(1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(pending[needs_split], vertex_order[..., None], 1).transpose(1, 0, 2)
        pending = np.concatenate([np.stack([a, (a + b) / 2, c], 1), np.stack([(a + b) / 2, b, c], 1)])
    return np.concatenate(finished)
