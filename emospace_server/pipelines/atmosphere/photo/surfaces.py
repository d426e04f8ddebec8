"""Converts a photo's pixels to the planes that the compositor lights."""

from dataclasses import dataclass

import cv2
import numpy as np

from emospace_server.atmosphere import Atmosphere
from emospace_server.panorama.tone_mapping import LUMINANCE_WEIGHTS
from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.layers import (
    DIRECT_LIGHT_ELEVATIONS,
    MAX_DIRECT_LIGHT,
    MAX_EMISSION,
    MAX_REFLECTION_OFFSET,
    MAX_SHADOW_ELEVATION,
    Layer,
    SceneProperties,
)
from emospace_server.pipelines.atmosphere.lighting import compute_lighting
from emospace_server.pipelines.atmosphere.photo.filters import (
    blur,
    get_size,
    inpaint,
    resize,
    smooth_within_edges,
    to_bytes,
)
from emospace_server.pipelines.atmosphere.photo.geometry import PhotoGeometry
from emospace_server.pipelines.atmosphere.photo.ground_noise import sample_ground_noise
from emospace_server.pipelines.atmosphere.photo.illumination import EPSILON, RADIANCE_LEVELS, Illumination
from emospace_server.pipelines.atmosphere.photo.lamps import compute_emission, estimate_lamps
from emospace_server.pipelines.atmosphere.photo.sampling import FieldSampler
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane

NEUTRAL = compute_lighting(Atmosphere())
MIDDLE_INCIDENCE, HIGH_INCIDENCE = 0.45, 0.75  # between those of level ground and of a wall
NEUTRAL_INCIDENCE = float(
    np.interp(NEUTRAL.light_elevation, DIRECT_LIGHT_ELEVATIONS[1:], (MIDDLE_INCIDENCE, HIGH_INCIDENCE))
)
ALBEDO_LAYERS = Layer.ALBEDO_RED, Layer.ALBEDO_GREEN, Layer.ALBEDO_BLUE
EMISSION_LAYERS = Layer.EMISSION_RED, Layer.EMISSION_GREEN, Layer.EMISSION_BLUE
EXPOSURE = 1.45  # of `SceneProperties`; it lets a snowdrift be brighter than level snow
INDOOR_OCCLUSION = 0.7  # the fraction of the sky's light that reaches a room, relative to the sun's


@dataclass(frozen=True, eq=False)
class SurfaceFields(Illumination):
    """The smooth terms of the planes.

    Attributes:
        shape: (H, W, 4): the log distance, the local mean of the log luminance, a low sun's incidence, and
            the shading of snow by the ground's banks and ruts.
        ground: The coverage of dry ground, at the resolution of the matte.
        cover: (H, W, 5): the ground's smoothness, the snow retention of anything else, how much relief
            changes that, the probability of a facade, and how much objects shelter the ground.
        lamps: From `estimate_lamps`.
        water: (H, W, 3): the water's coverage, its reflectance, and the offset of reflections in degrees.
        sun_obstruction: (H, W): the elevation below which the sun does not glitter on water.
    """

    shape: FloatArray
    ground: FloatArray
    cover: FloatArray
    lamps: FloatArray
    water: FloatArray
    sun_obstruction: FloatArray


def estimate_surface_fields(
    pixels: Plane,
    level: FloatArray,
    geometry: PhotoGeometry,
    light: Illumination,
    properties: SceneProperties,
    has_windows: bool,
) -> SurfaceFields:
    """Derive each surface's response to a low sun, snow and rain from its class and its color."""
    ground, water, elevations = geometry.ground, geometry.water, geometry.elevations
    colors = inpaint(_remove_light(pixels, light, np.asarray, 1)[0], geometry.land) + EPSILON
    luminance = np.log(colors @ LUMINANCE_WEIGHTS)
    mean_luminance = smooth_within_edges(luminance, blur(luminance, 1.5)[..., None], 4, 1)
    # The visible side of an upright object faces the viewer, so a sun behind the viewer lights it.
    facing = 0.5 - 0.5 * np.cos(np.radians(geometry.azimuths - properties.sunrise_azimuth))
    low_incidence = mix(0.05 + 0.5 * facing, 0.2, blur(ground + water, 1))

    ground_luminance = inpaint(luminance, ground)
    undulation = 0.2 * np.tanh(1.5 * (blur(ground_luminance, 0.8) - blur(ground_luminance, 16)))

    fresnel = 0.1 + 0.75 * (1 + np.sin(np.radians(np.minimum(elevations, 0)))) ** 2.5
    return SurfaceFields(
        light.gain,
        light.veil,
        light.target,
        light.weights,
        shape=np.dstack([geometry.log_distance, mean_luminance, low_incidence, undulation]),
        ground=level * resize(1 - water, get_size(level)) * (not properties.is_interior),
        cover=_estimate_cover(colors, geometry) * (not properties.is_interior),
        lamps=estimate_lamps(pixels, luminance, geometry, properties.is_interior, has_windows),
        water=np.dstack([water, water * fresnel, -2 * geometry.foot_depression * (elevations < 0)]),
        sun_obstruction=water * _find_skyline_elevation(geometry, properties.sunrise_azimuth),
    )


