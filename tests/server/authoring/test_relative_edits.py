"""End-to-end tests of relative edits in an authoring session, with the fake renderer."""

import pytest

from emospace_server import protocol as p
from emospace_server.panels.widgets import Panel
from tests.servers import LoopbackServer


def test_typed_edit_is_shown_and_undone(tmp_path):
    with LoopbackServer(tmp_path, "--renders-atmosphere") as server, server.connect_client() as author:
        original = author.render("gloom", atmosphere="fog=0.4").recipe
        author.send_input("mood", "a bit more fog, and less intense")
        edited = author.wait(p.Final).recipe
        assert edited == original.with_changes(intensity=0.65, atmosphere="fog=0.58")
        author.wait(Panel, lambda panel: "fog from 0.4 to 0.58" in panel.model_dump_json())
        author.send_input("history", "undo")
        assert author.wait(p.Final).recipe == original
        author.send_input("scene", "same but at night")
        recipe = author.wait(p.Final).recipe
        assert (recipe.scene, recipe.atmosphere.root["sun_elevation"]) == (original.scene, -19)
        author.send_input("mood", "less is more")
        assert author.wait(p.Final).recipe.mood == "less is more"


def test_weather_edit_is_refused_without_atmosphere(client):
    client.render("gloom")
    client.send_input("mood", "more fog")
    with pytest.raises(p.Refusal, match="use --model atmosphere"):
        client.wait(p.Final)
    client.send_input("mood", "less intense")
    assert client.wait(p.Final).recipe.intensity == 0.65
