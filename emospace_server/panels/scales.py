"""Layout of the rating scales, by the conventions of controls.py."""

import io
import math
from dataclasses import replace

from PIL import Image

from emospace_server.panels import theme
from emospace_server.panels.controls import add_labeled_control, layout_heading, layout_option_grid
from emospace_server.panels.drag_controls import KNOB_DIAMETER, RAIL_HEIGHT, add_knob
from emospace_server.panels.primitives import Box, PanelLayout, create_centered_box
from emospace_server.panels.theme import HIT_MARGIN, NOTE_STYLE, OPTION_GAP, ROW_HEIGHT
from emospace_server.panels.typeset import is_rtl
from emospace_server.panels.widgets import AnalogScale, Likert

MAX_POINTS_PER_ROW = 21
DENSE_GAP = 4  # between points that would be narrower than MIN_CONTROL_WIDTH
MAX_IMAGE_SIZE = 168
MAX_LABEL_LINES = 3
POINT_LABEL_STYLE = replace(NOTE_STYLE, color=theme.TEXT_COLOR)
TICK_SIZE = (4, 32)


def format_point(value: int, minimum: int) -> str:
    """Return the text of a point. On a scale with a negative `minimum`, every value but 0 has a sign."""
    return f"{value:+}".replace("-", "\N{MINUS SIGN}") if value and minimum < 0 else str(value)


def layout_likert(layout: PanelLayout, widget: Likert, box: Box) -> float:
    """Lay out a row of points, with pictures above and labels below. A long scale takes several rows."""
    top = layout_heading(layout, widget, box)
    rtl = is_rtl(widget.low or "".join(widget.labels))
    column_count = math.ceil(widget.points / math.ceil(widget.points / MAX_POINTS_PER_ROW))
    gap = OPTION_GAP if box.get_cell_width(column_count) >= theme.MIN_CONTROL_WIDTH else DENSE_GAP
    columns = box.split([box.get_cell_width(column_count, gap)] * column_count, gap, rtl)
    if widget.images and column_count < widget.points:
        layout.errors.append(f"a scale with pictures has at most {MAX_POINTS_PER_ROW} points")
    if widget.labels and not _labels_fit(layout, widget, columns):
        return _layout_labeled_grid(layout, widget, box.get_row(top))

    for start in range(0, widget.points, column_count):
        buttons_top = top + _layout_images(layout, widget, columns, top)
        bottom = _layout_labels(layout, widget, columns, buttons_top + ROW_HEIGHT)
        for value, column in zip(widget.values[start:], columns, strict=False):
            style = theme.SELECTED_STYLE if value == widget.value else theme.OPTION_STYLE
            button = column.get_row(buttons_top, ROW_HEIGHT)
            add_labeled_control(layout, button, format_point(value, widget.first), style, padding=4)
            target = column.get_row(top, bottom - top).inset(HIT_MARGIN - min(HIT_MARGIN, gap / 2 - 0.01))
            layout.add_hit_target(target, widget.id, "press", value=value)
        top = bottom + OPTION_GAP
    if column_count < widget.points:  # the ends of a row are not those of the scale
        low, high = (
            f"{format_point(value, widget.first)} = {anchor}" if anchor else ""
            for value, anchor in ((widget.first, widget.low), (widget.values[-1], widget.high))
        )
        return _layout_anchors(layout, low, high, box.get_row(bottom), rtl)
    return _layout_anchors(layout, widget.low, widget.high, box.get_row(bottom), rtl)


def _layout_labels(layout: PanelLayout, widget: Likert, columns: list[Box], top: float) -> float:
    """Lay out the labels below a row of points whose bottom is `top`, and return their bottom."""
    bottom = top
    for index, label in enumerate(widget.labels):
        if label:
            box = _get_label_box(widget, columns, index).get_row(top + 8)
            bottom = max(bottom, layout.add_text(label, POINT_LABEL_STYLE, box, MAX_LABEL_LINES, "center"))
    return bottom


def _get_label_box(widget: Likert, columns: list[Box], index: int) -> Box:
    """Return the horizontal extent of a label: its column, and half of each neighbor that has no label."""
    column = columns[index]
    has_free_neighbors = 0 < index < widget.points - 1 and not (
        widget.labels[index - 1] or widget.labels[index + 1]
    )
    return column.inset(-column.width / 2) if has_free_neighbors else column


