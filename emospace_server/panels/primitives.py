"""The result of laying out a panel: drawing primitives and hit targets, in pixels."""

from dataclasses import dataclass, field
from typing import Any, Literal

from emospace_server.panels import fonts
from emospace_server.panels.fonts import Font
from emospace_server.panels.theme import CONTROL_RADIUS, HIT_MARGIN, OPTION_GAP, Color, TextStyle
from emospace_server.panels.typeset import TextBlock, normalize_text, typeset_text

Align = Literal["start", "center", "left", "right", "up", "down"]  # "up" and "down" are vertical text


@dataclass(frozen=True)
class Box:
    """An axis-aligned rectangle in pixels, with the origin at the panel's top left."""

    left: float
    top: float
    width: float
    height: float = 0

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def center_x(self) -> float:
        return self.left + self.width / 2

    @property
    def center_y(self) -> float:
        return self.top + self.height / 2

    def inset(self, x: float, y: float = 0) -> "Box":
        """Return this box shrunk by `x` at the left and right and by `y` at the top and bottom."""
        return Box(self.left + x, self.top + y, self.width - 2 * x, self.height - 2 * y)

    def get_row(self, top: float, height: float = 0) -> "Box":
        """Return a box with the same horizontal extent and the given `top` and `height`."""
        return Box(self.left, top, self.width, height)

    def split(self, widths: list[float], gap: float = OPTION_GAP, rtl: bool = False) -> list["Box"]:
        """Return cells of the given `widths`, `gap` apart, starting at the right if `rtl`."""
        cells, offset = [], 0.0
        for width in widths:
            left = self.right - offset - width if rtl else self.left + offset
            cells.append(Box(left, self.top, width, self.height))
            offset += width + gap
        return cells

    def get_cell_width(self, cell_count: int, gap: float = OPTION_GAP) -> float:
        """Return the width of each of `cell_count` equal cells that are `gap` apart."""
        return (self.width - gap * (cell_count - 1)) / cell_count


def create_centered_box(x: float, y: float, width: float, height: float) -> Box:
    """Return a box centered on (`x`, `y`)."""
    return Box(x - width / 2, y - height / 2, width, height)


@dataclass(frozen=True)
class RoundedRect:
    """A rounded rectangle filled with a color, an image file, or a gradient between four corner colors."""

    box: Box
    fill: Color | bytes | tuple[Color, ...]
    radius: float = CONTROL_RADIUS


@dataclass(frozen=True)
class TextBox:
    """A text block, centered vertically in its box."""

    box: Box
    block: TextBlock
    align: Align


@dataclass
class PanelLayout:
    """Accumulates a panel's primitives in drawing order, its hit targets and its layout errors."""

    width: int
    font: Font | None
    max_lines: int
    has_question: bool
    height: int = 0
    primitives: list[RoundedRect | TextBox] = field(default_factory=list)
    hit_targets: list[tuple[Box, dict[str, Any]]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def measure_text(self, text: str, style: TextStyle, width: float, max_lines: int = 1) -> TextBlock:
        """Typeset `text` within `width` without adding it to the layout."""
        text = normalize_text(text)
        font = fonts.select_font(text, self.font)
        return typeset_text(font.replace_missing_glyphs(text), font, style, width, max_lines)

    def add_text(
        self, text: str, style: TextStyle, box: Box, max_lines: int = 1, align: Align = "start"
    ) -> float:
        """Add `text` and return the bottom of its box. A `box` of zero height takes the text's height."""
        block = self.measure_text(
            text, style, box.height if align in ("up", "down") else box.width, max_lines
        )
        box = box.get_row(box.top, box.height or block.height)
        self.primitives.append(TextBox(box, block, align))
        if error := fonts.find_rendering_error(normalize_text(text), block.font):
            self.errors.append(f"in {_quote_excerpt(text)}, {error}")
        elif block.truncated or block.has_broken_word:
            self.errors.append(f"{_quote_excerpt(text)} is too long for its text box; shorten it")
        return box.bottom

    def add_rect(
        self, box: Box, fill: Color | bytes | tuple[Color, ...], radius: float = CONTROL_RADIUS
    ) -> None:
        """Add a filled rectangle with corners of `radius`."""
        self.primitives.append(RoundedRect(box, fill, radius))

    def add_hit_target(
        self, box: Box, widget_id: str, action: str, margin: float = HIT_MARGIN, **fields: Any
    ) -> None:
        """Add a target that extends `margin` beyond `box`. `fields` are passed to `Hit`."""
        self.hit_targets.append(
            (box.inset(-margin, -margin), {"widget": widget_id, "action": action, **fields})
        )


def _quote_excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "…")
