"""Tests of the rating scales and their pictures."""

import io
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from emospace_server.errors import InputError
from emospace_server.panels import theme
from emospace_server.panels.draw import check, compute_layout, draw
from emospace_server.panels.primitives import RoundedRect, TextBox
from emospace_server.panels.scale_images import draw_manikins, encode_scale_image
from emospace_server.panels.widgets import AnalogScale, Likert
from tests.panels.samples import GERMAN_LABELS, create_panel, create_scale_panel

pytestmark = pytest.mark.headset


def get_targets(layout):
    return {hit["value"]: box for box, hit in layout.hit_targets if hit["widget"] == "rating"}


def get_texts(layout):
    return {" ".join(item.block.lines): item.box for item in layout.primitives if isinstance(item, TextBox)}


def decode_gray(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("L")).astype(int)


@pytest.mark.parametrize(
    ("first", "points", "row_count"), [(0, 4, 1), (-3, 7, 1), (-10, 21, 1), (0, 31, 2), (0, 101, 5)]
)
def test_each_point_has_one_target_in_reading_order(first, points, row_count):
    panel = create_scale_panel("How much?", first=first, points=points, low="None", high="All")
    check(panel)
    targets = get_targets(compute_layout(panel))
    order = sorted(targets, key=lambda value: (targets[value].top, targets[value].left))
    assert order == list(range(first, first + points))
    assert len({box.top for box in targets.values()}) == row_count


def test_each_label_and_signed_number_is_inside_its_target():
    layout = compute_layout(create_scale_panel("Frage", first=-3, labels=GERMAN_LABELS))
    texts, numbers = get_texts(layout), ["−3", "−2", "−1", "0", "+1", "+2", "+3"]
    assert not layout.errors
    for target, *names in zip(get_targets(layout).values(), GERMAN_LABELS, numbers, strict=True):
        for name in names:
            assert texts[name].center_x == pytest.approx(target.center_x)
            assert target.top < texts[name].center_y < target.bottom


def test_labels_that_are_wider_than_their_columns_move_into_the_options():
    layout = compute_layout(create_scale_panel("Frage", points=11, labels=("Unentschieden",) * 11))
    assert not layout.errors and list(get_targets(layout)) == list(range(1, 12))
    assert "11: Unentschieden" in get_texts(layout)


def test_five_pictures_are_above_every_second_of_nine_points():
    images = draw_manikins("valence", 5)
    layout = compute_layout(create_scale_panel("How?", points=9, images=images))
    boxes = {item.fill: item.box for item in layout.primitives if isinstance(item, RoundedRect)}
    targets = get_targets(layout)
    for image, value in zip(images, (1, 3, 5, 7, 9), strict=True):
        assert boxes[image].center_x == pytest.approx(targets[value].center_x)
        assert (
            targets[value].top < boxes[image].top
            and 0 < boxes[image].left < boxes[image].right < layout.width
        )


def test_invalid_label_or_picture_count_is_rejected():
    with pytest.raises(ValueError, match="7 points needs as many labels, not 2"):
        Likert(id="rating", labels=("a", "b"))
    with pytest.raises(ValueError, match="4 pictures cannot be spaced evenly over 9 points"):
        Likert(id="rating", points=9, images=(b"",) * 4)
    with pytest.raises(InputError, match="pictures has at most 21 points"):
        check(create_scale_panel("How?", points=25, images=draw_manikins("valence", 25)))


@pytest.mark.parametrize("dimension", ["valence", "arousal", "dominance"])
def test_manikins_differ_increasingly_from_the_first(dimension):
    first, *others = map(decode_gray, draw_manikins(dimension, 5))
    distances = [np.square(image - first).mean() for image in others]
    assert all(0 < smaller < larger for smaller, larger in pairwise(distances))


def test_own_picture_keeps_its_shape_on_white_and_loses_its_metadata():
    metadata, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    metadata.add_text("Author", "private")
    Image.new("RGBA", (1000, 500)).save(buffer, "PNG", pnginfo=metadata)
    png = encode_scale_image(Image.open(buffer))
    assert b"private" not in png and decode_gray(png).shape == (128, 256) and decode_gray(png).min() == 255


@pytest.mark.parametrize("value", [None, -50, 0, 20, 50])
def test_analog_knob_is_absent_until_used_and_then_at_the_position_that_sends_its_value(value):
    drawing = draw(create_panel(AnalogScale(id="rating", minimum=-50, maximum=50, value=value)))
    pixels = np.asarray(Image.open(io.BytesIO(drawing.image)).convert("RGB"))
    _, knob_columns = (pixels == theme.ACCENT_COLOR).all(axis=-1).nonzero()
    [hit] = drawing.hits
    if value is None:
        assert not knob_columns.size
    else:
        fraction = ((knob_columns.mean() + 0.5) / pixels.shape[1] - hit.left) / hit.width
        assert hit.low + fraction * (hit.high - hit.low) == pytest.approx(value, abs=0.1)
