"""Checks of the docs pages: links resolve, quoted commands and options exist, and example clients run."""

import re

import pytest
from typer.main import get_command

from emospace_server.cli import app
from tests.doc_parser import DOC_PAGES, extract_cli_invocations, extract_code_blocks, extract_prose
from tests.servers import REPO_ROOT, LoopbackServer

ROOT_COMMAND = get_command(app)
parametrize_pages = pytest.mark.parametrize(
    "page", DOC_PAGES, ids=lambda page: f"{page.parent.name}/{page.name}"
)


def extract_anchors(page):
    """Return the heading anchors that GitHub generates for `page`."""
    headings = re.findall(r"^#+ (.*)", extract_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_command_tree(command):
    return [
        command,
        *(
            descendant
            for child in getattr(command, "commands", {}).values()
            for descendant in list_command_tree(child)
        ),
    ]


@parametrize_pages
def test_page_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", extract_prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in extract_anchors(target), f"{name}#{anchor}"


@parametrize_pages
def test_documented_commands_and_options_exist(page):
    for arguments in extract_cli_invocations(page):
        command, remaining = ROOT_COMMAND, iter(arguments)
        while hasattr(command, "commands") and (name := next(remaining, "-")).isalpha():
            assert name in command.commands, arguments
            command = command.commands[name]
        known_options = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {argument for argument in arguments if re.match(r"--?[a-z]", argument)} <= known_options | {
            "--help"
        }, arguments


@pytest.mark.parametrize(("page", "answer_count"), [("protocols/README.md", 1), ("docs/server.md", 2)])
def test_example_client_runs(page, answer_count, tmp_path, monkeypatch):
    (example,) = extract_code_blocks(REPO_ROOT / page, "python")
    monkeypatch.chdir(tmp_path)
    with LoopbackServer(tmp_path / "data") as server:
        exec(example.replace(":8765", f":{server.port}"), {})
        assert len(server.read_answers()) == answer_count


def test_every_option_has_help():
    options = [
        (command.name, option) for command in list_command_tree(ROOT_COMMAND) for option in command.params
    ]
    assert [(name, option.name) for name, option in options if not option.help] == []
