"""The pictures of a pictorial rating scale: the built-in manikins, and a researcher's own."""

import io
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from emospace_server.panels import theme

ManikinDimension = Literal["valence", "arousal", "dominance"]
IMAGE_SIZE = 256  # pixels on the longer side
SUPERSAMPLING = 4
MAX_MANIKIN_COUNT = 9  # neighbors in a longer series look alike
FIGURE_COLOR, CARD_COLOR = theme.TEXT_COLOR, theme.INSET_COLOR


def encode_scale_image(image: Image.Image) -> bytes:
    """Return `image` as a PNG of `IMAGE_SIZE` without metadata. Transparency becomes white, as on paper."""
    rgba = ImageOps.contain(ImageOps.exif_transpose(image).convert("RGBA"), (IMAGE_SIZE, IMAGE_SIZE))
    flattened = Image.new("RGB", rgba.size, "white")
    flattened.paste(rgba, mask=rgba)
    buffer = io.BytesIO()
    flattened.save(buffer, "PNG")
    return buffer.getvalue()


@lru_cache(maxsize=16)
def draw_manikins(dimension: ManikinDimension, points: int) -> tuple[bytes, ...]:
    """Return PNGs for a scale of `points`, from low to high. A long scale gets evenly spaced ones."""
    count = max(count for count in range(2, MAX_MANIKIN_COUNT + 1) if not (points - 1) % (count - 1))
    return tuple(_draw_manikin(dimension, index / (count - 1)) for index in range(count))


class _Canvas:
    """Draws in coordinates from -1 to 1, with y downward, scaled by `scale` about the bottom center."""

    def __init__(self, scale: float) -> None:
        self.image = Image.new("RGB", (IMAGE_SIZE * SUPERSAMPLING,) * 2, CARD_COLOR)
        self._draw, self._scale = ImageDraw.Draw(self.image), scale

    def _to_pixels(self, x: float, y: float) -> tuple[float, float]:
        half_size = self.image.width / 2
        return half_size * (1 + self._scale * x), half_size * (2 + self._scale * (y - 1))

    def fill_ellipse(self, x: float, y: float, radius_x: float, radius_y: float, color: theme.Color) -> None:
        corners = self._to_pixels(x - radius_x, y - radius_y), self._to_pixels(x + radius_x, y + radius_y)
        self._draw.ellipse(corners, fill=color)

    def stroke_path(self, points: Iterable[tuple[float, float]], color: theme.Color) -> None:
        """Draw a line with round ends through closely spaced `points`."""
        for x, y in points:
            self.fill_ellipse(x, y, 0.034, 0.034, color)


def _draw_manikin(dimension: ManikinDimension, level: float) -> bytes:
    """Draw a head and shoulders. `level`, from 0 to 1, changes only the features of `dimension`."""
    canvas = _Canvas(scale=0.35 + 0.75 * level if dimension == "dominance" else 1)
    steps = np.linspace(-1, 1, 160).tolist()
    if dimension == "arousal":
        _draw_arousal_figure(canvas, level, steps)
    else:
        smile = 2 * level - 1 if dimension == "valence" else 0
        canvas.fill_ellipse(0, 1.08, 0.8, 0.5, FIGURE_COLOR)
        canvas.fill_ellipse(0, -0.14, 0.64, 0.64, FIGURE_COLOR)
        canvas.stroke_path(((0.33 * t, 0.15 + 0.24 * smile * (0.55 - t * t)) for t in steps), CARD_COLOR)
        for side in (-1, 1):
            canvas.fill_ellipse(0.23 * side, -0.25, 0.07, 0.08, CARD_COLOR)
            slope, arch = 0.07 * max(-smile, 0), 0.05 * max(smile, 0)
            eyebrow = ((side * (0.25 + 0.1 * t), -0.45 + slope * t - arch * (1 - t * t)) for t in steps)
            canvas.stroke_path(eyebrow, CARD_COLOR)
    return encode_scale_image(canvas.image.reduce(SUPERSAMPLING))


def _draw_arousal_figure(canvas: _Canvas, level: float, steps: list[float]) -> None:
    """As `level` rises, the eyes open, a pulse on the chest grows, and rays extend from the head."""
    head_y = -0.26
    canvas.fill_ellipse(0, 1, 0.9, 0.76, FIGURE_COLOR)
    canvas.fill_ellipse(0, head_y, 0.44, 0.44, FIGURE_COLOR)
    canvas.stroke_path(((0.11 * t, head_y + 0.23) for t in steps), CARD_COLOR)
    for side in (-1, 1):
        canvas.fill_ellipse(0.18 * side, head_y - 0.05, 0.09, 0.02 + 0.11 * level, CARD_COLOR)
    amplitude, frequency = 0.02 + 0.2 * level, math.pi * (1 + 3.5 * level)
    pulse = ((0.56 * t, 0.68 + amplitude * math.sin(frequency * t) * (1 - t**4)) for t in steps)
    canvas.stroke_path(pulse, CARD_COLOR)
    for angle in np.radians([-100, -67, -33, 33, 67, 100]) if level else ():
        radii = (0.54 + 0.11 * level * (t + 1) for t in steps)
        ray = ((radius * math.sin(angle), head_y - radius * math.cos(angle)) for radius in radii)
        canvas.stroke_path(ray, FIGURE_COLOR)
