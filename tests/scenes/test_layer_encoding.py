"""Tests that layers survive `write_scene_archive` and `SceneLandscape`."""

import numpy as np
import pytest

from emospace_server.pipelines.atmosphere.layers import (
    MAX_DIRECT_LIGHT,
    MAX_EMISSION,
    MAX_REFLECTION_OFFSET,
    MAX_SHADOW_ELEVATION,
    Layer,
    SceneProperties,
)
from emospace_server.pipelines.atmosphere.scene_archive import append_overlap, blend_overlap
from emospace_server.pipelines.atmosphere.scene_layers import SceneLandscape
from emospace_server.pipelines.atmosphere.view import View
from shaders.scenes.layer_encoding import extend_reflection_offset, write_scene_archive
from shaders.scenes.layer_rendering import RenderedLayers, SunlightImages, SurfaceImages

WIDTH, HEIGHT = 512, 256
SPHERE = View(WIDTH, 0, 0, WIDTH, HEIGHT)
PROPERTIES = SceneProperties(-40, -1, 300, 9000, 1.1, 0.2, 1)
AZIMUTHS, ELEVATIONS = np.meshgrid(np.radians(SPHERE.azimuths), SPHERE.elevations)
COVERAGE = np.clip(15 + 25 * np.sin(AZIMUTHS) - ELEVATIONS, 0, 1)[..., None].astype("f4")
IS_LAND = COVERAGE[..., 0] > 0.05
# A smooth field from 0.2 to 0.8 for each layer.
FIELDS = np.dstack([0.5 + 0.3 * np.sin(2 * AZIMUTHS + ELEVATIONS / 30 + layer) for layer in Layer])
LOG_DISTANCE = 4 + ELEVATIONS / 30 + np.cos(AZIMUTHS)


def premultiply(values):
    return (np.atleast_3d(values) * COVERAGE).astype("f4")


@pytest.fixture(scope="module")
def rendered_layers():
    """Layers whose planes are FIELDS by the encodings that `Layer` documents."""
    signed_offset = (255 * FIELDS[..., Layer.REFLECTION_OFFSET] - 128) / 127
    surface = SurfaceImages(
        coverage=COVERAGE,
        color=premultiply(FIELDS[..., : Layer.DIRECT_LOW] ** 2),
        emission=premultiply(MAX_EMISSION * FIELDS[..., Layer.EMISSION_RED :] ** 3),
        masks=premultiply(FIELDS[..., Layer.SNOW_RETENTION : Layer.REFLECTION_OFFSET]),
        log_distance=premultiply(LOG_DISTANCE),
        reflection_offset=premultiply(MAX_REFLECTION_OFFSET * signed_offset * np.abs(signed_offset)),
    )
    sunlight = SunlightImages(
        coverage=COVERAGE,
        direct=premultiply(MAX_DIRECT_LIGHT * FIELDS[..., Layer.DIRECT_LOW : Layer.SHADOW_ELEVATION] ** 2),
        shadow_elevation=premultiply(MAX_SHADOW_ELEVATION * FIELDS[..., Layer.SHADOW_ELEVATION] ** 2),
    )
    return RenderedLayers(PROPERTIES, surface, sunlight)


@pytest.fixture(scope="module")
def landscape(rendered_layers, tmp_path_factory):
    write_scene_archive(path := tmp_path_factory.mktemp("layers") / "scene.zip", rendered_layers)
    return SceneLandscape(path)


@pytest.mark.parametrize(
    "layer", [layer for layer in Layer if layer != Layer.SKY], ids=lambda layer: layer.name
)
def test_plane_round_trips(landscape, layer):
    errors = np.abs(landscape.get_layers(SPHERE).planes[layer] - 255 * FIELDS[..., layer])
    assert errors[IS_LAND].mean() < 3


def test_properties_round_trip(landscape):
    assert landscape.get_layers(SPHERE).properties == PROPERTIES


def test_open_sky_and_solid_land_are_exact(landscape):
    sky = landscape.get_layers(SPHERE).planes[Layer.SKY]
    assert (sky[ELEVATIONS > 45] == 255).all()
    assert (sky[ELEVATIONS < -12] == 0).all()
    assert np.abs(sky / 255 - (1 - COVERAGE[..., 0])).mean() < 0.003


@pytest.mark.parametrize("sphere_width", [384, 512])
def test_distance_has_no_halo_at_silhouettes(landscape, sphere_width):
    layers = landscape.get_layers(view := View(sphere_width, 0, 0, sphere_width, sphere_width // 2))
    expected = 4 + view.elevations[:, None] / 30 + np.cos(np.radians(view.azimuths))
    errors = np.abs(np.log(layers.distance) - expected)
    sky = layers.planes[Layer.SKY]
    assert errors[(sky > 0) & (sky < 240)].max() < 0.15  # the code of open sky would differ by over 5
    assert errors[sky == 0].mean() < 0.015


def test_silhouette_keeps_land_albedo(landscape):
    errors = np.abs(landscape.get_layers(SPHERE).planes[Layer.ALBEDO_GREEN] - 255 * FIELDS[..., 1])
    assert errors[IS_LAND & (COVERAGE[..., 0] < 1)].max() < 12


@pytest.mark.parametrize("seed", range(8))
def test_view_equals_crop_of_sphere(landscape, seed):
    rng = np.random.default_rng(seed)
    sphere_width = int(rng.choice([100, 384, 512, 700]))
    left, width = rng.integers(1, sphere_width, 2).tolist()
    top, bottom = np.sort(rng.choice(sphere_width // 2 + 1, 2, replace=False)).tolist()
    sphere = landscape.get_layers(View(sphere_width, 0, 0, sphere_width, sphere_width // 2))
    crop = landscape.get_layers(View(sphere_width, left, top, width, bottom - top))
    for array, sphere_array in (crop.planes, sphere.planes), (crop.distance, sphere.distance):
        assert array.flags.c_contiguous
        np.testing.assert_array_equal(array, np.roll(sphere_array, -left, -1)[..., top:bottom, :width])


def test_overlap_spreads_codec_error_across_seam():
    image = append_overlap(np.full((2, 1024), 100, "u1"))
    image[:, 512:] += 16  # the two ends are quantized differently
    blended = blend_overlap(image).astype(int)
    assert blended.shape == (2, 1024)
    assert np.abs(np.diff(np.roll(blended, 20, 1)[:, :40])).max() == 2


def test_reflection_offset_reaches_shore_but_not_inland():
    offset = np.zeros((32, 32), "f4")
    offset[:8], offset[8] = -10, -3  # row 8 is partly land
    extended = extend_reflection_offset(offset)
    np.testing.assert_allclose(extended[:10], -10, rtol=1e-5)
    assert not extended[16:].any()


def test_archive_is_reproducible(landscape, rendered_layers, tmp_path):
    write_scene_archive(tmp_path / "copy.zip", rendered_layers)
    assert (tmp_path / "copy.zip").read_bytes() == landscape.path.read_bytes()
