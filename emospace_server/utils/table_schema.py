"""The schema of a table, and the rules that find its header among titles and data."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from emospace_server.errors import InputError
from emospace_server.utils.csv_records import CsvRecord

MISSPELLING_SIMILARITY = 0.8  # difflib's ratio
ANNOTATION_PATTERN = re.compile(r"\s*[(\[].*")  # as in "intensity (0 to 1.5)"


@dataclass(frozen=True)
class Column:
    """A column that a table can have.

    Attributes:
        name: Its lowercase name. Case, spaces and punctuation in a header do not matter.
        synonyms: Other names that are read as `name`.
        parse: Returns the value of a non-empty cell, given the row and `name`. By default it is the text.
        content: What it holds, for error messages. By default it is `name`.
        is_ignored: Whether it only helps to recognize the header. Its cells are not validated.
    """

    name: str
    synonyms: Sequence[str] = ()
    parse: Callable[..., Any] | None = None  # called with the `CsvRow` and the column name
    content: str = ""
    is_ignored: bool = False


@dataclass(frozen=True)
class TableSchema:
    """The columns of one kind of table.

    Attributes:
        columns: The known columns. A table can also have others.
        required: Alternative sets of column names. A header contains all names of at least one set.
        validates_other_names: Whether an unknown column is an error if it is repeated or looks misspelled.
            A schema with optional columns needs this, or a typo would silently select their defaults.
    """

    columns: Sequence[Column]
    required: Sequence[Sequence[str]]
    validates_other_names: bool = False

    @cached_property
    def columns_by_name(self) -> dict[str, Column]:
        """The columns by `Column.name`."""
        return {column.name: column for column in self.columns}

    @cached_property
    def _columns_by_key(self) -> dict[str, Column]:
        synonyms = {_to_name_key(name): column for column in self.columns for name in column.synonyms}
        return synonyms | {_to_name_key(column.name): column for column in self.columns}

    def find_column(self, cell: str) -> Column | None:
        """Return the column that the header cell `cell` names, or None."""
        return self.columns_by_name.get(cell.lower()) or self._columns_by_key.get(_to_name_key(cell))

    def to_column_names(self, cells: Sequence[str]) -> list[str]:
        """Return each header cell's `Column.name`, or its lowercase text if the column is unknown."""
        return [column.name if (column := self.find_column(cell)) else cell.lower() for cell in cells]

    def is_header(self, record: CsvRecord) -> bool:
        """Return whether `record` names all columns of a required set."""
        names = set(self.to_column_names(record.cells))
        return any(names.issuperset(required_names) for required_names in self.required)

    def find_header_index(self, records: Sequence[CsvRecord]) -> int | None:
        """Return the index of the header: the first record that names the columns and is not a title."""
        header_index, has_data = None, False
        for index, record in enumerate(records):
            if not self.is_header(record):
                has_data = header_index is not None
                if has_data and record.value_count > 1:
                    break
            elif header_index is None or self._is_title(records[header_index], record, has_data):
                header_index, has_data = index, False
            else:
                break
        return header_index

    def _is_title(self, upper: CsvRecord, lower: CsvRecord, has_rows_between: bool) -> bool:
        """Return whether `upper` is a title above the header `lower`, although both name the columns."""
        if upper.value_count == 1:
            return lower.value_count > 1 or not has_rows_between
        # In `id,role` above `P01,participant`, the required column holds data, so `upper` is the header.
        return (
            not has_rows_between
            and self._count_known_names(lower) >= self._count_known_names(upper)
            and any(self.find_column(lower.cells[index]) for index in self.find_key_indices(upper, lower))
        )

    def _count_known_names(self, record: CsvRecord) -> int:
        return sum(self.find_column(cell) is not None for cell in record.cells)

    def find_key_indices(self, header: CsvRecord, *records: CsvRecord) -> list[int]:
        """Return the indices of the required columns of `header` that all `records` are long enough for."""
        required_names = {name for names in self.required for name in names}
        length = min(len(record.cells) for record in (header, *records))
        names = self.to_column_names(header.cells[:length])
        return [index for index, name in enumerate(names) if name in required_names]

    def validate_header(self, header: CsvRecord, location: str) -> None:
        """Raise `InputError` if `header` names a column twice, or misspells one."""
        cells_by_name: dict[str, str] = {}
        for cell, name in zip(header.cells, self.to_column_names(header.cells), strict=True):
            column = self.columns_by_name.get(name)
            is_validated = not column.is_ignored if column else bool(name) and self.validates_other_names
            if is_validated and name in cells_by_name:
                content = column.content if column and column.content else repr(name[:40])
                raise InputError(
                    f"{location}: two columns could hold {content}: {cells_by_name[name][:40]!r} and "
                    f"{cell[:40]!r}; remove or rename one"
                )
            cells_by_name[name] = cell
        if not self.validates_other_names:
            return
        absent_names = {
            key: column.name
            for key, column in self._columns_by_key.items()
            if column.name not in cells_by_name
        }
        for name in cells_by_name:
            key = _to_name_key(ANNOTATION_PATTERN.sub("", name))
            if name not in self.columns_by_name and (
                matches := get_close_matches(key, absent_names, 1, MISSPELLING_SIMILARITY)
            ):
                raise InputError(
                    f"{location}: unknown column {name[:40]!r}; did you mean {absent_names[matches[0]]}? "
                    "Correct it, or give it a distinct name"
                )


def _to_name_key(name: str) -> str:
    """Return a key that is equal for `Keep layout`, `keep_layout` and `KeepLayout`."""
    return re.sub(r"[\s_\-.:*#'\"“”]", "", unicodedata.normalize("NFKC", name).casefold())
