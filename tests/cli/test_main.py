"""Tests of the CLI entry point: output encoding, command listing and usage errors."""

import io
import re
import sys

import pytest

from emospace_server.cli import main


def test_cp1252_stdout_escapes_unencodable_characters(tmp_path, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "argv", ["emospace", "study", "init", str(tmp_path / "敬畏")])
    with pytest.raises(SystemExit) as exit_info:
        main()
    assert not exit_info.value.code and rb"\u656c\u754f" in pipe.buffer.getvalue()


@pytest.mark.parametrize(
    ("arguments", "expected_order"),
    [("", "serve generate"), ("help", "serve generate"), ("study", "init stimuli freeze simulate export")],
)
def test_group_without_subcommand_lists_commands_in_usage_order(run_cli, capsys, arguments, expected_order):
    assert not run_cli(*arguments.split())
    command_listing = capsys.readouterr().out.partition("Commands:")[2]
    assert (
        " ".join(re.findall(r"^  (\w+)", command_listing, re.MULTILINE)).startswith(expected_order)
        and "..." not in command_listing
    )


@pytest.mark.parametrize(
    ("arguments", "expected_hint"),
    [
        ("study frezee", "Did you mean 'freeze'?"),
        ("generate a mountain lake -o lake.png", "(see emospace generate -h)"),
        ("study report mystdy", "directory mystdy does not exist"),
    ],
)
def test_usage_error_prints_one_line_hint(run_cli, arguments, expected_hint):
    (line,) = run_cli(*arguments.split()).splitlines()
    assert expected_hint in line
