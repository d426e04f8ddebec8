"""Dimensions, colors and text styles of rasterized panels. Lengths are in pixels of the panel's image."""

from dataclasses import dataclass

PIXELS_PER_DEGREE = 24  # at the center; a Quest 2 resolves about 20, and a Quest 3 about 25

NARROW_WIDTH, WIDE_WIDTH = 1200, 1536  # 47° and 58°; a wider line would require a head turn to read
MAX_HEIGHT = 936  # 38°; in a taller panel, corner targets subtend less than 2.5°
MARGIN = 32
WIDGET_GAP = 20  # between widgets
OPTION_GAP = 12  # between the options of one widget
ROW_HEIGHT = 68
HIT_MARGIN = 5  # a hit target extends this far beyond its control, without touching a neighbor
MIN_CONTROL_WIDTH = 80  # allows for foreshortening at the sides of a flat panel
CONTROL_RADIUS = 16
PANEL_RADIUS = 32
MIN_FONT_SIZE = 24  # an x-height of 0.55°, or 11 pixels on a Quest 2

Color = tuple[int, int, int]

# The web page's colors, slightly lighter because headset displays crush near-blacks. The grays are neutral
# so that they do not tint the stimulus being judged.
BACKGROUND_COLOR = (25, 25, 28)
BORDER_COLOR = (62, 62, 69)
INSET_COLOR = (13, 13, 14)
RAISED_COLOR = (47, 47, 53)
TRACK_COLOR = (108, 107, 114)
TEXT_COLOR = (237, 235, 231)
MUTED_TEXT_COLOR = (178, 177, 182)
PLACEHOLDER_COLOR = (138, 137, 143)
ACCENT_COLOR = (243, 207, 148)
WARNING_COLOR = (255, 168, 153)
PAD_CORNER_COLORS = ((112, 44, 42), (106, 78, 34), (38, 50, 88), (33, 78, 64))  # tense, elated, low, serene


@dataclass(frozen=True)
class TextStyle:
    """Font size in pixels, weight on the OpenType `wght` axis, and RGB color."""

    size: int
    weight: int
    color: Color


TITLE_STYLE = TextStyle(34, 600, TEXT_COLOR)
QUESTION_STYLE = TextStyle(32, 500, TEXT_COLOR)
BODY_STYLE = TextStyle(30, 450, TEXT_COLOR)
LABEL_STYLE = TextStyle(28, 500, TEXT_COLOR)
NOTE_STYLE = TextStyle(26, 450, MUTED_TEXT_COLOR)
CAPTION_STYLE = TextStyle(MIN_FONT_SIZE, 450, MUTED_TEXT_COLOR)


@dataclass(frozen=True)
class ControlStyle:
    """Colors of a control. Options are filled and buttons outlined, so Stop is not mistaken for an answer."""

    fill: Color
    text_color: Color = TEXT_COLOR
    border_color: Color = BORDER_COLOR
    border_width: int = 0


OPTION_STYLE = ControlStyle(RAISED_COLOR)
# The border distinguishes it without relying on color.
SELECTED_STYLE = ControlStyle((84, 71, 53), border_color=ACCENT_COLOR, border_width=4)
BUTTON_STYLE = ControlStyle(BACKGROUND_COLOR, border_color=(88, 88, 95), border_width=2)
PRIMARY_STYLE = ControlStyle(ACCENT_COLOR, (30, 24, 14))
DISABLED_STYLE = ControlStyle(BACKGROUND_COLOR, (108, 107, 113), (42, 42, 47), border_width=2)
TAB_STYLE = ControlStyle(INSET_COLOR, MUTED_TEXT_COLOR)
ACTIVE_TAB_STYLE = ControlStyle(RAISED_COLOR, ACCENT_COLOR)
FIELD_STYLE = ControlStyle(INSET_COLOR, border_width=2)
