"""Mesh generators for rocks, about one unit in size."""

from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import ConvexHull

from .geometry import MATERIAL_ROCK, Y_AXIS, FloatArray, azimuth_to_direction, create_mesh, normalize_vectors


@cache
def create_fibonacci_sphere(face_count: int) -> tuple[FloatArray, NDArray[np.int32]]:
    """Return the vertices (V, 3) and face indices (F, 3) of a unit sphere with about `face_count` faces."""
    indices = np.arange(face_count // 2 + 2) + 0.5
    y = (1 - 2 * indices / len(indices))[:, None]
    vertices = azimuth_to_direction(2.399963 * indices) * np.sqrt(1 - y**2) + y * Y_AXIS
    return vertices, ConvexHull(vertices).simplices


def create_rock_mesh(
    vertices: FloatArray, sphere_vertices: FloatArray, faces: NDArray[np.int32]
) -> FloatArray:
    """Return the smooth-shaded mesh of a sphere whose `sphere_vertices` (V, 3) were moved to `vertices`."""
    a, b, c = vertices[faces].transpose(1, 0, 2)
    face_normals = np.cross(b - a, c - a) * np.sign(np.linalg.det(sphere_vertices[faces]))[:, None]
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, face_normals[:, None])
    return create_mesh(vertices[faces], normalize_vectors(normals)[faces], 0.5, MATERIAL_ROCK)


def generate_boulder(
    rng: Generator, triangle_budget: int, sharpness: float = 40, semi_axes: ArrayLike = (0.6, 0.4, 0.48)
) -> FloatArray:
    """Generate an ellipsoid clipped by random planes. A lower `sharpness` rounds the edges more."""
    sphere_vertices, faces = create_fibonacci_sphere(int(np.clip(triangle_budget, 12, 8000)))
    cut_planes = normalize_vectors(rng.normal(0, 1, (26, 3))) / rng.uniform(0.62, 1, (26, 1))
    radius = (np.sum(np.maximum(sphere_vertices @ cut_planes.T, 0) ** sharpness, 1, keepdims=True) + 0.2) ** (
        -1 / sharpness
    )
    wave_vectors = rng.normal(0, 1, (3, 30)) * np.geomspace(2, 18, 30)
    displacement = np.abs(np.sin(sphere_vertices @ wave_vectors + rng.uniform(0, 7, 30))) @ np.geomspace(
        0.03, 0.007, 30
    )
    return create_rock_mesh(
        sphere_vertices * radius * np.asarray(semi_axes) * (0.7 + displacement[:, None]) + 0.08 * Y_AXIS,
        sphere_vertices,
        faces,
    )


def generate_sea_stack(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a leaning rock pillar with vertical grooves and horizontal strata."""
    sphere_vertices, faces = create_fibonacci_sphere(int(np.clip(4 * triangle_budget, 200, 30000)))
    vertices = sphere_vertices / np.sum(np.abs(sphere_vertices) ** 3.5, 1, keepdims=True) ** (1 / 3.5)
    displacement = np.zeros(len(sphere_vertices))
    for frequency in np.geomspace(1.2, 22, 40):
        wave_vector = rng.normal(0, frequency, 3) * ([1, 0.4, 1] if rng.random() < 0.7 else [0.1, 1.5, 0.1])
        displacement += (
            0.15 / frequency**0.85 * (np.abs(np.sin(vertices @ wave_vector + rng.uniform(0, 7))) - 0.64)
        )
    vertices *= np.exp(displacement[:, None] * [1.3, 0.7, 1.3]) * [rng.uniform(0.26, 0.42), 0.62, 0.25]
    vertices += vertices[:, 1:2] * (rng.normal(0, 0.1, 3) - vertices * [0.65, 0, 0.65]) + 0.4 * Y_AXIS
    return create_rock_mesh(vertices, sphere_vertices, faces)


def generate_butte(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a butte by widening a sea stack."""
    mesh = generate_sea_stack(rng, triangle_budget)
    mesh[..., :6] *= [2.3, 1, 2.6, 0.6, 1, 0.6]
    return mesh


def generate_pebble(rng: Generator, triangle_budget: int) -> FloatArray:
    """Generate a rounded stone of at most 200 triangles."""
    return generate_boulder(rng, min(triangle_budget, 200), 7, (0.6, 0.32, 0.45))
