"""Participant codes: validation, detection of confusable codes, and roster parsing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from emospace_server.errors import InputError
from emospace_server.utils.csv import CsvRow, parse_table, to_digit_pattern
from emospace_server.utils.csv_records import normalize_cell, split_lines
from emospace_server.utils.table_schema import Column, TableSchema

MAX_CODE_LENGTH = 40  # characters
MAX_ROSTER_SIZE = 10_000
JOINERS = "\u200c\u200d"  # part of the spelling in Persian and in Indic scripts
SUMMARY_NAMES = ("total", "sum", "mean", "average", "count")
CODE_COLUMN_NAMES = (
    *("participants", "pid", "code", "id"),
    *(
        f"{noun} {suffix}"
        for noun in ("participant", "subject", "ranker", "user")
        for suffix in ("", "id", "code", "no", "nr", "number")
    ),
)
PERSONAL_COLUMN_NAMES = ("names", "full name", "first name", "last name", "surname", "email", "phone")
ROSTER_SCHEMA = TableSchema(
    columns=(
        Column("participant", CODE_COLUMN_NAMES, content="the codes"),
        Column("name", PERSONAL_COLUMN_NAMES, is_ignored=True),
    ),
    required=[["participant"]],
)


def strip_marks(text: str) -> str:
    """Remove combining marks and joiners, which `\\w` does not match although words in Hindi contain them."""
    return "".join(char for char in text if unicodedata.category(char)[0] != "M" and char not in JOINERS)


def parse_code(text: str) -> str:
    """Validate a participant code and normalize its whitespace. It remains a string: `007` is not 7."""
    text = normalize_cell(text)
    if len(text) > MAX_CODE_LENGTH or not re.fullmatch(r"\w[\w .-]*", text[:1] + strip_marks(text[1:])):
        raise InputError(
            f"{text[:MAX_CODE_LENGTH]!r} is not a valid participant code: "
            f"use up to {MAX_CODE_LENGTH} letters, digits, "
            "spaces, dots and dashes, and begin with a letter or digit"
        )
    return text


def to_comparison_key(name: str) -> str:
    """Return a key that is equal for easily confused names, such as `P1`, `p01` and `P-001`."""
    folded = unicodedata.normalize("NFKD", name).upper().casefold()
    # Accents are dropped. Vowel signs are marks of combining class 0, and distinguish words.
    characters = (
        char if unicodedata.category(char)[0] in "LMN" else " "
        for char in folded
        if not unicodedata.combining(char)
    )
    parts = re.findall(r"\d+|[^\d ]+", "".join(characters))
    return " ".join(str(int(part)) if part.isdecimal() else part for part in parts)


def parse_distinct_codes(codes: Iterable[str]) -> list[str]:
    """Return the parsed codes in order. Raise `InputError` if one is invalid or two are confusable."""
    codes_by_key: dict[str, str] = {}
    for code in codes:
        _add_code(codes_by_key, code)
    return list(codes_by_key.values())


def _add_code(codes_by_key: dict[str, str], text: str) -> None:
    code = parse_code(text)
    if (key := to_comparison_key(code)) in codes_by_key:
        raise InputError(f"code {code} could be taken for {codes_by_key[key]}; use clearly distinct codes")
    if len(codes_by_key) == MAX_ROSTER_SIZE:
        raise InputError(f"a roster can have at most {MAX_ROSTER_SIZE} participants")
    codes_by_key[key] = code


def parse_roster(data: bytes, name: str = "the roster") -> list[str]:
    """Return the participant codes in CSV `data`. Other columns may contain names, and are discarded.

    `name` identifies the file in error messages.
    """
    if not (rows := parse_table(data, name, ROSTER_SCHEMA)):
        raise InputError(f"{name} has no participant rows below its header")
    codes_by_key: dict[str, str] = {}
    for row in rows:
        if to_comparison_key(code := row["participant"]) in SUMMARY_NAMES:
            raise row.create_error(f"{code!r} looks like a summary, not a participant; delete that row")
        try:
            _add_code(codes_by_key, code)
        except InputError as error:
            raise row.create_error(str(error)) from None
    if all(re.fullmatch(r"\d+\.0", code) for code in codes_by_key.values()):
        raise rows[0].create_error(
            f"code {rows[0]['participant']} was saved as a decimal number; remove .0 from each code"
        )
    _validate_not_names(rows)
    return list(codes_by_key.values())


def _validate_not_names(rows: Sequence[CsvRow]) -> None:
    """Raise `InputError` if the codes look like full names, and another column looks like the codes."""
    if not all(re.fullmatch(r"\D+ \D+", row["participant"]) for row in rows):
        return
    for column in rows[0].cells:
        cells = [row.cells[column] for row in rows]
        if len(set(cells)) == len(cells) and _have_same_pattern(cells):
            raise rows[0].create_error(
                f"two columns could hold the codes: {rows[0]['participant']!r} looks like a name, and "
                f"{cells[0][:MAX_CODE_LENGTH]!r} like a code; "
                "keep only the codes, under the header participant"
            )


def _have_same_pattern(cells: Iterable[str]) -> bool:
    """Return whether `cells` differ only in their numbers, as P1 and P02 do."""
    patterns = set(map(to_digit_pattern, cells))
    return len(patterns) == 1 and None not in patterns


def parse_pasted_codes(text: str) -> list[str]:
    """Return the codes in typed or pasted `text`: a list of codes, or a table with a header.

    Several columns without a header are an error, because one of them may hold names.
    """
    lines = [
        [cell for field in re.split(r"[\t,;]", line) if (cell := normalize_cell(field))]
        for line in split_lines(text)
    ]
    rows, cells = list(filter(None, lines)), [cell for line in lines for cell in line]
    if any(map(ROSTER_SCHEMA.find_column, cells)):
        return parse_roster(text.encode(), "the pasted text")
    is_typed_list = len(rows) == 1 and "\t" not in text.strip()
    # Every cell has a digit and no space, so none is a name. Numbers in a column of their own may be ages.
    is_code_grid = all(re.search(r"\d", cell) and " " not in cell for cell in cells) and not all(
        len(row) > 1 and any(map(str.isdecimal, row)) for row in rows
    )
    for line_number, line in enumerate(lines, 1):
        if len(line) > 1 and not (is_typed_list or is_code_grid):
            raise InputError(
                f"line {line_number} has several columns ({', '.join(line)[:60]!r}), and one may hold names; "
                "paste only the codes, or include a header that names their column participant"
            )
        for cell in line:
            if " " in cell and _have_same_pattern(cell.split()):
                raise InputError(
                    f"line {line_number}: {cell[:60]!r} looks like several codes; separate them with commas"
                )
    return parse_distinct_codes(cells)
