"""The light that a photo emits at night: its own lamps, lamps in a room, and lit shop fronts."""

import numpy as np

from emospace_server.pipelines.atmosphere.colors import create_color, smoothstep
from emospace_server.pipelines.atmosphere.photo.filters import (
    blur,
    compute_weighted_quantile,
    dilate,
    erode,
    inpaint,
)
from emospace_server.pipelines.atmosphere.photo.geometry import PhotoGeometry
from emospace_server.pipelines.atmosphere.photo.illumination import EPSILON, RADIANCE_LEVELS
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane

LAMP_COLOR = create_color(1, 0.56, 0.2)
NIGHT_FILL_COLOR = create_color(0.075, 0.11, 0.19)
READABLE_RADIANCE = 0.17  # in daylight; darker land gets a fill light at night, so that it stays readable
OWN_LAMP_LIGHT = 0.4  # a room without windows was lit by lamps, and keeps their light and shade
STOREY_HEIGHT = 4.0  # meters


def estimate_lamps(
    pixels: Plane, log_luminance: FloatArray, geometry: PhotoGeometry, is_interior: bool, has_windows: bool
) -> FloatArray:
    """Return (H, W, 3): how far the photo's highlights are lamps, the added lamps, and the fill light."""
    zeros = np.zeros_like(log_luminance)
    if is_interior:
        lamps = _estimate_room_lamps(log_luminance, geometry) if has_windows else zeros + OWN_LAMP_LIGHT
        return np.dstack([zeros, lamps, zeros])
    # At night, most of a photo's upper half is dark. Under a forest's canopy, it has no sky either.
    upper_radiance = float(np.median(RADIANCE_LEVELS[pixels[: len(pixels) // 2 + 1, :, 1]]))
    darkness = smoothstep(0.1, 0.06, upper_radiance) * smoothstep(0.95, 0.85, float(geometry.land.mean()))
    street_lamps = (1 - darkness) * _estimate_street_lamps(log_luminance, geometry)
    brightness = np.exp(compute_weighted_quantile(log_luminance, geometry.land * (geometry.elevations > -30)))
    fill = min(max(READABLE_RADIANCE / float(brightness) - 1, 0), 1.6) * smoothstep(
        1, -4, geometry.elevations + zeros
    )
    return np.dstack([darkness * (1 - geometry.water), street_lamps, fill])


def _estimate_room_lamps(log_luminance: FloatArray, geometry: PhotoGeometry) -> FloatArray:
    """Light the room in pools, and less where daylight made it bright."""
    pools = 0.5 + 0.5 * np.cos(np.radians(5 * geometry.azimuths + 110))
    falloff = np.exp(-(((geometry.elevations - 6) / 24) ** 2))
    excess = blur(log_luminance, 2) - float(np.median(log_luminance))
    return np.asarray((0.1 + 0.5 * pools * falloff) * np.exp(-np.logaddexp(0, 3 * excess - 1) / 3))


def _estimate_street_lamps(log_luminance: FloatArray, geometry: PhotoGeometry) -> FloatArray:
    """Light the ground floor of buildings, most of all its dark openings, and the pavement before it."""
    is_near = smoothstep(np.log(400), np.log(200), geometry.log_distance)
    structure = geometry.structure * geometry.land * is_near
    height = np.exp(geometry.log_distance) * np.tan(np.radians(geometry.elevations.clip(-80, 80)))
    # A fence or a barrier does not rise above eye level.
    is_building = blur(
        (structure * smoothstep(0.5, 2, height) * smoothstep(1, 3, geometry.elevations)).max(
            0, keepdims=True
        ),
        3,
    )
    is_street = smoothstep(0.01, 0.1, blur(geometry.ground.mean(0, keepdims=True), 8))
    front = structure * is_building * is_street * smoothstep(STOREY_HEIGHT, 0.4 * STOREY_HEIGHT, height)
    front *= 0.6 + 0.4 * np.sin(
        np.radians(17 * geometry.azimuths) + 2 * np.sin(np.radians(7 * geometry.azimuths))
    )
    wall_luminance = blur(inpaint(erode(dilate(log_luminance, 2), 1), structure), 2)
    exposure = np.minimum(0.22 * np.exp(-wall_luminance), 5)
    spill = blur(front, 7) * (0.3 + 1.2 * geometry.ground)
    return np.asarray(front * exposure + spill)


def compute_emission(
    pixels: Plane, radiance: FloatArray, relief: FloatArray, lamps: FloatArray
) -> FloatArray:
    """Return the emission of a tile of `pixels`, whose `radiance` is that in daylight, under `lamps`."""
    emission: FloatArray = radiance * (lamps[..., 1:] @ np.stack([LAMP_COLOR, NIGHT_FILL_COLOR]))
    if lamps[..., 0].any():  # the photo's own lamps are the highlights that are not bluer than white
        original = RADIANCE_LEVELS[pixels]
        is_bright = smoothstep(0.12, 0.5, original[..., 0]) * smoothstep(-0.3, 0.4, relief)
        is_warm = smoothstep(1, 1.3, original[..., 0] / (original[..., 2] + EPSILON))
        emission += original * (0.8 * is_bright * is_warm * lamps[..., 0])[..., None]
    return emission
