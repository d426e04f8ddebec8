"""The edit rules and error messages of recipes."""

import pytest
from pydantic import ValidationError

from emospace_server.errors import format_error
from emospace_server.recipe import Recipe, apply_edit


@pytest.mark.parametrize("changes", [{"image": "b" * 64}, {"mood": "fear"}, {"seed": 1}, {"intensity": 0.5}])
def test_remix_and_interactive_edit_keep_same_prompt(changes):
    recipe = Recipe(mood="awe", image="a" * 64, prompt="gold light", model="klein:0")
    edited = apply_edit(recipe, changes, "final", recipe, generates_scenes=True)
    assert recipe.remix(**changes) == edited
    assert (edited.prompt is None) == bool(changes.keys() & {"image", "mood"})


@pytest.mark.parametrize("field", ["scene", "mood"])
def test_long_text_error_gives_field_length_and_limit(field):
    with pytest.raises(ValidationError) as raised:
        Recipe(**{"mood": "awe", field: "x" * 2345})
    assert (
        format_error(raised.value)
        == f"{field}: this text has 2345 characters; shorten it to at most 2000 characters"
    )
