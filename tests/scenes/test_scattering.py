"""Tests of instance scattering and the mesh generators."""

import numpy as np
import pytest

from shaders.scenes.plants import generate_fern
from shaders.scenes.registry import SCENES
from shaders.scenes.scattering import ScatterLayer, Terrain, duplicate_seam_instances, scatter_instances
from shaders.scenes.trees import generate_fallen_log, generate_spruce

MESH_GENERATORS = {
    layer.generator.__name__: layer.generator for scene in SCENES.values() for layer in scene.scatter_layers
}


def create_flat_terrain(densities, horizon_slope=-9.0):
    return Terrain(np.full((64, 64), 3.0), np.full((64, 64), horizon_slope), densities, eye_height=5)


def test_instances_follow_density_channel_and_terrain_height():
    densities = np.zeros((64, 64, 4))
    densities[:, 33:-1, 2] = 1
    instances = scatter_instances(
        ScatterLayer(generate_fern, (1, 2), 2, 1, (5, 30)),
        create_flat_terrain(densities),
        np.random.default_rng(0),
    )
    assert len(instances) > 1000
    assert (instances[:, 0] > 0).all()
    assert np.allclose(instances[:, 1], 3)


def test_instances_below_horizon_are_culled():
    terrain = create_flat_terrain(np.ones((64, 64, 4)), horizon_slope=1.0)
    assert not len(
        scatter_instances(
            ScatterLayer(generate_fern, (1, 2), 0, 1, (5, 30)), terrain, np.random.default_rng(0)
        )
    )


def test_floating_instances_are_at_water_level():
    layer = ScatterLayer(generate_fallen_log, fixed_instances=[(0, 9, 1)], is_floating=True)
    assert (
        scatter_instances(layer, create_flat_terrain(np.zeros((64, 64, 4))), np.random.default_rng(0))[0, 1]
        == 0
    )


def test_only_seam_instances_are_duplicated():
    layer = ScatterLayer(generate_spruce, (1, 2), fixed_instances=((0, 20, 5), (178, 20, 5)))
    instances = duplicate_seam_instances(
        scatter_instances(layer, create_flat_terrain(np.zeros((64, 64, 4))), np.random.default_rng(0))
    )
    assert np.allclose(np.degrees(instances[:, 8]), [0, 178, -182])


@pytest.mark.parametrize("generator_name", MESH_GENERATORS)
def test_generated_mesh_has_unit_scale_at_low_and_high_budgets(generator_name):
    for triangle_budget in (8, 8192):
        mesh = MESH_GENERATORS[generator_name](np.random.default_rng(0), triangle_budget)
        assert np.isfinite(mesh).all()
        assert 0.3 < np.abs(mesh[..., :3]).max() < 2
