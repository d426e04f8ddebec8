"""Clock times such as "3 pm", "18:30" and "four in the morning"."""

import re

import numpy as np

from emospace_server.pipelines.atmosphere.words.lexicon import load_lexicon

HOUR_NAMES = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_OCLOCK = r"\s*o'?\s?clock\b"
_PERIOD = r"[ap]\.?m\b|in the (?:morning|afternoon|evening)\b|(?:at|in the) night\b"
CLOCK_PATTERN = (
    rf"(?<!no )\b(?P<hour>\d\d?|{'|'.join(HOUR_NAMES)})"
    rf"(?=:[0-5]\d\b|{_OCLOCK}|(?:[:.][0-5]\d)?\s*(?:{_PERIOD}))"  # a bare number is not a time
    rf"(?:[:.](?P<minute>[0-5]\d))?(?P<oclock>{_OCLOCK})?(?:\s*(?P<period>{_PERIOD}))?"
)


def parse_hour(match: re.Match[str]) -> float | None:
    """Return the hours since midnight for a match of `CLOCK_PATTERN`, or None if its hour exceeds 24."""
    hour_text, period = match["hour"].casefold(), (match["period"] or "").casefold().replace(".", "")
    hour = int(hour_text) if hour_text.isdecimal() else HOUR_NAMES.index(hour_text) + 1
    if hour > 24:
        return None
    if hour <= 12 and (period or match["oclock"]):
        hour %= 12
        if period.endswith("night"):
            hour += 12 * (hour >= 6)
        elif period:
            hour += 12 * (period not in ("am", "in the morning"))
        else:  # "three o'clock" is a waking hour
            hour += 12 * (hour <= 7)
    return hour % 24 + int(match["minute"] or 0) / 60


def get_hour_concept(hour: float) -> str:
    """Return the name of the time of day that contains `hour`."""
    return next(name for start, name in reversed(load_lexicon().clock.concept_start_hours) if start <= hour)


def compute_sun_elevation(hour: float) -> float:
    """Return the sun's elevation in degrees at `hour`."""
    clock = load_lexicon().clock
    return round(float(np.interp(hour, clock.hours, clock.sun_elevations)), 1)
