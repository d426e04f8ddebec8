"""The table that assigns an atmosphere to each descriptor."""

from functools import lru_cache
from pathlib import Path

from emospace_server import ASSETS
from emospace_server.atmosphere import PARAMETER_NAMES, Atmosphere, parse_parameter_value
from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.errors import InputError
from emospace_server.utils.csv import CsvRow, read_table

MOOD_TABLE_PATH = ASSETS / "atmosphere" / "moods.csv"

_parse_cell = lru_cache(1024)(parse_parameter_value)  # most values repeat, and startup waits for the table


def read_mood_table(path: Path = MOOD_TABLE_PATH) -> dict[str, Atmosphere]:
    """Return the atmosphere of each descriptor by name, in descriptor order.

    The file's rows can be in any order, and an empty cell is the neutral value.

    Raises:
        InputError: A value is invalid, or a descriptor is unknown, repeated or missing.
    """
    atmospheres: dict[str, Atmosphere] = {}
    for row in read_table(path, ["name", *PARAMETER_NAMES]):
        if (name := row["name"].lower()) not in get_descriptor_indices():
            raise row.create_error(f"name {name[:40]!r} is not in descriptors.csv; correct it")
        if name in atmospheres:
            raise row.create_error(f"name {name!r} is used twice; delete one row")
        atmospheres[name] = _parse_atmosphere(row)
    if missing_names := [name for name in get_descriptor_indices() if name not in atmospheres]:
        raise InputError(f"{path} has no row for {missing_names[0]!r}; add one for each descriptor")
    return {name: atmospheres[name] for name in get_descriptor_indices()}


def _parse_atmosphere(row: CsvRow) -> Atmosphere:
    try:
        values = {name: _parse_cell(name, row.cells[name] or None) for name in PARAMETER_NAMES}
    except InputError as error:
        raise row.create_error(str(error)) from None
    return Atmosphere.model_validate({name: value for name, value in values.items() if value is not None})
