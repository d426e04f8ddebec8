"""The horizon of a flat photo, and the distance of the land."""

from dataclasses import dataclass

import cv2
import numpy as np

from emospace_server.core.geometry import Placement
from emospace_server.panorama.projection import Panorama
from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.photo.channels import Channel
from emospace_server.pipelines.atmosphere.photo.filters import (
    Mask,
    blur,
    compute_weighted_quantile,
    dilate,
    inpaint,
    smooth_within_edges,
)
from emospace_server.pipelines.atmosphere.view import FloatArray

MAX_HORIZON_DROP = 8.0  # degrees below the lowest point of the skyline
MAX_SKY_DEPRESSION = 2.0  # degrees; a photo with known angles is trusted unless its sky is lower than this
MIN_GROUND_DEPRESSION = 0.4  # degrees; level ground ends at about 140 eye heights
EYE_HEIGHT = 1.7  # meters
EYE_HEIGHT_BIAS = 1.0  # the network's overestimate of its logarithm; the scenes have high viewpoints
GROUND_BLUR_DEGREES = 12.0
OBJECT_HEIGHT = 16.0  # meters; a typical tree or building


@dataclass(frozen=True, eq=False)
class PhotoGeometry:
    """The shape of the land. The planes are (H, W).

    Attributes:
        azimuths: Of each column in degrees, (W,).
        elevations: Of each row in degrees, (H, 1).
        land: 1 where a pixel is entirely land, and 0 where it has any sky.
        ground: The probability of level, dry ground.
        foliage: The probability that anything else is a tree or a bush.
        structure: The probability that it is artificial.
        water: The probability of water.
        log_distance: The natural logarithm of meters, continued smoothly over the sky.
        foot_depression: Degrees below the horizon of the far end of the level surface that a pixel is on.
    """

    azimuths: FloatArray
    elevations: FloatArray
    land: FloatArray
    ground: FloatArray
    foliage: FloatArray
    structure: FloatArray
    water: FloatArray
    log_distance: FloatArray
    foot_depression: FloatArray


def level_horizon(panorama: Panorama, is_sky: Mask, prediction: FloatArray) -> Placement:
    """Return the placement of `panorama`, moved vertically so that its horizon is at elevation 0."""
    placement, height = panorama.placement, len(is_sky)
    degrees_per_row = placement.fov.vertical / height
    level = prediction[..., Channel.GROUND] + prediction[..., Channel.WATER]
    sky_rows = np.flatnonzero(is_sky.mean(1) > 0.01)
    level_rows = np.flatnonzero(((level > 0.5) & ~is_sky).mean(1) > 0.2)
    if sky_rows.size:
        lowest_sky = sky_rows[-1] + 1
        level_top = level_rows[0] - 1 / degrees_per_row if level_rows.size else height
        horizon_row = np.clip(level_top, lowest_sky, lowest_sky + MAX_HORIZON_DROP / degrees_per_row)
    else:
        horizon_row = (
            min(level_rows[0] - 3 / degrees_per_row, 0.7 * height) if level_rows.size else height / 2
        )
    elevation = float(np.clip(horizon_row, 0, height) - height / 2) * degrees_per_row
    if panorama.kind in ("sphere", "part"):
        sky_depression = (sky_rows.max(initial=0) - height / 2) * degrees_per_row - placement.elevation
        if placement.fov.horizontal == 360 or sky_depression < MAX_SKY_DEPRESSION:
            return placement
    limit = 90 - placement.fov.vertical / 2
    return placement.model_copy(update={"elevation": min(max(elevation, -limit), limit)})