def _labels_fit(layout: PanelLayout, widget: Likert, columns: list[Box]) -> bool:
    """Return whether every label fits below its point. Labels below pictures must, or are an error."""
    if len(columns) < widget.points:
        return False
    blocks = (
        layout.measure_text(
            label, POINT_LABEL_STYLE, _get_label_box(widget, columns, index).width, MAX_LABEL_LINES
        )
        for index, label in enumerate(widget.labels)
    )
    return bool(widget.images) or not any(block.truncated or block.has_broken_word for block in blocks)


def _layout_labeled_grid(layout: PanelLayout, widget: Likert, box: Box) -> float:
    """Lay out each point as an option that holds its value and its label."""
    texts = [
        f"{format_point(value, widget.first)}: {label}" if label else format_point(value, widget.first)
        for value, label in zip(widget.values, widget.labels, strict=True)
    ]
    cells, text_style = layout_option_grid(layout, texts, box)
    for value, text, cell in zip(widget.values, texts, cells, strict=True):
        style = theme.SELECTED_STYLE if value == widget.value else theme.OPTION_STYLE
        add_labeled_control(layout, cell, text, style, text_style)
        layout.add_hit_target(cell, widget.id, "press", value=value)
    return _layout_anchors(layout, widget.low, widget.high, box.get_row(cells[-1].bottom), is_rtl(widget.low))


def _layout_images(layout: PanelLayout, widget: Likert, columns: list[Box], top: float) -> float:
    """Lay out the pictures above their points, and return the height that they take."""
    if not widget.images or len(columns) < widget.points:
        return 0
    stride = (widget.points - 1) // (len(widget.images) - 1)
    # A picture at an end may extend into the margin.
    max_width = min(columns[0].width + (theme.MARGIN if stride > 1 else 0), MAX_IMAGE_SIZE)
    sizes = [Image.open(io.BytesIO(image)).size for image in widget.images]
    scales = [min(max_width / width, MAX_IMAGE_SIZE / height) for width, height in sizes]
    row_height = max(scale * height for scale, (_, height) in zip(scales, sizes, strict=True))
    for image, (width, height), scale, column in zip(
        widget.images, sizes, scales, columns[::stride], strict=True
    ):
        center_y = top + row_height - scale * height / 2
        layout.add_rect(
            create_centered_box(column.center_x, center_y, scale * width, scale * height), image, 8
        )
    return row_height + OPTION_GAP


def _layout_anchors(layout: PanelLayout, low: str, high: str, box: Box, rtl: bool) -> float:
    """Lay out the words below the ends of a scale whose bottom is `box.top`."""
    if not (low or high):
        return box.top
    row = box.get_row(box.top + 8).inset(4)
    left, right = row.split([row.width * 0.4] * 2, gap=row.width * 0.2)
    left_anchor, right_anchor = (high, low) if rtl else (low, high)
    return max(
        layout.add_text(left_anchor, NOTE_STYLE, left, 2, "left"),
        layout.add_text(right_anchor, NOTE_STYLE, right, 2, "right"),
    )


def layout_analog_scale(layout: PanelLayout, widget: AnalogScale, box: Box) -> float:
    """Lay out a line with a tick at each end. It has no knob until it has a value, and no fill."""
    top = layout_heading(layout, widget, box)
    readout_row = box.get_row(top, KNOB_DIAMETER if widget.shows_value else 0)
    track = box.get_row(readout_row.bottom, ROW_HEIGHT).inset(KNOB_DIAMETER)
    layout.add_rect(track.get_row(track.center_y - RAIL_HEIGHT / 2, RAIL_HEIGHT), theme.TRACK_COLOR, 0)
    for x in (track.left, track.right):
        layout.add_rect(create_centered_box(x, track.center_y, *TICK_SIZE), theme.TRACK_COLOR, 2)
    if widget.value is not None:
        x = track.left + track.width * (widget.value - widget.minimum) / (widget.maximum - widget.minimum)
        add_knob(layout, x, track.center_y, theme.ACCENT_COLOR)
        if widget.shows_value:
            readout = create_centered_box(x, readout_row.center_y, 3.5 * KNOB_DIAMETER, readout_row.height)
            layout.add_text(
                format_point(widget.value, widget.minimum), theme.LABEL_STYLE, readout, 1, "center"
            )
    # The target extends beyond the ticks, so that the extreme values are as easy to select as any other.
    overhang = (widget.maximum - widget.minimum) * KNOB_DIAMETER / track.width
    layout.add_hit_target(
        track.inset(-KNOB_DIAMETER, -HIT_MARGIN),
        widget.id,
        "slide",
        margin=0,
        value=widget.value,
        low=widget.minimum - overhang,
        high=widget.maximum + overhang,
    )
    return _layout_anchors(layout, widget.low, widget.high, box.get_row(track.bottom - OPTION_GAP), rtl=False)
