"""Rasterizes a panel layout. Shapes and text lines are cached, because most are unchanged between draws."""

import io
import math
from functools import lru_cache

from PIL import Image, ImageDraw, ImageOps, features

from emospace_server.panels import fonts, theme
from emospace_server.panels.fonts import Font
from emospace_server.panels.primitives import Box, PanelLayout, RoundedRect, TextBox
from emospace_server.panels.theme import Color

SUPERSAMPLING = 4
BASELINE_OFFSET_EM = 0.36  # below the middle of a line, which centers capital letters
TEXT_ROTATIONS = {"up": Image.Transpose.ROTATE_90, "down": Image.Transpose.ROTATE_270}


def rasterize_layout(layout: PanelLayout) -> Image.Image:
    """Return `layout` as an RGBA image with transparent rounded corners."""
    image = _create_background(layout.width, layout.height).copy()
    for primitive in layout.primitives:
        if isinstance(primitive, RoundedRect):
            _draw_rect(image, primitive)
        elif primitive.align in TEXT_ROTATIONS:
            _draw_rotated_text(image, primitive)
        else:
            _draw_text(image, primitive)
    image.putalpha(_create_rounded_mask(layout.width, layout.height, theme.PANEL_RADIUS))
    return image


@lru_cache(maxsize=4)
def _create_background(width: int, height: int) -> Image.Image:
    image = Image.new("RGB", (width, height), theme.BORDER_COLOR)
    _draw_rect(
        image,
        RoundedRect(Box(0, 0, width, height).inset(2, 2), theme.BACKGROUND_COLOR, theme.PANEL_RADIUS - 2),
    )
    return image


def _draw_rect(image: Image.Image, rect: RoundedRect) -> None:
    width, height = round(rect.box.width), round(rect.box.height)
    if width > 0 and height > 0:
        is_solid = isinstance(rect.fill, tuple) and len(rect.fill) == 3
        fill = rect.fill if is_solid else _create_texture(rect.fill, width, height)
        mask = _create_rounded_mask(width, height, int(min(rect.radius, width / 2, height / 2)))
        image.paste(fill, (round(rect.box.left), round(rect.box.top)), mask)  # type: ignore[arg-type]


@lru_cache(maxsize=128)
def _create_rounded_mask(width: int, height: int, radius: int) -> Image.Image:
    mask = Image.new("L", (width, height), 255)
    if radius:
        diameter = 2 * radius * SUPERSAMPLING
        disc = Image.new("L", (diameter, diameter))
        ImageDraw.Draw(disc).ellipse((0, 0, diameter - 1, diameter - 1), fill=255)
        disc = disc.reduce(SUPERSAMPLING)
        for x, left in ((0, 0), (radius, width - radius)):
            for y, top in ((0, 0), (radius, height - radius)):
                mask.paste(disc.crop((x, y, x + radius, y + radius)), (left, top))
    return mask


@lru_cache(maxsize=64)
def _create_texture(source: bytes | tuple[Color, ...], width: int, height: int) -> Image.Image:
    if isinstance(source, bytes):
        return ImageOps.fit(Image.open(io.BytesIO(source)).convert("RGB"), (width, height))
    corners = Image.frombytes("RGB", (2, 2), bytes(channel for color in source for channel in color))
    return corners.resize((width, height), Image.Resampling.BILINEAR, box=(0.4, 0.4, 1.6, 1.6))


def _draw_text(image: Image.Image, text_box: TextBox) -> None:
    block, box, style = text_box.block, text_box.box, text_box.block.style
    align_fraction = {"left": 0, "center": 0.5, "right": 1, "start": int(block.rtl)}[text_box.align]
    for index, line in enumerate(block.lines):
        mask, length = _rasterize_line(line, block.font, style.size, style.weight, block.rtl)
        center_y = box.center_y - block.height / 2 + block.leading * (index + 0.5)
        left = box.left + align_fraction * (box.width - length)
        image.paste(style.color, (round(left) - style.size, round(center_y) - style.size), mask)


def _draw_rotated_text(image: Image.Image, text_box: TextBox) -> None:
    block, box = text_box.block, text_box.box
    for line in block.lines:
        mask = _rasterize_line(line, block.font, block.style.size, block.style.weight, block.rtl)[0]
        mask = mask.transpose(TEXT_ROTATIONS[text_box.align])
        corner = round(box.center_x - mask.width / 2), round(box.center_y - mask.height / 2)
        image.paste(block.style.color, corner, mask)


@lru_cache(maxsize=512)
def _rasterize_line(line: str, font: Font, size: int, weight: int, rtl: bool) -> tuple[Image.Image, float]:
    """Return the mask of `line` and its advance width in pixels.

    The mask extends one em beyond each end and above and below the line's middle, to include overhangs.
    """
    face = fonts.get_font_face(font, size, weight)
    direction = ("rtl" if rtl else "ltr") if features.check("raqm") else None
    length = face.getlength(line, direction=direction)
    mask = Image.new("L", (math.ceil(length) + 2 * size, 2 * size))
    origin = size, round(size * (1 + BASELINE_OFFSET_EM))
    ImageDraw.Draw(mask).text(origin, line, fill=255, font=face, anchor="ls", direction=direction)
    return mask, length
