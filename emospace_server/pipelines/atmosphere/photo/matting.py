"""Solves the sky's coverage and the land's own color at any resolution.

A pixel's color is `opacity * land + (1 - opacity) * sky`. The analysis estimates the smooth terms of that
equation, and `solve_matte` finds each pixel's opacity from its distance to the sky's color.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.photo.filters import (
    LINEAR_LEVELS,
    Mask,
    blur,
    close,
    dilate,
    erode,
    inpaint,
    max_channels,
    select_components,
    to_bytes,
    to_levels,
)
from emospace_server.pipelines.atmosphere.photo.sampling import FieldSampler
from emospace_server.pipelines.atmosphere.photo.skyline import find_rows_above
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane

BLACK_LEVEL = 0.01  # linear; added to a divisor, so that the noise of a night sky is not contrast
MIN_TOLERANCE = 0.03
MIN_WIRE_LENGTH = 30  # pixels
MAX_WIRE_DISTANCE = 140  # pixels from any land
MAX_TOWER_WIDTH = 61  # pixels
GAP_RADIUS = 40  # pixels from the open sky within which it can show through foliage


@dataclass(frozen=True, eq=False)
class MatteFields:
    """The smooth terms of the matting equation. Colors are linear RGB.

    Attributes:
        sky_color: The photo's sky, continued behind the land.
        land_color: The photo's land, continued over the sky.
        thresholds: The largest deviation from `sky_color` that is still sky; the smallest that can be opaque
            land; and a weight from 0, where only a darker `_select_key` deviates, to 1, where any color does.
        bounds: The least and the greatest opacity.
    """

    sky_color: FloatArray
    land_color: FloatArray
    thresholds: FloatArray
    bounds: FloatArray


def estimate_matte_fields(
    pixels: Plane, is_sky: Mask, probability: FloatArray
) -> tuple[MatteFields | None, Mask]:
    """Return the fields for RGB `pixels`, or None if they have no sky, and the pixels that are entirely land.

    Args:
        pixels: (H, W, 3).
        is_sky: The open sky, which can include thin objects and exclude the gaps in foliage.
        probability: The network's sky probability.
    """
    colors = LINEAR_LEVELS[pixels]
    mean_sky_color = np.asarray(cv2.mean(colors, is_sky.view(np.uint8))[:3], np.float32)
    key = _select_key(colors, mean_sky_color)
    darkening = _compute_darkening(key, (9, 9))
    texture = _measure_cloud_texture(key, darkening, is_sky)
    is_object = _find_thin_objects(key, darkening, texture, is_sky, probability)
    is_gap = _find_canopy_gaps(pixels, is_sky, probability)
    is_sample = erode(is_sky & ~is_object, 1) | is_gap
    if not is_sample.any():
        return None, np.ones_like(is_sky)
    sky_color = inpaint(LINEAR_LEVELS[close(pixels, 1)], is_sample)

    deviation = compute_deviation(colors, sky_color)
    is_land = ~is_sky & (deviation > 0.3) | erode(~is_sky, 2) & (deviation > 0.1) | (probability < 0.01)
    land_color = inpaint(colors, erode(is_land & ~is_gap, 1))
    permeability = _estimate_permeability(sky_color, blur(land_color, 3), is_sky | is_gap, probability)

    is_near_land = dilate(~is_sky, 1)
    tolerance = MIN_TOLERANCE + texture * (0.5 + smoothstep(0.03, 0.08, texture))
    tolerance += 0.2 * permeability * (1 - blur(dilate(is_sample, 2).astype(np.float32), 3))
    is_solid_edge = blur(is_near_land.astype(np.float32), 1) * (1 - permeability)
    land_deviation = np.minimum(compute_deviation(blur(land_color, 2), sky_color), 0.9)
    min_contrast = mix(np.maximum(0.85 * land_deviation, 0.6 * ~is_near_land), 0, is_solid_edge)
    min_opacity = erode(~is_sky, 1) * (1 - permeability)
    is_wire = _find_wires(darkening * is_sky, texture) & dilate(is_object | ~is_sky, MAX_WIRE_DISTANCE)
    max_opacity = blur(dilate(is_object | is_wire | ~is_sky, 2).astype(np.float32), 0.7)
    thresholds = np.dstack([tolerance, min_contrast, is_near_land]).astype(np.float32)
    fields = MatteFields(sky_color, land_color, thresholds, np.dstack([min_opacity, max_opacity]))
    return fields, (min_opacity > 0.5) | ~is_sky & (deviation > 0.6 * land_deviation)


def compute_deviation(colors: FloatArray, sky_color: FloatArray) -> FloatArray:
    """Return the distance of linear `colors` from `sky_color`, where black is at about 1."""
    return np.asarray(max_channels(np.abs(colors - sky_color)) / (max_channels(sky_color) + BLACK_LEVEL))


def _select_key(colors: FloatArray, sky_color: FloatArray) -> FloatArray:
    """Return the channel in which land is darker than `sky_color`, but a gap between clouds is not.

    That is blue, except under an orange sky.
    """
    redness = smoothstep(0.6, 0.35, sky_color[..., 2:] / (sky_color[..., :1] + BLACK_LEVEL))[..., 0]
    return mix(colors[..., 2], colors[..., 0], redness)


def _compute_darkening(key: FloatArray, size: tuple[int, int]) -> FloatArray:
    """Return the contrast of the dark features in `key` that are narrower than `size` (width, height)."""
    closed = np.asarray(cv2.morphologyEx(key, cv2.MORPH_CLOSE, np.ones(size[::-1], np.uint8)), np.float32)
    return (closed - key) / (closed + BLACK_LEVEL)


def _measure_cloud_texture(key: FloatArray, darkening: FloatArray, is_sky: Mask) -> FloatArray:
    """Return the typical `darkening` of clouds. Unlike a lattice, they are uneven between dark lines."""
    log_closed = inpaint(np.log(close(key, 4) + BLACK_LEVEL), is_sky)
    unevenness = np.abs(log_closed - blur(log_closed, 4))
    dark_lines, background = (
        cv2.medianBlur(to_bytes(2 * dilate(values * is_sky, 1)), 25) / np.float32(510)
        for values in (darkening, 3 * unevenness)
    )
    # Clouds are wide, and a tower is not.
    kernel = np.ones((1, MAX_TOWER_WIDTH), np.uint8)
    return blur(np.asarray(cv2.morphologyEx(np.minimum(dark_lines, background), cv2.MORPH_OPEN, kernel)), 3)


def _find_thin_objects(
    key: FloatArray, darkening: FloatArray, texture: FloatArray, is_sky: Mask, probability: FloatArray
) -> Mask:
    """Return the dark lines in the sky, by hysteresis: each must have a high contrast somewhere."""
    # Distant clouds are horizontal lines, so those need more contrast.
    contrast = np.maximum(_compute_darkening(key, (7, 1)), darkening * (0.35 + (texture < 0.02) * 0.65))
    contrast = (contrast - 1.5 * texture) * is_sky
    is_certain = contrast > np.where(dilate(probability < 0.8, 4), 0.25, 0.45)
    return np.asarray((contrast > 0.12) & select_components(dilate(contrast > 0.12, 1), is_certain))


def _find_wires(darkening: FloatArray, texture: FloatArray) -> Mask:
    """Return the faint lines on a clear sky that are too long to be noise."""
    contrast = blur(darkening, 0.7) - 0.7 * blur(darkening, 6)
    is_clear = dilate(texture, 8) < 0.06
    is_line = select_components((contrast > 0.015) & is_clear, contrast > 0.05)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(is_line.astype(np.uint8))
    lengths = np.asarray(boxes)[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1)
    return np.asarray(is_line & (lengths >= MIN_WIRE_LENGTH)[np.asarray(labels, np.int32)])


def _find_canopy_gaps(pixels: Plane, is_sky: Mask, probability: FloatArray) -> Mask:
    """Return samples of the sky's color where the network sees some sky, but none of it is open."""
    blue = pixels[..., 2]
    is_bright = (blue > 150) & (blue > dilate(blue, 14) * 0.93) & (blue > max_channels(pixels) * 0.93)
    return is_bright & (blur(probability, 5) > 0.12) & ~dilate(erode(is_sky, 2), GAP_RADIUS / 2)


