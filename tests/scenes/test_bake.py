"""Tests of a tiny bake of the layers."""

from dataclasses import replace

import numpy as np

from emospace_server.pipelines.atmosphere.layers import Layer
from emospace_server.pipelines.atmosphere.scene_layers import SceneLandscape, load_scene_landscape
from emospace_server.pipelines.atmosphere.view import View
from shaders.scenes import layer_rendering
from shaders.scenes.bake import bake_scene_assets
from shaders.scenes.geometry import MATERIAL_PAINT
from shaders.scenes.primitives import create_boxes
from shaders.scenes.registry import SCENES
from shaders.scenes.scene import LayerSettings

THUMBNAIL = View(32, 0, 0, 32, 16)


def test_tiny_bake_matches_bundled_layers(opengl, tmp_path, monkeypatch):
    scene_name = "volcano"  # it has emission and smoke
    # Plants and loose rocks take most of the time, at any width.
    monkeypatch.setitem(SCENES, scene_name, replace(SCENES[scene_name], scatter_layers=[]))
    bake_scene_assets(tmp_path, [scene_name], 256, 1)
    baked = SceneLandscape(tmp_path / f"{scene_name}.zip").get_layers(THUMBNAIL)
    bundled = load_scene_landscape(scene_name).get_layers(THUMBNAIL)
    assert baked.properties == bundled.properties
    is_land = bundled.planes[Layer.SKY] < 128
    errors = np.abs(baked.planes.astype(int) - bundled.planes)[:, is_land].mean(1)
    assert errors.max() < 30
    assert np.median(np.abs(np.log(baked.distance / bundled.distance))[is_land]) < 0.1


def test_shadow_elevation_behind_wall_matches_geometry(opengl, monkeypatch):
    wall_height, wall_z = 5.0, 14.0

    def build_wall(rng, terrain):
        yield create_boxes((0, 2, wall_z + 0.1), (120, wall_height, 0.2), 0.3, MATERIAL_PAINT)

    # The city's promenade is level, at a height of 2 m.
    scene = replace(
        SCENES["city"],
        layer_settings=LayerSettings(sunrise_azimuth=0, fog_distance=100, sun_lift=0.1),
        structure_builder=build_wall,
        scatter_layers=[],
    )
    monkeypatch.setitem(SCENES, "city", scene)
    layers = layer_rendering.render_layers("city", 512, 1)

    view = View(512, 0, 0, 512, 256)
    rows = (view.elevations < -7) & (view.elevations > -75)
    z = -scene.camera_height / np.tan(np.radians(-view.elevations[rows]))  # behind the camera
    expected = np.zeros_like(z)
    for _ in range(10):
        sun_azimuths = np.radians([layers.properties.compute_sun_azimuth(value) for value in expected])
        expected = np.degrees(np.arctan(wall_height * np.cos(sun_azimuths) / (wall_z - z)))
    shadow_elevation = layers.sunlight.shadow_elevation[rows][:, [0, 1, -2, -1], 0].mean(1)
    assert np.abs(shadow_elevation - expected).max() < 1.5
    assert len(np.unique(shadow_elevation.round())) >= 6  # more than the sweep has suns in this range
