"""Contact sheets: captioned images in a grid."""

from collections.abc import Iterable

from PIL import Image, ImageDraw

from emospace_server.panels import fonts, theme
from emospace_server.panels.typeset import TextBlock, normalize_text, typeset_text

CELL_GAP = 16  # pixels
MAX_CAPTION_LINES = 4


def create_contact_sheet(
    cells: Iterable[tuple[Image.Image, str]], column_count: int, *, title: str = "", width: int = 640
) -> Image.Image:
    """Lay out images in a grid, each above its caption.

    Args:
        cells: (image, caption) pairs in row order. Each image is resized as it is consumed, so a generator of
            large images needs little memory.
        column_count: The number of cells in a row.
        title: An optional heading above the grid.
        width: The width of a cell in pixels.
    """
    thumbnails = [
        (_resize_to_width(image, width), _layout_text(caption, theme.CAPTION_STYLE, width))
        for image, caption in cells
    ]
    rows = [thumbnails[start : start + column_count] for start in range(0, len(thumbnails), column_count)]
    heights = [max(image.height + CELL_GAP // 2 + caption.height for image, caption in row) for row in rows]
    sheet_width = CELL_GAP + max(min(column_count, len(thumbnails)), 1) * (width + CELL_GAP)
    heading = _layout_text(title, theme.TITLE_STYLE, sheet_width - 2 * CELL_GAP)
    top = CELL_GAP + (heading.height + CELL_GAP if title else 0)
    sheet = Image.new("RGB", (sheet_width, top + sum(heights) + CELL_GAP * len(rows)), theme.BACKGROUND_COLOR)
    _draw_text(sheet, heading, CELL_GAP, CELL_GAP)
    for row, height in zip(rows, heights, strict=True):
        for column, (image, caption) in enumerate(row):
            left = CELL_GAP + column * (width + CELL_GAP)
            sheet.paste(image, (left, top))
            _draw_text(sheet, caption, left, top + image.height + CELL_GAP // 2)
        top += height + CELL_GAP
    return sheet


def _resize_to_width(image: Image.Image, width: int) -> Image.Image:
    size = (width, max(1, round(image.height * width / image.width)))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _layout_text(text: str, style: theme.TextStyle, width: int) -> TextBlock:
    font = fonts.load_default_font()
    return typeset_text(
        font.replace_missing_glyphs(normalize_text(text)), font, style, width, MAX_CAPTION_LINES
    )


def _draw_text(sheet: Image.Image, block: TextBlock, left: int, top: int) -> None:
    face = fonts.get_font_face(block.font, block.style.size, block.style.weight)
    for line_index, line in enumerate(block.lines):
        ImageDraw.Draw(sheet).text((left, top + line_index * block.leading), line, block.style.color, face)