def _estimate_permeability(
    sky_color: FloatArray, land_color: FloatArray, is_sky: Mask, probability: FloatArray
) -> FloatArray:
    """Return 1 where land of the sky's color is a gap, and 0 where it is snow, glass or a pale wall."""
    distance = cv2.distanceTransform((~is_sky).view(np.uint8), cv2.DIST_L2, 3)
    land_key, sky_key = (_select_key(colors, sky_color) for colors in (land_color, sky_color))
    is_dark = smoothstep(0.55, 0.35, land_key / (sky_key + BLACK_LEVEL))
    is_green = smoothstep(0.95, 0.75, land_color[..., 2] / (land_color[..., 1] + 1e-4)) * smoothstep(
        1.5, 1.15, land_color[..., 0] / (land_color[..., 1] + 1e-4)
    )
    is_foliage = is_green * smoothstep(GAP_RADIUS, GAP_RADIUS / 2, distance)
    return (
        is_dark
        * find_rows_above(is_sky)
        * np.maximum(smoothstep(0.01, 0.06, blur(probability, 3)), is_foliage)
    )


def solve_matte(
    pixels: Plane, fields: MatteFields, sample: FieldSampler, radius: float
) -> tuple[FloatArray, Plane]:
    """Return the land's opacity (H, W), and its sRGB color (H, W, 3) without any of the sky's.

    Args:
        pixels: A tile of the photo.
        fields: The analysis.
        sample: Resamples a field to the tile.
        radius: The width of a sharp edge in `pixels`.
    """
    bounds = sample(fields.bounds)
    min_opacity, max_opacity = bounds[..., 0], bounds[..., 1]
    if min_opacity.min() > 0.999:
        return np.ones_like(min_opacity), pixels
    colors, sky_color = LINEAR_LEVELS[pixels], sample(fields.sky_color)
    tolerance, min_contrast, color_weight = np.moveaxis(sample(fields.thresholds), -1, 0)
    sky_key = _select_key(sky_color, sky_color)
    darkening = (sky_key - _select_key(colors, sky_color)) / (sky_key + BLACK_LEVEL)
    deviation = mix(darkening, compute_deviation(colors, sky_color), color_weight)
    contrast = np.maximum(
        np.maximum(0.9 * dilate(np.minimum(deviation, 1), radius), min_contrast), 2 * tolerance
    )
    opacity = (deviation * smoothstep(0.6 * tolerance, 1.6 * tolerance, deviation) / contrast).clip(0, 1)
    opacity = mix(opacity, 1, smoothstep(0.7, 0.9, opacity))  # lightning would show through pale leaves
    opacity = mix(opacity * max_opacity, 1, min_opacity)

    # Unmixing amplifies noise, and lenses spread the sky's light, so an edge is never paler than its inside.
    is_inside = smoothstep(0.85, 1, erode(opacity, radius - 1))[..., None]
    prior_weight = np.float32(0.01)
    inside_color = (blur(colors * is_inside, 1.5 * radius) + prior_weight * sample(fields.land_color)) / (
        blur(is_inside, 1.5 * radius) + prior_weight
    )
    unmixed = sky_color + (colors - sky_color) / np.maximum(opacity, 0.1)[..., None]
    edge_color = mix(inside_color, unmixed.clip(0.5 * inside_color, 1.15 * inside_color), opacity[..., None])
    return opacity, to_levels(mix(edge_color, colors, is_inside))
