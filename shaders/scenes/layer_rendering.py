"""Renders a scene's layers as linear floating-point images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import moderngl
import numpy as np
from numpy.random import Generator

from emospace_server.pipelines.atmosphere.layers import (
    DIRECT_LIGHT_ELEVATIONS,
    MAX_EMISSION,
    MAX_SHADOW_ELEVATION,
    SUN_DRIFT,
    SceneProperties,
)

from .gbuffer import SceneGeometry, bake_terrain, render_gbuffer, render_sun_shadow_map
from .geometry import FloatArray, angles_to_direction
from .lamps import Lamp
from .pass_runner import PassRunner, TextureSize, create_gl_context, read_shader_file, read_texture
from .registry import SCENES
from .render import upload_worley_noise
from .scattering import Terrain
from .scene import LayerSettings, SceneDefinition

# Degrees. Shadows move fastest at a low sun.
SWEEP_ELEVATIONS = sorted({0, 2, 6.5, 9.5, 13, 17, 28, 35, 44, *DIRECT_LIGHT_ELEVATIONS})
SUN_LIFT_LIMIT = 22  # degrees; `LayerSettings.sun_lift` falls to 0 at this elevation
MATERIAL_TARGETS = dict.fromkeys(("materialAlbedo", "materialNormal", "materialEmission"), (4, "f2"))
SURFACE_TARGETS = {  # the channel count and type of each output in passes/layers/targets.glsl
    "surfaceColor": (4, "f2"),
    "surfaceNormal": (4, "f2"),
    "surfaceEmission": (4, "f2"),
    "surfaceMasks": (4, "f1"),
    "surfaceGeometry": (2, "f4"),
}


@dataclass(frozen=True)
class SurfaceImages:
    """Equirectangular images (H, W, C) of the land. Each is premultiplied by `coverage`."""

    coverage: FloatArray
    color: FloatArray  # albedo (3) and ambient light
    emission: FloatArray
    masks: FloatArray  # snow retention, puddle, water and reflectance
    log_distance: FloatArray
    reflection_offset: FloatArray  # degrees


@dataclass(frozen=True)
class SunlightImages:
    """Equirectangular images (H, W, C) of the sun's light. Each is premultiplied by `coverage`."""

    coverage: FloatArray  # from fewer samples than the surface's
    direct: FloatArray  # at each of DIRECT_LIGHT_ELEVATIONS
    shadow_elevation: FloatArray  # degrees


@dataclass(frozen=True)
class RenderedLayers:
    """A scene's layers in linear units, before quantization."""

    properties: SceneProperties
    surface: SurfaceImages
    sunlight: SunlightImages


@dataclass(frozen=True)
class SunPath:
    """The path of the sun that lights the land, which is `lift` degrees above the visible sun at sunrise."""

    properties: SceneProperties
    lift: float

    def compute_direction(self, elevation: float) -> tuple[float, ...]:
        """Return the unit vector toward the light when the visible sun is at `elevation` degrees."""
        lifted_elevation = elevation + self.lift * max(1 - elevation / SUN_LIFT_LIMIT, 0)
        return angles_to_direction(self.properties.compute_sun_azimuth(elevation), lifted_elevation)

    def remove_lift(self, elevations: FloatArray) -> FloatArray:
        """Return the visible sun's elevations at which the light is at `elevations`."""
        return np.interp(elevations, [self.lift, SUN_LIFT_LIMIT, 90], [0, SUN_LIFT_LIMIT, 90]).astype("f4")


def bake_image(runner: PassRunner, pass_name: str, size: TextureSize, **defines: object) -> FloatArray:
    """Run passes/layers/`pass_name`.glsl, and return its output (height, width, 4)."""
    runner.run_pass(f"layers/{pass_name}", create_targets(runner, size, {"output": (4, "f4")}), **defines)
    texture = runner.uniforms.pop("output")
    image = read_texture(texture)
    texture.release()
    return image


def create_targets(
    runner: PassRunner, size: TextureSize, formats: dict[str, tuple[int, str]]
) -> moderngl.Framebuffer:
    """Return a framebuffer of zeroed textures, whose names map to a channel count and a type in `formats`."""
    framebuffer = runner.context.framebuffer(
        [runner.create_texture(name, size, *texture_format) for name, texture_format in formats.items()]
    )
    framebuffer.use()
    framebuffer.clear()
    return framebuffer


