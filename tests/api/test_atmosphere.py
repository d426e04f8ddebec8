"""Tests of atmosphere overrides in the Python API, the commands and a batch's columns."""

from pathlib import Path

import pytest

import emospace
from emospace_server.atmosphere import PARAMETER_NAMES
from emospace_server.panorama.encoding import read_embedded_recipe

pytestmark = pytest.mark.usefixtures("fake_cli")


def render_table(text, model="atmosphere", **options):
    """Run a batch, and return each row's overrides as text."""
    Path("moods.csv").write_text(text, encoding="utf-8")
    results = emospace.load(model).batch("moods.csv", "out", progress=False, **options)
    return [str(result.recipe.atmosphere or "") for result in results]


def test_picture_has_resolved_values_and_remix_merges_overrides():
    model = emospace.load("atmosphere")
    picture = model.generate("a lake at night", "awe", atmosphere={"fog": 0.8, "moon": 1})
    assert (picture.atmosphere.sun_elevation, picture.atmosphere.fog) == (-20, 0.8)
    remixed = model.remix(picture.save("lake.jpg"), atmosphere={"moon": None, "rain": 0.5})
    assert remixed.recipe.atmosphere.root == {"fog": 0.8, "rain": 0.5}
    assert model.generate("dunes", "fear", atmosphere=picture.atmosphere).atmosphere == picture.atmosphere


def test_remix_drops_inherited_prompt_for_atmosphere_only():
    recipe = emospace.Recipe(scene="a lake", mood="awe", prompt="a lake, gold light")
    assert emospace.load().remix(recipe).recipe.prompt == recipe.prompt
    assert emospace.load().remix(recipe, atmosphere="fog=1").recipe.prompt is None


def test_generate_merges_overrides_with_those_of_file(fake_cli, capsys):
    options = ("--atmosphere", "fog=0,8", "--atmosphere", "moon=1")
    assert not fake_cli("generate", "a lake", "--emotion", "awe", *options, "-o", "a.png")
    assert "Pinned: fog=0.8, moon=1" in capsys.readouterr().out
    assert not fake_cli("generate", "--from", "a.png", "--atmosphere", "moon=auto;rain=1", "-o", "b.jpg")
    assert str(read_embedded_recipe(Path("b.jpg")).atmosphere) == "fog=0.8, rain=1"
    on_pocket = ("generate", "--from", "a.png", "--model", "pocket", "-o", "c.jpg")
    assert "takes no atmosphere parameters" in fake_cli(*on_pocket)
    assert not fake_cli(*on_pocket, "--atmosphere", "auto")


@pytest.mark.parametrize("command", [("generate", "--emotion", "awe"), ("sheet",), ("batch", "moods.csv")])
def test_command_refuses_unknown_parameter_with_valid_names(fake_cli, command):
    Path("moods.csv").write_text("emotion\nawe\n")
    error = fake_cli(*command, "--atmosphere", "fogg=1", "-o", "out.png")
    assert "did you mean fog?" in error and all(name in error for name in PARAMETER_NAMES)
    assert "\n" not in error and not Path("out.png").exists()


def test_batch_row_takes_priority_over_option():
    table = "emotion;Atmosphere;Sun Elevation;fog\nawe;rain=0,5, moon=1;−2,5;\nawe;;;20%\nawe;auto;;\n"
    expected = ["sun_elevation=-2.5, fog=1, rain=0.5, moon=1", "fog=0.2", ""]
    assert render_table(table, atmosphere="fog=1") == expected


def test_label_columns_do_not_change_batch_on_model_without_atmosphere(caplog):
    render_table("emotion\nawe\n", "pocket")
    expected_paths = list(Path("out").iterdir())
    names = ["atmosphere", "window", *PARAMETER_NAMES]
    assert render_table(f"emotion,{','.join(names)}\nawe{',high' * len(names)}\n", "pocket") == [""]
    assert list(Path("out").iterdir()) == expected_paths
    assert "not used: atmosphere, window, sun_elevation" in caplog.text


@pytest.mark.parametrize(
    ("model", "table", "expected_error"),
    [
        ("pocket", "emotion,atmosphere\nawe,\nfear,fog=1\n", "takes no atmosphere parameters"),
        ("atmosphere", "emotion,contrast\nawe,high\n", "line 2: contrast must be a number from 0.5 to 1.5"),
        ("atmosphere", "emotion,atmosphere\nawe,eerie\n", "line 2: expected NAME=VALUE"),
        ("atmosphere", "emotion,sun_elevaton\nawe,5\n", "did you mean sun_elevation"),
        ("atmosphere", "emotion,sky tint,sky_tint\nawe,red,\n", "two columns"),
        ("atmosphere", "emotion,fog,atmosphere\nawe,1,fog=0\n", "fog is given in its own column"),
        ("atmosphere", "emotion,atmosphere,name\nawe,fog=1,rain=1\n", "put it in quotes"),
    ],
)
def test_invalid_table_is_refused_before_any_render(model, table, expected_error):
    with pytest.raises(emospace.InputError, match=expected_error):
        render_table(table, model)
    assert not Path("out").exists()