def _estimate_cover(colors: FloatArray, geometry: PhotoGeometry) -> FloatArray:
    """Return `SurfaceFields.cover` for the linear `colors` of the land."""
    smoothness = 1 - _rate_grass(blur(inpaint(colors, geometry.ground), 8))
    # The network misses a strip of grass behind a fence, and has no class for a tiled roof.
    is_lawn = _rate_grass(colors) * smoothstep(0.8, 0, geometry.elevations) * (1 - geometry.foliage**4)
    is_lawn *= smoothstep(-5, -3, geometry.elevations)
    depth_below_sky = np.cumsum(geometry.land, 0) * (np.ptp(geometry.elevations) / len(colors))
    is_roof = smoothstep(1.8, 2.4, colors[..., 0] / colors[..., 1]) * smoothstep(5, 3.5, depth_below_sky)
    is_roof = smoothstep(0.1, 0.5, is_roof * geometry.structure) * smoothstep(1, 3, geometry.elevations)
    # Snow lies on the parts of a tree or a slope that face the sky, which are the brighter ones.
    natural = 1 - geometry.structure
    retention = mix(natural * mix(0.62, 0.4, geometry.foliage), 0.95, np.maximum(is_lawn, is_roof))
    facade = geometry.structure * smoothstep(2, 5, geometry.elevations)  # a shop window has no ledges
    dryness = 1 - geometry.water
    terms = smoothness, retention * dryness, 0.5 * natural * dryness, facade
    return np.dstack([*terms, _estimate_shelter(geometry)])


def _estimate_shelter(geometry: PhotoGeometry) -> FloatArray:
    """Return 1 at the foot of a tall object, and less on the ground before it, which gets more sky."""
    degrees_per_row = np.ptp(geometry.elevations) / len(geometry.land)
    is_object = geometry.land * (geometry.foliage + geometry.structure) * (geometry.elevations > 0)
    height = blur(is_object.sum(0, keepdims=True) * degrees_per_row, 12)
    offset = blur(np.cumsum(geometry.ground, 0) * degrees_per_row, 2)
    return np.asarray(smoothstep(2, 14, height) / (1 + (offset / (0.6 + 0.11 * height)) ** 1.5), np.float32)


def _find_ledges(relief: FloatArray, radius: float) -> FloatArray:
    """Return 1 along horizontal edges that are bright above and dark below, such as cornices and sills."""
    size = 2 * round(radius) + 1
    down, across = (
        cv2.blur(cv2.Sobel(relief, -1, dx, 1 - dx, scale=radius / 8), (size - 2, 1)) for dx in (0, 1)
    )
    return smoothstep(0.18, 0.6, -down - 1.5 * np.abs(across))


def _rate_grass(colors: FloatArray) -> FloatArray:
    """Return 1 for linear `colors` from yellow to green. Soil is redder, and pavement is grayer."""
    red, green, blue = cv2.split(colors + EPSILON)
    return smoothstep(0.68, 0.8, green / red) * smoothstep(0.7, 0.5, blue / green)


def _find_skyline_elevation(geometry: PhotoGeometry, azimuth: float) -> FloatArray:
    is_land = geometry.land[:, np.abs(geometry.azimuths - azimuth).argmin()] > 0.5
    return np.asarray(geometry.elevations[is_land].max(initial=0))


