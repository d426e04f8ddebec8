"""The moon and the rainbow. Each plane is the square root of a radiance."""

import math
from functools import cache

import cv2
import numpy as np

from emospace_server.panorama.directions import to_directions
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

MOON_RADIUS = 2.7  # degrees; ten times the real moon's, which would be four pixels wide
MOON_TEXTURE_SIZE = 128
# Right, up and radius, in moon radii, of the seas of the near side.
MARIA = (
    (-0.55, 0.2, 0.33), (-0.25, 0.52, 0.27), (0.2, 0.45, 0.19), (0.42, 0.15, 0.21), (0.76, 0.3, 0.11),
    (0.68, -0.12, 0.14), (0.5, -0.28, 0.09), (-0.24, -0.33, 0.18), (-0.56, -0.38, 0.12), (0, 0.2, 0.1),
)  # fmt: skip
RAINBOW_ELEVATION = -19.0  # of its center, so that the whole arc is inside the band
RAINBOW_ANGLES = (0, 30, 38.2, 39.2, 39.9, 40.6, 41.3, 42, 42.7, 43.4, 44.6)
RAINBOW_COLORS = (  # by angle from the center; the sky inside the bow is brighter
    (0, 0, 0), (0.04, 0.04, 0.04), (0.14, 0.12, 0.15), (0.36, 0.1, 0.5), (0.14, 0.16, 0.75),
    (0.02, 0.55, 0.5), (0.2, 0.8, 0.06), (0.9, 0.72, 0), (1, 0.22, 0), (0.62, 0.02, 0.01), (0, 0, 0),
)  # fmt: skip


def draw_moon(view: View, azimuth: float, elevation: float) -> Plane:
    """Draw a full moon and the aureole around it."""
    right, up, ahead = _project_view(view, azimuth, elevation)
    scale, center = MOON_TEXTURE_SIZE / 2 / math.sin(math.radians(MOON_RADIUS)), (MOON_TEXTURE_SIZE - 1) / 2
    surface = cv2.remap(
        _create_moon_texture(),
        center + scale * right,
        center - scale * up,
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_REPLICATE,
    )
    angle = np.degrees(np.arctan2(np.hypot(right, up), ahead))
    coverage = np.clip((MOON_RADIUS - angle) * view.pixels_per_degree / 1.4 + 0.5, 0, 1)
    aureole = 0.33 * np.exp((MOON_RADIUS - angle) / 2.2)
    return np.asarray(255 * (coverage * surface + (1 - coverage) * aureole), np.uint8)


def draw_rainbow(view: View, azimuth: float, is_secondary: bool) -> Plane:
    """Draw the red, green and blue planes of the primary bow, or of the reversed one outside it."""
    right, _, ahead = _project_view(view, azimuth, RAINBOW_ELEVATION)
    angle = np.degrees(np.arccos(ahead.clip(-1, 1)))
    if is_secondary:
        angle = 44.6 - (angle - 47.5) / 1.35
    # Uneven showers make some parts of the arc brighter than others.
    fade = (0.8 + 0.2 * np.sin(4.2 * right + 1)) * np.clip(view.elevations / 5 + 0.6, 0, 1)[:, None]
    if is_secondary:
        fade *= np.clip((angle - 33) / 6, 0, 1)
    table_angles = np.linspace(0, 51.1, 512)
    table = np.sqrt(
        [np.interp(table_angles, RAINBOW_ANGLES, channel) for channel in zip(*RAINBOW_COLORS, strict=True)]
    )
    colors = (255 * table).astype(np.float32).take((10 * angle).astype(np.intp), 1, mode="clip")
    return np.asarray(colors * fade, np.uint8)


def _project_view(view: View, azimuth: float, elevation: float) -> list[FloatArray]:
    """Return each pixel's right, up and ahead coordinates for a viewer who looks at the given degrees."""
    columns, rows = to_directions(view.azimuths - azimuth, 0), to_directions(0, view.elevations)
    axes = to_directions([90, 0, 0], [0, elevation + 90, elevation])
    return [np.outer(rows[:, 2], columns @ axis) + rows[:, 1, None] * axis[1] for axis in axes]


@cache
def _create_moon_texture() -> FloatArray:
    rng, size = np.random.default_rng(0), (MOON_TEXTURE_SIZE,) * 2
    noise = sum(
        cv2.resize(rng.normal(0, cells**-0.5, (cells, cells)), size, interpolation=cv2.INTER_CUBIC)
        for cells in (6, 12, 24, 48)
    )
    y, x = np.mgrid[1 : -1 : 1j * size[0], -1 : 1 : 1j * size[1]]
    maria = sum(np.exp(-((x - right) ** 2 + (y - up) ** 2) / radius**2) for right, up, radius in MARIA)
    albedo = 0.93 - 0.27 * np.clip(2.2 * (maria + 0.25 * noise) - 0.55, 0, 1) + 0.045 * noise
    return np.asarray(np.clip(albedo * (1 - 0.1 * (x * x + y * y) ** 2), 0, 1), np.float32)
