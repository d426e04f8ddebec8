"""Tests of the script client."""

import re

import pytest
from PIL import Image

from emospace_server import protocol as p
from emospace_server.client import Client
from emospace_server.errors import InputError
from tests.servers import REPO_ROOT, LoopbackServer


def test_documented_example_runs(tmp_path, monkeypatch):
    markdown = (REPO_ROOT / "docs/server.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", markdown, re.S)[1]
    monkeypatch.chdir(tmp_path)
    with LoopbackServer(tmp_path / "data") as server:
        exec(example.replace(f"127.0.0.1:{p.PORT}", f"127.0.0.1:{server.port}"), {})
    assert Image.open("dread.png").size == (2048, 512)
    assert [(row["name"], row["value"]) for row in server.read_answers()] == [("fit", 6), ("preference", "A")]


def test_server_error_raises_and_client_stays_usable(tmp_path):
    with LoopbackServer(tmp_path) as server, server.connect_client() as client:
        with pytest.raises(p.Refusal, match="it is empty"):
            client.render("")
        client.render("awe")
        with pytest.raises(p.Refusal, match="another take"):
            client.ask("compare")
        assert client.ask("rate") != client.ask("rate")
    with pytest.raises(InputError, match="emospace serve"):
        Client(server.ws)
