"""Tests of mesh transforms, tessellation and the structures of each scene."""

from collections import Counter

import numpy as np
import pytest

from shaders.scenes.primitives import create_boxes, merge_meshes, tessellate_meshes
from shaders.scenes.registry import SCENES
from shaders.scenes.scattering import Terrain

CAMERA_POSITION = np.array([0, 2, 0])


@pytest.fixture(scope="module")
def wall_mesh():
    return tessellate_meshes([create_boxes((0, 0, 6), (16, 4, 2), 0.5)], eye_height=2, max_edge_angle=0.1)


def test_tessellation_limits_edge_angle(wall_mesh):
    rays = wall_mesh[..., :3] - CAMERA_POSITION
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    assert np.arccos(np.sum(rays * np.roll(rays, 1, 1), 2).clip(max=1)).max() < 0.101


def test_tessellation_is_watertight_and_preserves_area(wall_mesh):
    vertices = wall_mesh[..., :3]
    edge_counts = Counter(
        frozenset((tuple(triangle[i]), tuple(triangle[i - 1])))
        for triangle in vertices.tolist()
        for i in range(3)
    )
    assert set(edge_counts.values()) == {2}
    a, b, c = vertices.transpose(1, 0, 2)
    assert np.isclose(np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2, 2 * (64 + 32 + 8))


def test_normals_face_camera(wall_mesh):
    assert (np.sum(wall_mesh[..., 3:6] * (CAMERA_POSITION - wall_mesh[..., :3]), 2) > 0).all()


def test_yaw_rotates_z_axis_toward_x_axis():
    mesh = merge_meshes([create_boxes((0, 0, 5), 1, 0.5)], position=(0, 1, 0), yaw=90)
    assert np.allclose(mesh[..., :3].min((0, 1)), [4.5, 1, -0.5], atol=1e-5)


@pytest.mark.parametrize(
    "scene_name", [scene_name for scene_name, scene in SCENES.items() if scene.structure_builder]
)
def test_structure_triangles_do_not_cover_poles(scene_name):
    flat_map = np.full((8, 8), 2.0)
    parts = SCENES[scene_name].structure_builder(
        np.random.default_rng(0), Terrain(flat_map, flat_map, flat_map, eye_height=3.8)
    )
    vertices = np.concatenate([part[..., :3] for part in parts])
    assert np.isfinite(vertices).all()
    x, z = vertices[..., 0], vertices[..., 2]
    edge_cross_products = x * np.roll(z, 1, 1) - z * np.roll(x, 1, 1)
    assert not ((edge_cross_products > 0).all(1) | (edge_cross_products < 0).all(1)).any()
