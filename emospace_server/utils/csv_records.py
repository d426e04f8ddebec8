"""Splitting of CSV text into records, and detection of quotes that merge several rows into one."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from emospace_server.errors import InputError

# NUL padding, and what pasted text carries: zero-width space, direction marks, word joiner, BOM, soft hyphen.
INVISIBLE_PATTERN = re.compile("[\0\u200b\u200e\u200f\u202a\u202c\u2060\ufeff\u00ad]")
CODE_FENCE_PATTERN = re.compile(r"```\w*\s*")  # a line of Markdown, around a table copied from a chat


@dataclass(frozen=True, slots=True)
class CsvRecord:
    """One record of a CSV file.

    Attributes:
        line_number: The 1-based number of its first line.
        lines: The lines that it spans. There are several if a quoted field contains a line break.
        fields: Its fields as written.
        cells: Its fields with normalized whitespace, without the empty ones at the end.
        has_open_quote: Whether a quote that spans lines is not closed at the end of a field.
    """

    line_number: int
    lines: list[str]
    fields: list[str]
    cells: list[str]
    has_open_quote: bool

    @property
    def value_count(self) -> int:
        """The number of non-empty cells."""
        return len(self.cells) - self.cells.count("")

    def validate_quotes(self, name: str, separator: str, column_count: int) -> None:
        """Raise `InputError` if a stray quote has merged the following rows of the file `name` into it."""
        if self.has_open_quote:
            raise InputError(
                f"{name}, line {self.line_number}: the quote is never closed; "
                'add a closing " or remove the quote'
            )
        # Two stray quotes are valid CSV, but each line between them has the shape of a row.
        separator_counts = [line.count(separator) for line in self.lines if line.strip()]
        if len(separator_counts) > 1 and min(separator_counts) >= column_count - 1:
            raise InputError(
                f"{name}, line {self.line_number}: the quote is not closed until line "
                f"{self.line_number + len(self.lines) - 1}, which would merge these rows; "
                "remove the quotes, or the line breaks between them"
            )


def normalize_cell(field: str) -> str:
    """Remove invisible characters, apply NFC, and collapse each run of whitespace to one space."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE_PATTERN.sub("", field)).split())


def split_lines(text: str) -> list[str]:
    """Split `text` at CR, LF and CRLF. An empty line is appended, so that an open quote spans lines."""
    lines = io.StringIO(f"{text}\n\n", newline=None)
    return ["\n" if CODE_FENCE_PATTERN.fullmatch(line) else line for line in lines]


def iter_records(lines: list[str], separator: str) -> Iterator[CsvRecord]:
    """Yield the non-empty records of `lines`, which `split_lines` returned."""
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for fields in reader:
            record_lines, cells = lines[start : reader.line_num], list(map(normalize_cell, fields))
            while cells and not cells[-1]:
                cells.pop()
            has_open_quote = len(record_lines) > 1 and not _is_strict_csv(record_lines, separator)
            if cells or has_open_quote:
                yield CsvRecord(start + 1, record_lines, fields, cells, has_open_quote)
            start = reader.line_num
    except csv.Error:  # A field exceeds `csv.field_size_limit()`, as the rest of a large file does.
        if reader.line_num == start + 1:
            raise
        yield CsvRecord(start + 1, lines[start:], [], [], has_open_quote=True)


def _is_strict_csv(lines: list[str], separator: str) -> bool:
    """Return whether every quote in `lines` is closed at the end of a field, not counting spaces."""
    lines = [re.sub('" +', '"', line) for line in lines]
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