def estimate_geometry(
    colors: FloatArray,
    land: FloatArray,
    level: FloatArray,
    prediction: FloatArray,
    azimuths: FloatArray,
    elevations: FloatArray,
) -> PhotoGeometry:
    """Refine `prediction` with the edges of sRGB `colors`, and the perspective of `level` surfaces."""
    guide = blur(inpaint(colors, land), 0.8)
    classes = smooth_within_edges(prediction[..., [Channel.FOLIAGE, Channel.STRUCTURE]], guide, 12, 0.2, land)
    foliage, structure = np.moveaxis(classes, -1, 0)
    water = smooth_within_edges(prediction[..., Channel.WATER], guide, 24, 0.35, land)
    water *= smoothstep(0.3, -0.3, elevations)
    water = smoothstep(0.35, 0.55, water) * (smoothstep(0.6, 0.85, water).mean() > 0.004)
    # The network mistook for ground whatever `level` lacks, so that is a small object.
    missed = (prediction[..., Channel.GROUND] - level).clip(0)
    structure = structure + 0.5 * missed * smoothstep(0.03, 0.12, structure)
    is_object = smoothstep(0.2, 0.6, foliage + structure)
    foliage = is_object * smoothstep(-0.2, 0.2, foliage - structure)

    predicted = smooth_within_edges(prediction[..., Channel.LOG_DISTANCE], guide, 40, 1, land)
    level = np.maximum(level, water)
    sines = np.sin(np.radians(-elevations)) + np.zeros_like(land)
    plane = -np.log(np.hypot(sines.clip(0), np.sin(np.radians(MIN_GROUND_DEPRESSION, dtype=np.float32))))
    predicted_height = compute_weighted_quantile(predicted - plane, level * land * (elevations < -3))
    log_eye_height = max(predicted_height - EYE_HEIGHT_BIAS, float(np.log(EYE_HEIGHT)))
    upright = _estimate_upright_distance(
        predicted, plane, log_eye_height, level, is_object * land, elevations
    )
    is_upright = land * (1 - level)
    upright = smooth_within_edges(_remove_overhangs(upright, is_upright > 0.5), guide, 30, 0.8, is_upright)
    # Land that barely rises above the horizon is far away, even behind a near barrier.
    skyline = blur(dilate((land * elevations).max(0, keepdims=True), 14), 10).clip(1, 45)
    is_remote = smoothstep(7, 3, skyline) * smoothstep(-2.2, 1, elevations)
    upright += is_remote * (np.log(OBJECT_HEIGHT / np.tan(np.radians(skyline))) - upright).clip(0)

    # The ground meets whatever stands at its far end, even on a slope, and is a level plane near the viewer.
    is_below = np.maximum.accumulate(is_upright > 0.5).astype(np.float32)
    has_end = blur(is_below, 11)
    end_nearness, end_sine = (
        blur(_propagate(item, is_upright > 0.5) * is_below + 1e-9, 11) / (has_end + 1e-6)
        for item in (np.exp(-upright), sines)
    )
    nearness = end_nearness + (sines - end_sine).clip(0) ** 1.35 / np.exp(np.float32(log_eye_height))
    surface = mix(
        plane + log_eye_height, -np.log(nearness), has_end * (1 - water) * smoothstep(-45, -10, elevations)
    )
    # An object's foot is uncertain. Where it pulls the ground closer than its sides, fog would show a stain.
    sigma = GROUND_BLUR_DEGREES / float(np.ptp(azimuths)) * len(azimuths)
    surface = np.maximum(surface, _blur_rows(surface, sigma))
    log_distance = inpaint(mix(upright, surface, blur(level, 1.5)), land)

    foot_depression = blur(_propagate(-np.minimum(elevations, 0) + np.zeros_like(land), 1 - level), 10)
    structure, ground = is_object - foliage, level * (1 - water)
    return PhotoGeometry(
        azimuths, elevations, land, ground, foliage, structure, water, log_distance, foot_depression
    )


def _estimate_upright_distance(
    predicted: FloatArray,
    plane: FloatArray,
    log_eye_height: float,
    level: FloatArray,
    is_object: FloatArray,
    elevations: FloatArray,
) -> FloatArray:
    """Combine three cues to the log distance: the network's, an object's foot on `plane`, and its height.

    `plane` is the log distance of level ground in eye heights.
    """
    foot = blur(_propagate(plane[::-1], level[::-1])[::-1], 10)
    has_foot = np.maximum.accumulate(level[::-1])[::-1]
    is_measurable = smoothstep(np.log(70), np.log(24), foot)  # a foot on the horizon could be at any distance
    # Whatever the network sees beyond the lowest object of a column is farther than that object's foot.
    lowest = np.minimum.accumulate(np.where(level < 0.5, predicted, np.inf)[::-1])[::-1]
    foot = foot + log_eye_height + 1.5 * blur((predicted - np.minimum(lowest, predicted) - 0.2).clip(0), 2)
    distance = mix(
        predicted, foot, has_foot * mix(0.2 + 0.3 * (foot > predicted), 0.8 * is_measurable, is_object)
    )
    top = blur(dilate((is_object * elevations).max(0, keepdims=True), 6), 6).clip(2, 45)
    by_height = np.log(OBJECT_HEIGHT / np.tan(np.radians(top)))
    is_tall = is_object * has_foot * smoothstep(2, 6, top) * smoothstep(-3, 0, elevations)
    is_tall *= smoothstep(np.log(600), np.log(250), predicted)  # a wooded mountain is not one tree
    return mix(distance, by_height, 0.6 * is_tall)


def _blur_rows(plane: FloatArray, sigma: float) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(plane, (0, 1), sigma))


def _remove_overhangs(log_distance: FloatArray, is_upright: Mask) -> FloatArray:
    """Make each column nondecreasing upward, so that fog hides a treetop no less than its trunk."""
    nearest_above = np.minimum.accumulate(np.where(is_upright, log_distance, np.inf))
    farthest_below = np.maximum.accumulate(np.where(is_upright, log_distance, -np.inf)[::-1])[::-1]
    return np.asarray(
        (np.minimum(nearest_above, log_distance) + np.maximum(farthest_below, log_distance)) / 2
    )


def _propagate(values: FloatArray, weight: FloatArray | Mask) -> FloatArray:
    """Carry `values` down each column, through the rows where `weight` is 0."""
    result = values.copy()
    for row in range(1, len(values)):
        result[row] = mix(result[row - 1], values[row], weight[row])
    return result