def read_properties(runner: PassRunner, settings: LayerSettings) -> SceneProperties:
    """Combine `settings` with the constants of the scene's GLSL."""
    visibility, exposure, water_roughness, _ = bake_image(runner, "constants", (1, 1))[0, 0].tolist()
    return SceneProperties(
        sunrise_azimuth=settings.sunrise_azimuth,
        sun_drift_sign=-1 if settings.sunrise_azimuth < 0 else 1,
        fog_distance=settings.fog_distance,
        visibility=visibility,
        exposure=round(exposure, 3),
        water_roughness=round(water_roughness, 3),
        daytime_emission=settings.daytime_emission,
    )


def add_fixtures(scene: SceneDefinition, lamps: list[Lamp]) -> SceneDefinition:
    """Return `scene` with the meshes of `lamps` among its structures."""

    def build_structures(rng: Generator, terrain: Terrain) -> Iterator[FloatArray]:
        yield from scene.structure_builder(rng, terrain) if scene.structure_builder else ()
        yield from (mesh for lamp in lamps for mesh in lamp.meshes)

    return replace(scene, structure_builder=build_structures) if lamps else scene


def shade_surfaces(runner: PassRunner, materials: list[str], lamps: list[Lamp], size: TextureSize) -> None:
    """Fill SURFACE_TARGETS, of the G-buffer's `size`, with the land and then the water."""
    lights = [lamp for lamp in lamps if lamp.intensity]
    table = np.zeros((len(lights) + 1, 2, 4))  # a texture cannot be empty
    for row, lamp in zip(table, lights, strict=False):
        row[0, :3], row[0, 3], row[1, :3] = (
            lamp.position,
            lamp.radius,
            np.multiply(lamp.color, lamp.intensity),
        )
    runner.upload_texture("lampTable", table)
    runner.uniforms["lampCount"] = len(lights)
    framebuffer = create_targets(runner, size, MATERIAL_TARGETS)
    for material in [*materials, "MATERIAL_LAMP"] if lamps else materials:
        runner.run_pass("layers/material", framebuffer, MATERIAL=material)
    framebuffer = create_targets(runner, size, SURFACE_TARGETS)
    runner.run_pass("layers/surface", framebuffer, MAX_EMISSION=MAX_EMISSION)
    for name in MATERIAL_TARGETS:
        runner.uniforms.pop(name).release()
    for copy_name, name in ("bedColor", "surfaceColor"), ("bedNormal", "surfaceNormal"):
        runner.create_texture(copy_name, size, 4, "f2").write(runner.uniforms[name].read())
    runner.run_pass("layers/water", framebuffer)


def resolve_surfaces(runner: PassRunner, size: TextureSize) -> SurfaceImages:
    """Average the samples of SURFACE_TARGETS into images of `size`."""

    def resolve_target(name: str) -> FloatArray:
        runner.uniforms["source"] = runner.uniforms[name]
        return bake_image(runner, "resolve", size)

    emission, geometry = resolve_target("surfaceEmission"), resolve_target("surfaceGeometry")
    return SurfaceImages(
        coverage=emission[..., 3:],
        color=resolve_target("surfaceColor"),
        emission=emission[..., :3],
        masks=resolve_target("surfaceMasks"),
        log_distance=geometry[..., :1],
        reflection_offset=geometry[..., 1:2],
    )


