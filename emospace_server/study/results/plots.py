"""The plots that the report's figures are made of."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from emospace_server.study.results.formatting import MEDIUM_LABELS
from emospace_server.study.results.stats import StatsResult

TEXT_COLOR, MUTED_COLOR, GRID_COLOR = "#1d1c1a", "#6b675f", "#e4e0d8"
SERIES_COLORS = ("#0f6e8c", "#c8721c", "#2a8a5f", "#a34f8f", "#6a6a6a", "#b23a34")
SERIES_MARKERS = "osD^vP"  # series also differ in shape, for print and for color-blind readers
MATPLOTLIB_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "emospace",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": TEXT_COLOR,
    "axes.labelcolor": MUTED_COLOR,
    "axes.edgecolor": GRID_COLOR,
    "xtick.color": MUTED_COLOR,
    "ytick.color": TEXT_COLOR,
}
FIGURE_WIDTH = 5.2  # inches
MAX_LABEL_LENGTH = 30  # characters on one line
LEGEND_ROW_CHARACTERS = 80

SummaryRows = Mapping[str, Mapping[str, StatsResult]]  # summaries by row, then by series


def plot_means(
    rows: SummaryRows,
    scale: Sequence[float] | None,
    label: str,
    reference_values: Mapping[str, float] | None = None,
) -> Axes:
    """Plot each participant as a faint dot, behind the mean and its 95% confidence interval.

    Args:
        rows: The summaries to plot.
        scale: The least and the greatest possible value, or None for a percentage.
        label: The axis label.
        reference_values: The chance or neutral value by row name, drawn as a dashed line.
    """
    series = list(dict.fromkeys(name for row in rows.values() for name in row))
    series_per_row = max(map(len, rows.values()))
    axes = _create_axes(
        0.95 + len(rows) * (0.3 + 0.12 * series_per_row if len(rows) < 9 else 0.3 * series_per_row)
    )
    series_height, jitter = 0.76 / series_per_row, np.random.default_rng(0)
    for y, (name, row) in enumerate(rows.items()):
        if y and series_per_row > 1:
            axes.axhline(y - 0.5, color=GRID_COLOR, lw=0.8)
        if reference_values and name in reference_values:
            axes.plot(
                [reference_values[name]] * 2, [y - 0.44, y + 0.44], color=MUTED_COLOR, lw=1, ls=(0, (3, 2))
            )
        for index, (key, statistics) in enumerate(row.items()):
            center_y = y + (index - (len(row) - 1) / 2) * series_height
            color, marker = _get_series_style(series.index(key))
            jittered_y = center_y + jitter.uniform(-0.3, 0.3, statistics["n"]) * series_height
            axes.plot(statistics["values"], jittered_y, "o", color=color, alpha=0.22, ms=3.5, mew=0)
            if statistics["ci95"]:
                axes.plot(
                    statistics["ci95"], [center_y, center_y], color=color, lw=2.2, solid_capstyle="round"
                )
            if statistics["n"]:
                axes.plot(statistics["mean"], center_y, marker, color=color, ms=7.5, mec="white", mew=0.8)
    axes.set(xlim=_format_value_axis(axes.xaxis, scale), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel(textwrap.fill(label, 60))
    axes.set_yticks(range(len(rows)), [*map(_format_label, rows)])
    _add_legend(axes, series)
    return axes


def plot_changes(
    changes: Mapping[str, StatsResult], time_names: Sequence[str], scale: Sequence[float], label: str
) -> Axes:
    """Plot each participant's change as a faint line, behind each series' means and confidence intervals."""
    axes = _create_axes(3.1)
    axes.grid(False, axis="x")
    axes.grid(axis="y", color=GRID_COLOR)
    for index, change in enumerate(changes.values()):
        color, marker = _get_series_style(index)
        positions = np.array([0, 1]) + (index - (len(changes) - 1) / 2) * 0.2 / len(changes)
        if change["pairs"]:
            axes.plot(positions, np.transpose(change["pairs"]), color=color, alpha=0.2, lw=0.8, zorder=1)
            summaries = change["before"], change["after"]
            for position, summary in zip(positions, summaries, strict=True):
                if summary["ci95"]:
                    axes.plot([position] * 2, summary["ci95"], color=color, lw=2.2, solid_capstyle="round")
            means = [summary["mean"] for summary in summaries]
            axes.plot(positions, means, marker=marker, color=color, lw=2.2, ms=7.5, mec="white", mew=0.8)
    axes.set(xlim=(-0.3, 1.3), ylim=_format_value_axis(axes.yaxis, scale))
    axes.set_ylabel(textwrap.fill(label, 34))
    axes.set_xticks([0, 1], [*map(_format_label, time_names)])
    _add_legend(axes, list(changes))
    return axes


def _format_value_axis(axis: Axis, scale: Sequence[float] | None) -> tuple[float, float]:
    """Set the ticks of `axis` for `scale`, or for a percentage if it is None, and return its limits."""
    if scale:
        axis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_formatter(PercentFormatter(1))
    minimum, maximum = scale or (0, 1)
    margin = 0.03 * (maximum - minimum)
    return minimum - margin, maximum + margin


def plot_answer_distribution(media: Mapping[str, StatsResult]) -> Axes:
    """Plot the fraction of the answers that each option has, with a series for each medium."""
    codes = list(next(iter(media.values()))["counts"])
    axes, series_height = _create_axes(1.1 + 0.29 * len(codes)), 0.76 / len(media)
    for index, medium_result in enumerate(media.values()):
        fractions = [
            count / medium_result["answers"] if medium_result["answers"] else np.nan
            for count in medium_result["counts"].values()
        ]
        positions = np.arange(len(codes)) + (index - (len(media) - 1) / 2) * series_height
        axes.barh(positions, fractions, 0.9 * series_height, color=_get_series_style(index)[0])
    axes.set(ylim=(len(codes) - 0.5, -0.5), xlabel="Share of answers")
    axes.set_yticks(range(len(codes)), codes)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _add_legend(axes, list(media))
    return axes


def _format_label(name: str) -> str:
    return textwrap.fill(MEDIUM_LABELS.get(name, name).replace("_", " "), MAX_LABEL_LENGTH)


def _get_series_style(index: int) -> tuple[str, str]:
    return SERIES_COLORS[index % len(SERIES_COLORS)], SERIES_MARKERS[
        (index + index // len(SERIES_MARKERS)) % len(SERIES_MARKERS)
    ]


def _create_axes(height: float) -> Axes:
    axes = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained").subplots()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(length=0, pad=6)
    axes.grid(axis="x", color=GRID_COLOR)
    axes.set_axisbelow(True)
    return axes


def _add_legend(axes: Axes, series: Sequence[str]) -> None:
    if len(series) > 1:
        handles = [
            Line2D([], [], color=color, marker=marker, ls="")
            for color, marker in map(_get_series_style, range(len(series)))
        ]
        names = [_format_label(name) for name in series]
        column_count = min(6, max(1, LEGEND_ROW_CHARACTERS // (max(map(len, names)) + 3)))
        axes.figure.legend(
            handles, names, loc="outside upper right", ncols=column_count, frameon=False, handletextpad=0.1
        )


def to_svg(axes: Axes, width: float) -> bytes:
    """Render the figure of `axes` at `width` inches."""
    buffer, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.set_figwidth(width)
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
