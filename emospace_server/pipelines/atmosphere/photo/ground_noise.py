"""Seeded unevenness of level ground, which places puddles and shapes snowdrifts."""

from functools import cache

import cv2
import numpy as np

from emospace_server.pipelines.atmosphere.colors import smoothstep
from emospace_server.pipelines.atmosphere.photo.filters import blur
from emospace_server.pipelines.atmosphere.view import FloatArray

NOISE_SIZE = 512  # texels
TEXELS_PER_EYE_HEIGHT = 22
MIN_DEPRESSION = 4.0  # degrees; it limits the foreshortening, which would alias


@cache
def _get_ground_noise() -> FloatArray:
    """Return (2, NOISE_SIZE, NOISE_SIZE) with unit variance: the ground's height, and the slope of drifts."""
    white = np.random.default_rng(0).standard_normal((NOISE_SIZE, NOISE_SIZE), np.float32)
    height = blur(white, 5.9) + 0.1 * blur(white, 2) + 0.012 * blur(white, 0.8)
    # Wind leaves sharp crests between smooth hollows.
    drifts = blur(white, 12) - 0.4 * np.hypot(blur(white.T.copy(), 5.9), 0.012) + 0.03 * blur(white, 2)
    slope = np.gradient(drifts, axis=0) + 0.06 * drifts
    return np.stack([(plane - plane.mean()) / plane.std() for plane in (height, slope)])


def sample_ground_noise(azimuths: FloatArray, elevations: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the height and the slope (H, W) of level ground at `azimuths` (W,) and `elevations` (H, 1)."""
    depression = np.hypot(np.minimum(elevations, 0), MIN_DEPRESSION).clip(0, 90)
    radius = TEXELS_PER_EYE_HEIGHT / np.tan(np.radians(depression))
    x, z = (NOISE_SIZE / 2 + radius * function(np.radians(azimuths)) for function in (np.sin, np.cos))
    height, slope = (
        cv2.remap(plane, x, z, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) for plane in _get_ground_noise()
    )
    fade = smoothstep(-1, -7, elevations)
    return height * fade, slope * fade
