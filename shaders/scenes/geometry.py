"""Mesh format, material ids and vector helpers shared by all geometry generators.

A mesh is an array (triangles, 3, 10). Each vertex holds a position (3), a normal (3), a linear RGB albedo (3)
and a material id. y is up, and +z is the panorama's center column.

A mesh generator takes `(rng, triangle_budget)` and returns a mesh about one unit in size. With a smaller
`triangle_budget` it keeps its shape but has fewer, larger leaves or faces.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.floating]

# Material ids. They must match common.glsl.
MATERIAL_PAINT = 0.125
MATERIAL_LEAF = 0.25
MATERIAL_GLASS = 0.375
MATERIAL_TOWER_GLASS = 0.4  # glass of which only some panes are lit at night
MATERIAL_BARK = 0.5
MATERIAL_ROCK = 0.75
MATERIAL_LAMP = 0.875  # only in the layers; its color is its emission divided by MAX_EMISSION

X_AXIS = np.array([1.0, 0.0, 0.0])
Y_AXIS = np.array([0.0, 1.0, 0.0])
Z_AXIS = np.array([0.0, 0.0, 1.0])


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale vectors to length 1 along the last axis. Zero vectors stay zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def azimuth_to_direction(azimuth: ArrayLike) -> FloatArray:
    """Convert azimuths (...) in radians, from +z toward +x, to horizontal unit vectors (..., 3)."""
    return np.stack([np.sin(azimuth), np.zeros_like(azimuth), np.cos(azimuth)], -1)


def angles_to_direction(azimuth: float, elevation: float) -> tuple[float, ...]:
    """Convert `azimuth` and `elevation`, in degrees, to a unit vector."""
    azimuth_radians, elevation_radians = np.radians([azimuth, elevation])
    return tuple(
        azimuth_to_direction(azimuth_radians) * np.cos(elevation_radians) + Y_AXIS * np.sin(elevation_radians)
    )


def create_mesh(positions: FloatArray, normals: ArrayLike, colors: ArrayLike, material: float) -> FloatArray:
    """Pack triangle `positions` (N, 3, 3) and attributes that broadcast to them into a mesh (N, 3, 10)."""
    attributes = np.broadcast_arrays(positions, normals, colors)
    return np.concatenate([*attributes, np.full((len(positions), 3, 1), material)], -1)


def triangulate_grid(grid: FloatArray) -> FloatArray:
    """Split each cell of a point grid (H, W, 3) into two triangles, and return them as (N, 3, 3)."""
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return np.stack([a, b, c, b, d, c], 2).reshape(-1, 3, 3)


def create_tube(path: FloatArray, radii: FloatArray, color: ArrayLike, side_count: int) -> FloatArray:
    """Return an open tube with the bark material around `path` (N, 3), with `radii` (N,)."""
    tangents = normalize_vectors(np.gradient(path, axis=0))
    binormals = normalize_vectors(np.cross(tangents, np.cross(tangents[0], [0.3, 0.1, 0.9])))
    angles = np.linspace(0, 2 * np.pi, side_count + 1)[:, None]
    normals = np.cos(angles) * binormals[:, None] + np.sin(angles) * np.cross(tangents, binormals)[:, None]
    return create_mesh(
        triangulate_grid(path[:, None] + radii[:, None, None] * normals),
        triangulate_grid(normals),
        color,
        MATERIAL_BARK,
    )
