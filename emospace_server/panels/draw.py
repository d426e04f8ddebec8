"""Renders a panel for headsets as a PNG with hit targets and a placement, and validates that it fits."""

import math
import threading
from pathlib import Path

import cv2
import numpy as np
from PIL.Image import Image

from emospace_server.errors import InputError
from emospace_server.panels import fonts, theme
from emospace_server.panels.layout import layout_panel
from emospace_server.panels.primitives import PanelLayout
from emospace_server.panels.rasterization import rasterize_layout
from emospace_server.panels.widgets import Drawing, Hit, Panel

PANEL_DISTANCE_M = 1.3  # approximately the focal distance of a Quest's lenses
BAND_CLEARANCE_DEG = 31  # below the horizon; the band ends at 30°
READING_PITCH_DEG = -6  # the resting gaze direction
MAX_LINES_WITH_PICTURE, MAX_LINES_WITHOUT_PICTURE = 6, 18  # per text widget
FOCAL_LENGTH_PX = math.degrees(theme.PIXELS_PER_DEGREE)  # distance from the eye to the panel

_font_lock = threading.Lock()  # FreeType faces are not thread-safe


def draw(panel: Panel, font: Path | None = None, picture: bool = True) -> Drawing:
    """Render `panel`. Any text is accepted: a missing glyph becomes □, and overlong text is truncated.

    Args:
        panel: The panel to render.
        font: A font file to prefer over the default font.
        picture: Whether a panorama is displayed. If so, the panel is placed below the band; otherwise it is
            placed straight ahead and allows longer texts.
    """
    with _font_lock:
        layout = compute_layout(panel, font, picture)
        image = rasterize_layout(layout)
    half_width, half_height = layout.width / 2 / FOCAL_LENGTH_PX, layout.height / 2 / FOCAL_LENGTH_PX
    return Drawing(
        image=_encode_png(image),
        hits=_normalize_hit_targets(layout),
        width=2 * math.degrees(math.atan(half_width)),
        height=2 * math.degrees(math.atan(half_height)),
        pitch=_compute_pitch_below_band(half_width, half_height) if picture else READING_PITCH_DEG,
        distance=PANEL_DISTANCE_M,
    )


def check(panel: Panel, font: Path | None = None, picture: bool = True) -> None:
    """Raise `InputError` if `draw` with the same arguments would not render `panel` fully and correctly."""
    with _font_lock:
        errors = compute_layout(panel, font, picture).errors
    if errors:
        raise InputError(f"screen {panel.id}: {errors[0]}")


def compute_layout(panel: Panel, font: Path | None = None, picture: bool = True) -> PanelLayout:
    """Return the layout that `draw` rasterizes for the same arguments."""
    return layout_panel(
        panel,
        fonts.load_font(font) if font else None,
        MAX_LINES_WITH_PICTURE if picture else MAX_LINES_WITHOUT_PICTURE,
    )


def _encode_png(image: Image) -> bytes:
    """Encode an RGBA image with OpenCV. Pillow tries every row filter, which takes twice as long."""
    pixels = np.frombuffer(image.tobytes("raw", "BGRA"), np.uint8).reshape(image.height, image.width, 4)
    options = (cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP)
    return cv2.imencode(".png", pixels, options)[1].tobytes()


def _normalize_hit_targets(layout: PanelLayout) -> tuple[Hit, ...]:
    return tuple(
        Hit(
            left=box.left / layout.width,
            top=box.top / layout.height,
            width=box.width / layout.width,
            height=box.height / layout.height,
            **fields,
        )
        for box, fields in layout.hit_targets
    )


def _compute_pitch_below_band(half_width: float, half_height: float) -> float:
    """Return the highest pitch, in degrees, at which the panel's top corners clear the band.

    The corners are at (±half_width, half_height, 1). Below the horizon, the ends of a straight edge have the
    highest elevation.
    """
    corner_sine = (
        math.sin(math.radians(BAND_CLEARANCE_DEG))
        * math.hypot(half_width, half_height, 1)
        / math.hypot(half_height, 1)
    )
    return -math.degrees(math.atan(half_height) + math.asin(corner_sine))
