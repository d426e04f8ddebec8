"""The wording of counts, lists and statistics in the report and in messages."""

from collections.abc import Iterable, Mapping
from typing import Any

MISSING_VALUE_TEXT = "–"
MEDIUM_LABELS = {"vr": "VR", "desktop": "Desktop"}


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 pair" or "1,200 pairs"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def join_with_and(parts: Iterable[str]) -> str:
    """Join one or more `parts` as "a, b and c"."""
    *leading, last = parts
    return f"{', '.join(leading)} and {last}" if leading else last


def format_number(value: float | None, unit: str = "") -> str:
    """Format a number. With `unit` "%" or " pp" (percentage points), `value` is a fraction of 1."""
    if value is None:
        return MISSING_VALUE_TEXT
    return (f"{100 * value:z.1f}{unit}" if unit else f"{value:z.2f}").replace("-", "−")


def format_exact(value: float) -> str:
    """Format a bound or a duration without trailing zeros."""
    return f"{value:.10g}".replace("-", "−")


def format_degrees(degrees: float) -> str:
    """Format degrees of freedom, with one decimal unless they are whole."""
    return format_exact(round(degrees, 1))


def format_interval(statistics: Mapping[str, Any], unit: str = "") -> str:
    """Format the interval of `statistics`, with a dagger if it is truncated to the scale."""
    if not statistics["ci95"]:
        return MISSING_VALUE_TEXT
    bounds = " to ".join(format_number(bound, unit) for bound in statistics["ci95"])
    return f"{bounds}†" if statistics.get("ci95_truncated") else bounds


def format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return MISSING_VALUE_TEXT
    return "< .001" if p_value < 0.001 else f"{p_value:.3f}".removeprefix("0")
