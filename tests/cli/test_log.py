"""Tests of `emospace log`."""

import csv
import json

import pytest
from typer.testing import CliRunner

from emospace_server.cli import app
from emospace_server.storage.authoring_store import DATABASE_FILENAME, AuthoringStore
from tests.servers import LoopbackServer

MOOD = '=1+1, "kühl"\nund 静か'


@pytest.fixture(scope="module")
def run_log(tmp_path_factory):
    """A function that runs the command on the database of a running server, and returns its stdout."""
    with LoopbackServer(tmp_path_factory.mktemp("data")) as server, server.connect_client() as client:
        client.render("dread")
        client.render("calm;@now()")
        client.render(MOOD)
        client.answer(client.ask("rate"), 6)
        yield lambda *options: CliRunner().invoke(app, ["log", "--data", str(server.data), *options]).stdout


def test_csv_escapes_leading_formula(run_log, tmp_path):
    run_log("-o", str(tmp_path / "answers.csv"))
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [(row["name"], row["value"], row["mood"]) for row in csv.DictReader(file)] == [
            ("fit", "6", f"'{MOOD}")
        ]


def test_csv_escapes_formula_after_semicolon(run_log):
    assert "calm;'@now()" in run_log("takes")


def test_csv_does_not_escape_negative_numbers(run_log):
    takes = {row["mood"]: row for row in csv.DictReader(run_log("takes").splitlines(keepends=True))}
    assert float(takes["dread"]["valence"]) < 0


def test_json_lines_preserve_text(run_log):
    assert json.loads(run_log("--json"))["mood"] == MOOD
    events = map(json.loads, run_log("events", "--json").splitlines())
    assert [event["data"]["mood"] for event in events if event["type"] == "prompt"] == [
        "dread",
        "calm;@now()",
        MOOD,
    ]


def test_comparison_names_both_takes(tmp_path):
    with LoopbackServer(tmp_path) as server, server.connect_client() as client:
        first, second = client.render("dread"), client.render("joy")
        for button, value in [("compare", "A"), ("compare", "B"), ("rate", 3)]:
            client.answer(client.ask(button), value)
    rows = csv.DictReader(CliRunner().invoke(app, ["log", "--data", str(tmp_path)]).stdout.splitlines())
    assert [(row["subject"], row["mood"], row["other"], row["other_mood"]) for row in rows] == [
        (first.picture, "dread", second.picture, "joy"),
        (second.picture, "joy", first.picture, "dread"),
        (second.picture, "joy", "", ""),
    ]


def test_missing_database_fails_without_creating_files(tmp_path):
    assert "no database in" in str(CliRunner().invoke(app, ["log", "--data", str(tmp_path)]).exception)
    assert list(tmp_path.iterdir()) == []


def test_output_cannot_overwrite_database(tmp_path):
    AuthoringStore(tmp_path).close()
    result = CliRunner().invoke(
        app, ["log", "--data", str(tmp_path), "-o", str(tmp_path / DATABASE_FILENAME)]
    )
    assert "would overwrite the database" in str(result.exception)
    AuthoringStore(tmp_path).close()
