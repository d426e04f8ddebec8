"""The recipe's `projection` and `fov`: parsing, edit rules, and the JSON of recipes that do not set them."""

import pytest
from pydantic import ValidationError

from emospace_server.core.geometry import SPHERE_FOV
from emospace_server.errors import format_error
from emospace_server.recipe import Recipe, apply_edit

IMAGE, OTHER_IMAGE = "a" * 64, "b" * 64
CYLINDER = Recipe(mood="awe", image=IMAGE, projection="cylinder", fov="360x90")
RELEASE_0_2_1_JSON = (
    f'{{"scene":"","mood":"awe","intensity":1.0,"seed":0,"image":"{IMAGE}","model":"pocket","prompt":null,'
    '"steered":true,"origin":null,"keep_layout":0.7,"full_sphere":false,"sharp":false,"library":2}'
)


def test_recipe_without_override_keeps_its_json():
    recipe = Recipe.model_validate_json(RELEASE_0_2_1_JSON)
    assert recipe == Recipe(mood="awe", image=IMAGE, library=2)
    assert recipe == CYLINDER.with_changes(projection=None, library=2)
    assert recipe.model_dump_json() == RELEASE_0_2_1_JSON


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("360x180", "360x180"),
        (" 200.5° × 60° ", "200.5x60"),
        ("120 X 45", "120x45"),
        ("360", "360"),
        (70, "70"),
        ((180, 180), "180x180"),
        (SPHERE_FOV, "360x180"),
    ],
)
def test_fov_is_parsed_and_survives_json(value, expected):
    recipe = CYLINDER.with_changes(projection="equirect", fov=value)
    assert str(recipe.fov) == expected
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fov": "wide"}, "fov: expected WIDTHxHEIGHT or WIDTH in degrees, such as 360x90, got 'wide'"),
        (
            {"fov": "4096x2048"},
            "fov: expected 1 to 360 degrees wide and 1 to 180 degrees high, got 4096x2048",
        ),
        ({"fov": "90x0"}, "got 90x0"),
        ({"fov": "360x180"}, "projection cylinder is less than 180 degrees high, got fov 360x180"),
        ({"projection": "flat", "fov": "180"}, "projection flat spans less than 180 degrees, got fov 180"),
        ({"projection": "cubemap", "fov": "90x90"}, "projection cubemap always spans 360x180, got fov 90x90"),
        (
            {"image": None, "projection": "flat"},
            "projection flat describes an input image, but there is none",
        ),
    ],
)
def test_invalid_override_is_rejected(changes, message):
    with pytest.raises(ValidationError) as error:
        CYLINDER.with_changes(**changes)
    assert message in format_error(error.value)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"mood": "fear", "seed": 3, "image": IMAGE}, ("cylinder", "360x90")),
        ({"image": OTHER_IMAGE}, (None, "None")),
        ({"image": None}, (None, "None")),
        ({"image": OTHER_IMAGE, "projection": "cylinder"}, ("cylinder", "None")),
        ({"projection": "cubemap"}, ("cubemap", "None")),
        ({"fov": "180"}, ("cylinder", "180")),
    ],
)
def test_override_belongs_to_the_image(changes, expected):
    edited = apply_edit(CYLINDER, changes, "final", None, generates_scenes=False)
    for recipe in (edited, CYLINDER.remix(**changes)):
        assert (recipe.projection, str(recipe.fov)) == expected


def test_new_scene_in_a_session_resets_the_override():
    recipe = apply_edit(CYLINDER, {"scene": "a lake"}, "final", None, generates_scenes=False)
    assert recipe == Recipe(scene="a lake", mood="awe")