def sweep_sun(
    runner: PassRunner, geometry: SceneGeometry, path: SunPath, max_height: float, size: TextureSize
) -> SunlightImages:
    """Return the sunlight in images of `size`, for terrain that is at most `max_height` meters high.

    A pixel's shadow elevation is where the sun first reaches it. Later shadows stay in the direct light.
    """
    width, height = size
    shadow_elevation, unlit_weight = np.zeros((height, width), "f4"), np.ones((height, width), "f4")
    direct_lights = []
    for elevation, next_elevation in pairwise([*SWEEP_ELEVATIONS, MAX_SHADOW_ELEVATION]):
        is_key = elevation in DIRECT_LIGHT_ELEVATIONS
        runner.uniforms["sunDirection"] = path.compute_direction(elevation)
        runner.uniforms["nextSunDirection"] = path.compute_direction(next_elevation)
        render_sun_shadow_map(runner, geometry, 2 * width if is_key else width, width / (2 if is_key else 6))
        sample_count, shadow, duration, _ = bake_image(runner, "sunlight", size, MEASURES_LIGHT=0).transpose(
            2, 0, 1
        )
        # A pixel counts as reached once half of its samples are lit.
        unlit_weight = np.minimum(unlit_weight, 2 * shadow / np.maximum(sample_count, 1) - 1).clip(0)
        shadow_elevation += unlit_weight * duration / np.maximum(shadow, 1) * (next_elevation - elevation)
        if is_key:
            light = bake_image(runner, "sunlight", size, MEASURES_LIGHT=1)
            direct_lights.append((light[..., 2] + unlit_weight * (light[..., 1] - light[..., 2])) / 4)
    horizon = bake_image(runner, "horizon", size, MAX_HEIGHT=max_height)
    shadow_elevation = np.maximum(shadow_elevation, path.remove_lift(horizon[..., 1]))
    has_horizon = horizon[..., :1]
    coverage = has_horizon * sample_count[..., None] / 4
    return SunlightImages(
        coverage, has_horizon * np.dstack(direct_lights), coverage * shadow_elevation[..., None]
    )


def composite_plume(runner: PassRunner, path: SunPath, layers: RenderedLayers) -> RenderedLayers:
    """Return `layers` with the scene's smoke blended over them, as land with partial coverage."""
    height, width, _ = layers.surface.coverage.shape
    upload_worley_noise(runner, width)
    runner.uniforms["keySunDirections"] = list(map(path.compute_direction, DIRECT_LIGHT_ELEVATIONS))
    formats = dict.fromkeys(("plumeColor", "plumeDirect", "plumeEmission"), (4, "f4"))
    runner.run_pass("layers/plume", create_targets(runner, (width, height), formats))
    color, direct, emission = (read_texture(runner.uniforms[name]) for name in formats)
    plume = {
        "coverage": emission[..., 3:],
        "color": color,
        "emission": emission[..., :3],
        "log_distance": direct[..., 3:],
        "direct": direct[..., :3],
    }
    surface, sunlight = (
        {name: image * (1 - plume["coverage"]) + plume.get(name, 0) for name, image in vars(images).items()}
        for images in (layers.surface, layers.sunlight)
    )
    return RenderedLayers(layers.properties, SurfaceImages(**surface), SunlightImages(**sunlight))


def render_layers(scene_name: str, width: int, supersampling: float) -> RenderedLayers:
    """Render the layers of a scene. The arguments are those of `render_scene`."""
    scene, size = SCENES[scene_name], (width, width // 2)
    settings = scene.layer_settings
    with create_gl_context() as context:
        runner = PassRunner(context, scene_name)
        path = SunPath(read_properties(runner, settings), settings.sun_lift)
        runner.uniforms |= {
            "sunDirection": path.compute_direction(45),
            "sunPath": (settings.sunrise_azimuth, path.properties.sun_drift_sign * SUN_DRIFT),
            "skylineGap": (settings.sunrise_azimuth, settings.skyline_gap_depth),
            "puddleScale": settings.puddle_scale,
        }
        runner.upload_texture("weather", np.full((1, 1), -9.0))  # no clouds
        terrain = bake_terrain(runner, scene, width)
        runner.uniforms["centerHeight"] = terrain.eye_height - scene.camera_height
        lamps = list(settings.lamp_builder(terrain)) if settings.lamp_builder else []
        geometry = SceneGeometry(runner, add_fixtures(scene, lamps), terrain, width)
        shade_surfaces(
            runner, geometry.materials, lamps, render_gbuffer(runner, geometry, width, supersampling)
        )
        surface = resolve_surfaces(runner, size)
        runner.upload_texture("landCoverage", surface.coverage)
        sunlight = sweep_sun(runner, geometry, path, float(terrain.heights.max()), size)
        layers = RenderedLayers(path.properties, surface, sunlight)
        has_smoke = "#define HAS_SMOKE" in read_shader_file(f"definitions/{scene_name}.glsl")
        return composite_plume(runner, path, layers) if has_smoke else layers