def compute_surface_planes(
    pixels: Plane,
    fields: SurfaceFields,
    sample: FieldSampler,
    angles: tuple[FloatArray, FloatArray],
    radius: float,
    is_interior: bool,
) -> tuple[dict[Layer, Plane], FloatArray]:
    """Return the planes that the land determines, and its distance.

    Args:
        pixels: A tile of the land's sRGB colors.
        fields: The analysis.
        sample: Resamples a field to the tile.
        angles: The tile's azimuths (W,) and elevations (H, 1) in degrees.
        radius: The width of a sharp edge in `pixels`.
        is_interior: Whether the photo is an interior.
    """
    log_distance, mean_luminance, low_incidence, undulation = cv2.split(sample(fields.shape))
    ground = sample(fields.ground)
    smoothness, retention, relief_weight, facade, shelter = np.moveaxis(sample(fields.cover), -1, 0).copy()
    water, reflectance, reflection_offset = cv2.split(sample(fields.water))
    radiance, shading = _remove_light(pixels, fields, sample, radius)
    relief = (np.log(radiance @ LUMINANCE_WEIGHTS + EPSILON) - mean_luminance).clip(-1.2, 1.2)
    height, slope = sample_ground_noise(*angles) if ground.any() else (ground, ground)

    # The albedo is divided by `occlusion`, which therefore shows only under snow. On the ground, it shapes
    # drifts, and hides the texture that the compositor shows through thin snow.
    texture = np.sqrt(np.minimum(radiance[..., 1], 0.4))
    unevenness = 0.06 * slope + 0.02 * height + undulation + relief * mix(0.2, 0.16, smoothness)
    drifts = (0.93 + unevenness) * (1 - 0.55 * texture) * (1 - 0.45 * shelter)
    # Snow is thin under cover, and where the wind has swept pavement.
    thinning = 0.3 * shelter**2 + smoothness * smoothstep(-0.2, 1.4, -height) * (0.2 - 0.25 * relief)
    retention = np.maximum(retention + relief_weight * relief, 0.8 * facade * _find_ledges(relief, radius))
    occlusion = mix(np.exp(0.12 * np.minimum(relief - 0.3, 0)) / EXPOSURE, drifts.clip(0.3, 1), ground)
    sky_light = NEUTRAL.ambient * (INDOOR_OCCLUSION if is_interior else 1)
    irradiance = sky_light + NEUTRAL_INCIDENCE * NEUTRAL.direct
    sky_fraction = float(sky_light @ LUMINANCE_WEIGHTS / (irradiance @ LUMINANCE_WEIGHTS))
    direct = (
        occlusion
        * (np.minimum(shading, 4 if is_interior else 1) - sky_fraction).clip(0)
        / ((1 - sky_fraction) * MAX_DIRECT_LIGHT)
    )
    if is_interior:  # moonlight, which is at the middle elevation, reaches little of a room
        ambient = occlusion * INDOOR_OCCLUSION * np.sqrt(shading)
        low_direct, middle_direct = 0.17 * occlusion * shading**1.3, 0.4 * occlusion
        direct *= 1.46  # the high sun makes up for it in neutral daylight
    else:  # the photo's shadows fade as the sun sinks, and moonlight has none
        ambient, middle_direct = occlusion, occlusion / MAX_DIRECT_LIGHT
        low_direct = occlusion * low_incidence * np.exp(0.6 * relief) / MAX_DIRECT_LIGHT
    puddles = smoothstep(0.95, 1.25, -height - 0.45 * relief) * smoothstep(0.8, 1, smoothness)
    offset = (reflection_offset - 6 * water * relief) / MAX_REFLECTION_OFFSET
    planes = {
        Layer.AMBIENT: np.sqrt(ambient),
        Layer.DIRECT_LOW: np.sqrt(low_direct),
        Layer.DIRECT_MIDDLE: np.sqrt(MIDDLE_INCIDENCE * middle_direct),
        Layer.DIRECT_HIGH: np.sqrt(HIGH_INCIDENCE * direct),
        Layer.SHADOW_ELEVATION: np.sqrt(sample(fields.sun_obstruction) / MAX_SHADOW_ELEVATION),
        Layer.SNOW_RETENTION: mix(retention, 1 - thinning, ground),
        Layer.PUDDLE: ground * mix((0.1 + 0.4 * smoothness) * (1 + 0.4 * relief), 1, puddles),
        Layer.WATER: water,
        Layer.REFLECTANCE: reflectance * (1 + 0.5 * relief),
        Layer.REFLECTION_OFFSET: (128 + 127 * np.copysign(np.sqrt(np.abs(offset)), offset)) / 255,
    }
    for layer, channel, divisor in zip(
        ALBEDO_LAYERS, cv2.split(radiance), EXPOSURE * irradiance, strict=True
    ):
        planes[layer] = np.sqrt(channel / (divisor * occlusion))
    if (lamps := sample(fields.lamps)).any():
        emission = compute_emission(pixels, radiance, relief, lamps)
        planes |= dict(zip(EMISSION_LAYERS, cv2.split(np.cbrt(emission / MAX_EMISSION)), strict=True))
    return {layer: to_bytes(values) for layer, values in planes.items()}, np.exp(log_distance)


def _remove_light(
    pixels: Plane, light: Illumination, sample: FieldSampler, radius: float
) -> tuple[FloatArray, FloatArray]:
    """Return the radiance of `pixels` in neutral, shadowless light, and the removed shading (H, W)."""
    veil, gain = sample(light.veil), sample(light.gain)

    def remove_veil(levels: cv2.typing.MatLike) -> FloatArray:
        radiance = np.asarray(cv2.LUT(levels, RADIANCE_LEVELS))
        return np.asarray(np.maximum(radiance - veil, 0.25 * radiance))

    radiance = remove_veil(pixels)
    lift, reduction, restoration, max_ratio = cv2.split(sample(light.weights))
    if max(lift.max(), reduction.max()) < 1e-3:
        return gain * radiance, np.ones_like(lift)
    # The median has the edges of a shadow but not the texture, so the correction leaves no halo.
    target, base = sample(light.target), remove_veil(cv2.medianBlur(pixels, 2 * round(radius) + 1))
    log_ratio = np.log((target + EPSILON) / (base + EPSILON))
    luminance_ratio = log_ratio @ LUMINANCE_WEIGHTS
    lift *= max_ratio / np.maximum(luminance_ratio, max_ratio + 1e-3)
    weight = np.where(luminance_ratio > 0, lift, reduction)
    return gain * radiance * np.exp(weight[..., None] * log_ratio), np.exp(
        -restoration * weight * luminance_ratio
    )
