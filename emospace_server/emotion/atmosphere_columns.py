"""The table columns that pin atmosphere parameters: `atmosphere`, and one named after each parameter.

Names such as "contrast" are also common labels. These columns are therefore not part of a table's own schema,
and are read only for a model that renders an atmosphere.
"""

import re
from dataclasses import dataclass, field, replace

from emospace_server.atmosphere import PARAMETER_NAMES, AtmosphereOverrides, merge_overrides, parse_changes
from emospace_server.panorama.decoding import prefix_errors
from emospace_server.utils.csv import CsvRow, CsvTable
from emospace_server.utils.table_schema import Column

OVERRIDES_COLUMN = "atmosphere"
COLUMN_NAMES = (OVERRIDES_COLUMN, *PARAMETER_NAMES)


@dataclass(frozen=True)
class AtmosphereColumns:
    """The atmosphere columns of one table. Without any, it reads only `atmosphere` cells with NAME=VALUE."""

    cell_keys: dict[str, str] = field(default_factory=dict)  # the key in `CsvRow.cells`, by column name

    @classmethod
    def find(cls, table: CsvTable) -> "AtmosphereColumns":
        """Find the columns in the header of `table`. Raise `InputError` if one is repeated or misspelled."""
        columns = [Column(name) for name in COLUMN_NAMES if name not in table.schema.columns_by_name]
        schema = replace(table.schema, columns=(*columns, *table.schema.columns))
        schema.validate_header(table.header, f"{table.name}, line {table.header.line_number}")
        pairs = zip(schema.to_column_names(table.header.cells), table.column_names, strict=True)
        return cls({name: key for name, key in pairs if name in COLUMN_NAMES})

    def parse_row(
        self, row: CsvRow, defaults: AtmosphereOverrides | None = None
    ) -> AtmosphereOverrides | None:
        """Return `defaults` updated with the cells of `row`."""
        cell_keys = dict(self.cell_keys)
        if "=" in row.cells.get(OVERRIDES_COLUMN, ""):  # this is no label, so any other model must refuse it
            cell_keys[OVERRIDES_COLUMN] = OVERRIDES_COLUMN
        cells = {name: row.cells[key] for name, key in cell_keys.items() if row.cells[key]}
        text = cells.pop(OVERRIDES_COLUMN, "")
        if text and re.match(r"[\w -]+=", next_cell := row.get_next_cell(cell_keys[OVERRIDES_COLUMN])):
            raise row.create_error(
                f"atmosphere {text[:40]!r} seems to continue in the next cell; "
                f'put it in quotes: "{text[:40]}, {next_cell[:40]}"'
            )
        with prefix_errors(row.location):
            listed_values, column_values = parse_changes(text), parse_changes(cells)
        for name in column_values:
            if listed_values.get(name) is not None:
                raise row.create_error(f"{name} is given in its own column and in atmosphere; remove one")
        return merge_overrides(defaults, listed_values | column_values)
