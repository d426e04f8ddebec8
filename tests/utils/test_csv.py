"""Tests of CSV parsing and formula-safe CSV writing."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emospace_server.errors import InputError
from emospace_server.utils.csv import parse_table, to_csv
from emospace_server.utils.table_schema import Column, TableSchema

SCHEMA = TableSchema(
    columns=[Column("scene"), Column("emotion", ["mood"]), Column("valence"), Column("keep_layout")],
    required=[["emotion"], ["valence"]],
    validates_other_names=True,
)
EXPECTED_ROWS = [("a lake", "awe"), ("a café", "joy")]


def parse_text(text):
    return parse_table(text.encode(), "table", SCHEMA)


@given(st.text('=+-@ ;,"\t\r\na1'), st.sampled_from(",;\t"), st.booleans())
def test_no_cell_is_formula_under_any_separator(text, separator, quoted):
    written = to_csv([["first", text, "last"]], quoted=quoted)
    cells = [
        cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=separator) for cell in row
    ]
    assert not any(cell.lstrip(" ").startswith(("=", "+", "-", "@")) for cell in cells)


def test_numbers_and_plain_text_are_not_escaped():
    assert to_csv([[-0.5, "a - b", None, "=1"]]) == "-0.5,a - b,,'=1\r\n"


@pytest.mark.parametrize(
    "text",
    [
        "scene,emotion\na lake,awe\na café,joy",
        "\ufeffMOOD; Scene:\r\n;\r\nawe;a\u00a0lake\r\n\r\njoy\u200b;a cafe\u0301;;\r\n",
        'scene\temotion\r"a\nlake"\t "awe" \ra café\tjoy\r',
        "sep=|\nscene|emotion\na lake|awe\na café|joy",
        "Emotion,\nscene,emotion\na lake,awe\na café,joy",
        "Emotion\nby Ann\nscene;emotion\na lake;awe\na café;joy",
        "Moods, March\nscene,emotion\na lake,awe\na café,joy",
        "Moods\nscene,emotion\na lake,awe\nMoods\n\ufeffScene,Emotion\na café,joy",
        "Details,,Values\nid,scene,emotion\np1,a lake,awe\np2,a café,joy",
        ",scene,emotion\n0,a lake,awe\n1,a café,joy",
        "```csv\nscene,emotion\na lake,awe\na café,joy\n```",
    ],
)
def test_variants_give_same_rows_as_clean_table(text):
    assert [(row["scene"], row["emotion"]) for row in parse_text(text)] == EXPECTED_ROWS


def test_row_that_equals_title_is_kept():
    assert [row["emotion"] for row in parse_text("Awe\nemotion\nawe\njoy")] == ["awe", "joy"]


def test_location_counts_titles_empty_rows_and_quoted_line_breaks():
    rows = parse_text('Mood\rvalence,scene\r\r0.5,"a\rlake"\r1,dunes\r')
    assert [row.location for row in rows] == ["table, line 4", "table, line 6"]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("calm\n", "needs a header with the columns emotion; or valence"),
        ("mood\ncalm,warm\n", "line 2: more cells than columns .* 'calm,warm'; put text .* in quotes"),
        ('scene,emotion\na,"awe\nb,joy\n', "line 2: the quote is never closed"),
        ('scene,emotion\na,joy\nb,"awe', "line 3: the quote is never closed"),
        ('scene,emotion\na,"awe\nb,"awe:0.7, joy:0.3"\n', "line 2: the quote is never closed"),
        ('scene,emotion\na,"awe\nb,joy\nc,fear"\n', "line 2: the quote is not closed until line 4"),
        ('"Moods\nscene,emotion\na,awe\n', "line 1: the quote is never closed"),
        pytest.param('scene,emotion\na,"awe\n' + "b,joy\n" * 30_000, "line 2: the quote is never", id="long"),
        ("scene,emotion\na,awe\nmood,scene\njoy,b", "line 3: 'mood,scene' looks like a second header"),
        ("a coast,joy\nscene,emotion\ntundra,awe", "line 1: 'a coast,joy' looks like data above the header"),
        ("emotion,Mood\nawe,joy", "line 1: two columns could hold 'emotion': 'emotion' and 'Mood'"),
        ("emotion,KeepLayot\nawe,1", "line 1: unknown column 'keeplayot'; did you mean keep_layout"),
        ("emotion,Scene (text)\nawe,a", "did you mean scene"),
        ("emotion\nawe\nTotal", "line 3: 'Total' looks like a summary"),
        *(
            (f"emotion\nawe\n{cell}", "line 3: emotion is the formula error")
            for cell in ("#N/A", "#NAME?", "#DIV/0!", "#BEZUG!", "Err:502", "#####")
        ),
    ],
)
def test_ambiguous_table_error_names_line_and_cause(text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_text(text)


@pytest.mark.parametrize(
    ("cells", "maximum", "expected"),
    [
        (["0,5"], 1, 0.5),
        (["−.5"], 1, -0.5),
        (["50 %"], 1, 0.5),
        (["1E-02"], 1, 0.01),
        (["\uff11\uff0e\uff15"], 2, 1.5),
        (["1,200"], 2, 1.2),
        (["0,125"], 10**7, 0.125),
        (["1,200", "0,5"], 10**7, 1.2),
        (["1,200", "0.5"], 10**7, 1200),
        (["1\u202f200"], 10**7, 1200),
        (["1.200.000"], 10**7, 1_200_000),
        (["1,200.5"], 10**7, 1200.5),
    ],
)
def test_number_is_disambiguated_by_range_and_other_cells(cells, maximum, expected):
    row, *_ = parse_text("\n".join(["valence;scene", *cells]))
    assert row.parse_number("valence", -1, maximum) == expected


@pytest.mark.parametrize(
    ("cell", "expected_error"),
    [
        ("1,200", "valence '1,200' is ambiguous; write 1200"),
        ("1.200", "valence '1.200' is ambiguous; write 1200"),
        *((cell, "must be a number from 0 to 5000") for cell in ("nan", "1_0", "1,2,3", "-", "1e999")),
    ],
)
def test_ambiguous_or_invalid_number_is_rejected(cell, expected_error):
    [row] = parse_text(f"valence;scene\n{cell}")
    with pytest.raises(InputError, match=expected_error):
        row.parse_number("valence", 0, 5000)


@pytest.mark.parametrize("name", ["a b.jpg", "a\u202fb.jpg"])
def test_file_is_found_with_exact_or_normalized_whitespace(tmp_path, name):
    (tmp_path / name).touch()
    [row] = parse_text('emotion,scene\nawe,""".\\a\u202fb.jpg"""')
    assert row.find_file("scene", tmp_path) == tmp_path / name
