"""Tests of relative edits in `remix` and in `generate --from`."""

from pathlib import Path

import pytest

import emospace
from emospace_server.errors import InputError
from emospace_server.panorama.encoding import read_embedded_recipe

pytestmark = pytest.mark.usefixtures("fake_cli")


def test_remix_applies_edit_after_changes():
    model = emospace.load("atmosphere")
    picture = model.generate("a lake", "awe", atmosphere={"fog": 0.4, "moon": 1})
    edited = model.remix(picture, "half the fog", atmosphere={"moon": None}, seed=2)
    assert edited.recipe == picture.recipe.with_changes(atmosphere="fog=0.2", seed=2)
    assert edited.notes[0] == "Changed fog from 0.4 to 0.2."
    assert model.remix(picture, emotion="less intense").recipe == picture.recipe.with_changes(intensity=0.65)
    with pytest.raises(InputError, match="edit must be a change"):
        model.remix(picture, "dark forest dread")


def test_generate_applies_edit_to_file(fake_cli, capsys):
    assert not fake_cli("generate", "a lake", "--emotion", "awe", "--atmosphere", "fog=0.4", "-o", "a.png")
    assert not fake_cli("generate", "--from", "a.png", "--edit", "half the fog", "-o", "b.png")
    assert "Changed fog from 0.4 to 0.2." in capsys.readouterr().out
    assert str(read_embedded_recipe(Path("b.png")).atmosphere) == "fog=0.2"
    assert "--from" in fake_cli("generate", "--emotion", "awe", "--edit", "darker", "-o", "c.png")
