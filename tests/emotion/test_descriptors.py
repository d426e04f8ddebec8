"""Tests of descriptor CSV parsing."""

import csv
import io

import pytest

from emospace_server import ASSETS
from emospace_server.emotion.descriptors import PARENTS, get_descriptors, read_descriptors
from emospace_server.errors import InputError

BUNDLED_CSV = (ASSETS / "descriptors.csv").read_text(encoding="utf-8")


def write_csv(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "descriptors.csv"
    path.write_bytes(text.encode(encoding))
    return path


def transform_csv(transform_row, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(map(transform_row, csv.reader(io.StringIO(BUNDLED_CSV))))
    return output.getvalue()


def test_each_parent_is_first_of_32_unique_descriptors():
    assert [descriptor.name for descriptor in get_descriptors()[::32]] == list(PARENTS)
    assert (
        len({descriptor.name for descriptor in get_descriptors()})
        == len({descriptor.gloss for descriptor in get_descriptors()})
        == 256
    )


SPREADSHEET_VARIANTS = {
    "mark and CRLF": "\ufeff" + BUNDLED_CSV.replace("\n", "\r\n"),
    "bare CR": BUNDLED_CSV.replace("\n", "\r"),
    "title and empty rows": "My moods,,\n\n" + BUNDLED_CSV.replace("\n", "\n,,,,,,\n"),
    "decimal commas": transform_csv(
        lambda row: row[:2] + [cell.replace(".", ",") for cell in row[2:5]] + row[5:], delimiter=";"
    ),
    "tabs and capitals": transform_csv(
        lambda row: [f" {cell.title()} " for cell in row[:5]] + row[5:], delimiter="\t"
    ),
    "moved and added columns": transform_csv(lambda row: ["notes", *reversed(row)]),
}


@pytest.mark.parametrize("variant", SPREADSHEET_VARIANTS)
def test_spreadsheet_variants_parse_identically(tmp_path, variant):
    assert read_descriptors(write_csv(tmp_path, SPREADSHEET_VARIANTS[variant])) == get_descriptors()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, "fear", "parent must be amusement"),
        (1, "amusement", "used twice"),
        (2, "7", "valence must be a number"),
        (3, "nan", "arousal must be a number"),
        (5, "", "gloss is empty"),
        (7, "stray", "more cells than columns"),
    ],
)
def test_invalid_cell_error_includes_line_number(tmp_path, column, value, message):
    text = transform_csv(
        lambda row: [*row[:column], value, *row[column + 1 :]] if row[1] == get_descriptors()[1].name else row
    )
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_descriptors(write_csv(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("", "utf-8", "needs a header"),
        (BUNDLED_CSV, "utf-16", "UTF-8"),
        ("\n".join(BUNDLED_CSV.splitlines()[:-1]), "utf-8", "has 255 descriptors"),
    ],
    ids=["empty", "utf-16", "short"],
)
def test_invalid_file_is_rejected(tmp_path, text, encoding, message):
    with pytest.raises(InputError, match=message):
        read_descriptors(write_csv(tmp_path, text, encoding))
