"""Layout of the slider and the pad, by the conventions of controls.py."""

from dataclasses import replace

from emospace_server.atmosphere import AUTO
from emospace_server.panels import theme
from emospace_server.panels.controls import add_labeled_control, layout_heading, measure_line_width
from emospace_server.panels.primitives import Align, Box, PanelLayout, create_centered_box
from emospace_server.panels.theme import CAPTION_STYLE, HIT_MARGIN, LABEL_STYLE, NOTE_STYLE, ROW_HEIGHT, Color
from emospace_server.panels.widgets import Pad, Slider

KNOB_DIAMETER = 36
RAIL_HEIGHT = 8
PIN_BUTTON_WIDTH = 112
SLIDER_CAPTION_HEIGHT = 32


def layout_slider(layout: PanelLayout, widget: Slider, box: Box) -> float:
    """Lay out a label, a track with a knob, and a readout in one row."""
    if widget.pinned is not None:
        return _layout_pinnable_slider(layout, widget, box)
    box = box.get_row(box.top, ROW_HEIGHT)
    label_width = min(measure_line_width(layout, widget.label, NOTE_STYLE), box.width * 0.35)
    # Reserve the width of the longest text, so the track does not move when the value changes.
    values = (widget.low, widget.high, *(label.minimum for label in widget.value_labels))
    readout_width = 0.66 * LABEL_STYLE.size * max(len(_format_value(widget, value)) for value in values)
    label, track, readout = box.split(
        [label_width, box.width - label_width - readout_width - 2 * KNOB_DIAMETER, readout_width],
        gap=KNOB_DIAMETER,
    )
    layout.add_text(widget.label, NOTE_STYLE, label, 2)
    layout.add_text(_format_value(widget, widget.value), LABEL_STYLE, readout, align="right")
    _add_track(layout, widget, track, track.center_y, theme.ACCENT_COLOR)
    return box.bottom


def _layout_pinnable_slider(layout: PanelLayout, widget: Slider, box: Box) -> float:
    """Lay out a label and a readout above a track, and a button that pins or unpins the value."""
    box = box.get_row(box.top, SLIDER_CAPTION_HEIGHT + KNOB_DIAMETER + RAIL_HEIGHT)
    slider, button = box.split([box.width - theme.OPTION_GAP - PIN_BUTTON_WIDTH, PIN_BUTTON_WIDTH])
    track = slider.inset(KNOB_DIAMETER / 2)
    label, readout = track.get_row(box.top, SLIDER_CAPTION_HEIGHT).split([track.width / 2] * 2, gap=0)
    color = theme.ACCENT_COLOR if widget.pinned else theme.MUTED_TEXT_COLOR
    layout.add_text(widget.label, LABEL_STYLE, label)
    layout.add_text(
        _format_value(widget, widget.value), replace(LABEL_STYLE, color=color), readout, align="right"
    )
    _add_track(layout, widget, track, box.bottom - KNOB_DIAMETER / 2, color)
    button = button.get_row(box.bottom - ROW_HEIGHT, ROW_HEIGHT)
    text, style = ("Unpin", theme.SELECTED_STYLE) if widget.pinned else ("Pin", theme.BUTTON_STYLE)
    add_labeled_control(layout, button, text, style)
    layout.add_hit_target(button, widget.id, "press", value=AUTO if widget.pinned else widget.value)
    return box.bottom


def _format_value(widget: Slider, value: float) -> str:
    texts = [label.text for label in widget.value_labels if label.minimum <= value]
    decimal_count = len(f"{widget.step:f}".rstrip("0").partition(".")[2])
    return texts[-1] if texts else f"{value:.{decimal_count}f}"


def _add_track(layout: PanelLayout, widget: Slider, box: Box, rail_y: float, color: Color) -> None:
    """Add a rail at `rail_y` that is filled with `color` up to its knob, and make `box` its hit target."""
    fraction = (widget.value - widget.low) / (widget.high - widget.low or 1)
    rail = box.get_row(rail_y - RAIL_HEIGHT / 2, RAIL_HEIGHT)
    filled = replace(rail, width=rail.width * min(max(fraction, 0), 1))
    layout.add_rect(rail, theme.TRACK_COLOR)
    layout.add_rect(filled, color)
    add_knob(layout, filled.right, rail_y)
    hit_box = box.inset(0, -HIT_MARGIN)
    layout.add_hit_target(
        hit_box, widget.id, "slide", margin=0, value=widget.value, low=widget.low, high=widget.high
    )


def layout_pad(layout: PanelLayout, widget: Pad, box: Box) -> float:
    """Lay out the square valence-arousal pad with its axes, pole labels and knob."""
    square = box.get_row(layout_heading(layout, widget, box), box.width)
    layout.add_rect(square, theme.PAD_CORNER_COLORS)
    axis_length = square.width - 4 * CAPTION_STYLE.size
    layout.add_rect(
        create_centered_box(square.center_x, square.center_y, 2, axis_length), theme.TRACK_COLOR, 0
    )
    layout.add_rect(
        create_centered_box(square.center_x, square.center_y, axis_length, 2), theme.TRACK_COLOR, 0
    )
    active_area = square.inset(KNOB_DIAMETER / 2 + 6, KNOB_DIAMETER / 2 + 6)
    pole_boxes: list[tuple[Box, Align]] = [
        (create_centered_box(active_area.center_x, active_area.top, axis_length, KNOB_DIAMETER), "center"),
        (create_centered_box(active_area.right, active_area.center_y, KNOB_DIAMETER, axis_length), "down"),
        (create_centered_box(active_area.center_x, active_area.bottom, axis_length, KNOB_DIAMETER), "center"),
        (create_centered_box(active_area.left, active_area.center_y, KNOB_DIAMETER, axis_length), "up"),
    ]
    for pole_label, (pole_box, align) in zip(widget.poles, pole_boxes, strict=True):
        layout.add_text(pole_label, replace(CAPTION_STYLE, color=theme.TEXT_COLOR), pole_box, align=align)
    x = active_area.center_x + active_area.width / 2 * widget.value.valence
    y = active_area.center_y - active_area.height / 2 * widget.value.arousal
    add_knob(layout, x, y)
    layout.add_hit_target(active_area, widget.id, "pad", margin=0, value=widget.value)
    return square.bottom


def add_knob(layout: PanelLayout, x: float, y: float, color: Color = theme.TEXT_COLOR) -> None:
    """Add a knob centered on (`x`, `y`)."""
    layout.add_rect(
        create_centered_box(x, y, KNOB_DIAMETER + 8, KNOB_DIAMETER + 8), theme.BACKGROUND_COLOR, KNOB_DIAMETER
    )
    layout.add_rect(create_centered_box(x, y, KNOB_DIAMETER, KNOB_DIAMETER), color, KNOB_DIAMETER)
