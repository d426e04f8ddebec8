"""End-to-end tests of atmosphere overrides from a script, with the fake renderer."""

import pytest

from emospace_server import protocol as p
from emospace_server.panels.widgets import Panel
from tests.servers import LoopbackServer


def test_script_pins_parameters_and_another_model_continues_without_them(tmp_path, client):
    with LoopbackServer(tmp_path, "--renders-atmosphere") as server, server.connect_client() as author:
        final = author.render("dread at night", atmosphere="Fog=80%, sky tint=red")
        assert final.recipe.atmosphere.root == {"fog": 0.8, "sky_tint": "#ff0000"}
        assert (final.atmosphere.values.sun_elevation, final.atmosphere.words[0].text) == (-20, "at night")
        values = author.sculpt(atmosphere={"rain": 1, "fog": None}).atmosphere.values
        assert (values.rain, values.fog, values.sky_tint) == (1, 0, "#ff0000")
        with pytest.raises(p.Refusal, match=r"did you mean fog\?.*fog_tint \(a color name or #rrggbb\)$"):
            author.render(atmosphere={"fogg": 1})
        png = author.png(final)
        assert author.upload(png).recipe == final.recipe

    with pytest.raises(p.Refusal, match="takes no atmosphere parameters"):
        client.render(atmosphere="fog=1")
    client.send(p.Upload(image=png))
    with pytest.raises(p.Refusal, match="made with the model atmosphere"):
        client.wait(p.File)
    client.send(p.Input(panel="dropped", widget="actions", value="recipe"))
    assert client.wait(p.Final, lambda final: final.recipe.mood == "dread at night").recipe.atmosphere is None
    panel = client.wait(Panel, lambda panel: panel.id == "author")
    assert "fog" not in [widget.id for widget in panel.widgets]
