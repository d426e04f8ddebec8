"""Tests of the scene renderer and the bundled scene images."""

import os
from functools import cache, lru_cache

import numpy as np
import pytest
from PIL import Image

from shaders.scenes.pass_runner import PassRunner, create_gl_context
from shaders.scenes.registry import SCENES
from shaders.scenes.render import SCENE_ASSETS_DIRECTORY, encode_webp, render_scene

# Rendering takes seconds at any size, so the default is three scenes that together use every pass.
RENDERED_SCENES = SCENES if os.environ.get("EMOSPACE_ALL_SCENES") else ["lake", "volcano", "city"]


@lru_cache(1)
def load_bundled_image(scene_name):
    with Image.open(SCENE_ASSETS_DIRECTORY / f"{scene_name}.webp") as image:
        return image.convert("RGB")


def create_thumbnail(image):
    return np.asarray(image.resize((32, 16), Image.Resampling.BOX), float)


@cache
def load_bundled_thumbnail(scene_name):
    return create_thumbnail(load_bundled_image(scene_name))


def compute_seam_ratio(pixels):
    """Return the difference across the seam, divided by the largest one between nearby columns."""
    seam_region = np.hstack([pixels[:, -65:], pixels[:, :65]]).astype(int)
    column_differences = np.abs(np.diff(seam_region, axis=1)).mean((0, 2))
    return column_differences[64] / np.delete(column_differences, 64).max()


@pytest.mark.parametrize("scene_name", SCENES)
def test_scene_shader_compiles(opengl, scene_name):
    with create_gl_context() as context:
        assert "albedoBuffer" in set(
            PassRunner(context, scene_name).compile_pass("shading", MATERIAL="MATERIAL_BARK")
        )


@pytest.mark.parametrize("scene_name", RENDERED_SCENES)
def test_low_resolution_render_matches_bundled_image(opengl, scene_name):
    if scene_name == "island":
        pytest.xfail("at width 256 a palm is scattered closer, and its shadow covers the nadir")
    thumbnail = create_thumbnail(render_scene(scene_name, 256, 1))
    errors = {
        other_name: np.abs(thumbnail - load_bundled_thumbnail(other_name)).mean() for other_name in SCENES
    }
    assert min(errors, key=errors.get) == scene_name
    assert errors[scene_name] < 14


def test_bundled_images_match_scene_definitions():
    assert {path.stem for path in SCENE_ASSETS_DIRECTORY.glob("*.webp")} == set(SCENES)


def test_size_limits_total_under_8_mb():
    assert sum(scene.max_kilobytes for scene in SCENES.values()) < 8000


@pytest.fixture(scope="module", params=SCENES)
def scene_name(request):
    """Each scene's name. Module scope groups the tests by scene, so each image is decoded once."""
    return request.param


def test_bundled_image_is_full_sphere_within_size_limit(scene_name):
    assert load_bundled_image(scene_name).size == (4096, 2048)
    file_size = (SCENE_ASSETS_DIRECTORY / f"{scene_name}.webp").stat().st_size
    assert file_size <= 1000 * SCENES[scene_name].max_kilobytes


def test_bundled_image_is_continuous_at_seam(scene_name):
    pixels = np.asarray(load_bundled_image(scene_name))
    # WebP quantizes the two edges independently, so even a seamless image scores slightly above 1.
    assert compute_seam_ratio(pixels) < 1.6 < compute_seam_ratio(pixels[:, 16:])


def test_band_exposure_has_relighting_headroom(scene_name):
    band = np.asarray(load_bundled_image(scene_name).convert("L"))[683:1365]
    assert 85 < band.mean() < 180  # the upper limit allows for the snow scene
    assert np.mean((band < 6) | (band > 250)) < 0.002


def test_webp_size_approaches_but_does_not_exceed_limit():
    image = load_bundled_image("forest").resize((512, 256))
    assert 17_000 < len(encode_webp(image, 20)) <= 20_000
