"""Tests of contact sheet layout."""

from PIL import Image

from emospace_server.panels.theme import BACKGROUND_COLOR
from emospace_server.panorama.contact_sheets import CELL_GAP, create_contact_sheet


def test_images_keep_order_and_aspect_ratio_above_captions():
    colors = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    sheet = create_contact_sheet(((Image.new("RGB", (800, 200), c), "awe") for c in colors), 2, width=400)
    row_height = (sheet.height - CELL_GAP) // 2
    for color, (x, y) in zip(
        colors,
        [(CELL_GAP, CELL_GAP), (2 * CELL_GAP + 400, CELL_GAP), (CELL_GAP, CELL_GAP + row_height)],
        strict=True,
    ):
        assert sheet.crop((x, y, x + 400, y + 100)).getcolors() == [(40000, color)]
        assert len(sheet.crop((x, y + 100, x + 400, y + row_height)).getcolors()) > 10


def test_long_caption_is_confined_to_cell():
    sheet = create_contact_sheet([(Image.new("RGB", (8, 2)), "静けさ quiet dread " * 200)] * 2, 2, width=300)
    assert sheet.height < 300
    gutter = sheet.crop((CELL_GAP + 302, 0, 2 * CELL_GAP + 298, sheet.height))
    assert [color for _, color in gutter.getcolors()] == [BACKGROUND_COLOR]
