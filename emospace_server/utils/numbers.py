"""Parsing of numbers as spreadsheets format them in any locale."""

import re

# The minus sign, the en dash, and the full-width punctuation of East Asian input methods.
ASCII_EQUIVALENTS = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\uff0c\uff05", "---+.,%")
NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"""(?P<sign>[-+]?)(?=[{decimal_mark}]?\d)
        (?P<integer>\d*|[1-9]\d{{0,2}}(?P<group>[ '’{group_mark}])\d{{3}}(?:(?P=group)\d{{3}})*)
        (?:[{decimal_mark}](?P<fraction>\d*))?
        (?P<exponent>[eE][-+]?\d+)?
        (?P<percent>[ ]?%)?""",
        re.VERBOSE,
    )
    for decimal_mark, group_mark in (".,", ",.")
}


def parse_interpretations(text: str) -> dict[str, float]:
    """Return the value of `text` under each decimal mark with which it is a number.

    "0,5" has one interpretation, "3" has two equal ones, and "1,200" has two that differ.
    """
    text, values = text.translate(ASCII_EQUIVALENTS), {}
    for decimal_mark, pattern in NUMBER_PATTERNS.items():
        if match := pattern.fullmatch(text):
            integer = "".join(filter(str.isdecimal, match["integer"]))
            value = float(f"{match['sign']}{integer}.{match['fraction'] or 0}{match['exponent'] or ''}")
            values[decimal_mark] = value / 100 if match["percent"] else value
    return values
