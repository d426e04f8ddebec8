"""Tests of the parsing of relative edits, and of their effect on a recipe."""

import pytest

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.errors import InputError
from emospace_server.evaluation.edits import evaluate_edits
from emospace_server.pipelines.atmosphere.resolution import resolve_atmosphere
from emospace_server.pipelines.edits.editor import RecipeEditor, parse_command, parse_edit
from emospace_server.recipe import Point, Recipe

READER = LazyReader()


def edit_recipe(text, mood="gloom", renders_atmosphere=True, **fields):
    recipe = Recipe(mood=mood, **fields)
    edit = RecipeEditor(READER).apply_steps(recipe, parse_edit(text), renders_atmosphere)
    return recipe.remix(**edit.changes), edit.note


def get_atmosphere(recipe):
    return resolve_atmosphere(recipe, READER).values


def test_held_out_edits_move_the_expected_parameter():
    results = evaluate_edits(READER)
    assert len(results) == 60 and sum(results.values()) >= 54


def test_new_mood_is_not_an_edit():
    moods = """less is more|dark forest dread|more or less|happier than ever|a bit down|winter|lover
        |thick fog|70% awe, 30% dread|half happy, half sad
        |no more tears|I feel less alone|too much to bear|dim light|at ease
        |the storm has passed|darker forest|nothing more
        |weniger ist mehr|dunkler Wald|dichter Nebel|不开心|太开心了|zu Hause|everything but calm||."""
    assert [text for text in (*moods.split("|"), *get_descriptor_indices()) if parse_edit(text)] == []


@pytest.mark.parametrize(
    ("text", "equivalent_text"),
    [
        ("keep everything but make it sunset", "make it sunset"),
        ("keep everything but darker", "darker"),
        ("keep everything but at night", "same but at night"),
        ("keep everything but the rain", "no rain"),
    ],
)
def test_everything_but_negates_only_a_noun(text, equivalent_text):
    recipe, note = edit_recipe(text, atmosphere="rain=0.4")
    assert note.startswith("Changed") and recipe == edit_recipe(equivalent_text, atmosphere="rain=0.4")[0]


def test_command_is_the_whole_text():
    texts = (
        "Undo that, please.",
        "go back",
        "rückgängig",
        "撤销",
        "redo it",
        "undone",
        "I can't go back",
        "",
    )
    assert list(map(parse_command, texts)) == ["undo"] * 4 + ["redo"] + [None] * 3


def test_step_size_follows_the_wording():
    texts = ("much less fog", "half the fog", "thinner fog", "10% less fog", "a bit more fog", "way more fog")
    values = [edit_recipe(text, atmosphere="fog=0.4")[0].atmosphere.root["fog"] for text in texts]
    assert values == [0.16, 0.2, 0.26, 0.36, 0.58, 0.94]


def test_edit_changes_and_reports_only_its_targets():
    recipe, note = edit_recipe(
        "less fog and rain, and less intense", atmosphere="fog=1, rain=0.6, moon=1", seed=3
    )
    assert recipe == Recipe(mood="gloom", intensity=0.65, seed=3, atmosphere="fog=0.65, rain=0.39, moon=1")
    assert note == "Changed intensity from 1 to 0.65, fog from 1 to 0.65, rain from 0.6 to 0.39."


def test_note_names_a_tint_without_its_hex_value():
    assert edit_recipe("make it warmer")[1] == "Changed light tint, fog tint."


def test_time_keeps_the_weather_and_sunshine_clears_it():
    night = get_atmosphere(edit_recipe("same but at night", atmosphere="rain=0.7, fog=0.9")[0])
    assert (night.sun_elevation, night.rain, night.fog) == (-19, 0.7, 0.9)
    sunny = get_atmosphere(edit_recipe("make it sunny", atmosphere="rain=0.7, sun_elevation=-19")[0])
    assert sunny.rain == 0 and sunny.sun_elevation > 20


@pytest.mark.parametrize(("scene", "expected_sign"), [("", -1), ("a lake at dawn", 1)])
def test_later_moves_the_sun_by_time_of_day(scene, expected_sign):
    before = get_atmosphere(Recipe(scene=scene, mood="joy")).sun_elevation
    assert (
        expected_sign * (get_atmosphere(edit_recipe("later", "joy", scene=scene)[0]).sun_elevation - before)
        > 0
    )


def test_edit_at_a_limit_changes_nothing():
    recipe, note = edit_recipe("less snow", "joy")
    assert recipe == Recipe(mood="joy") and note.startswith("Nothing changed")


@pytest.mark.parametrize(
    ("text", "mood", "expected_mood", "expected_intensity"),
    [
        ("a bit less gloomy", "gloom", "gloom", 0.8),
        ("weniger düster", "gloom", "gloom", 0.65),
        ("more hope", "gloom", "gloom:0.65, hope:0.35", 1),
        ("50% less dread", "awe:0.6, dread:0.4", "awe:0.80, dread:0.20", 1),
        ("darker", "awe", "awe:0.65, dark:0.35", 1),
    ],
)
def test_mood_edit_needs_no_atmosphere(text, mood, expected_mood, expected_intensity):
    recipe, _ = edit_recipe(text, mood, renders_atmosphere=False)
    assert recipe == Recipe(mood=expected_mood, intensity=expected_intensity)


def test_point_moves_toward_the_emotion():
    mood = edit_recipe("more sadness", Point(valence=0.2, arousal=0.1))[0].mood
    assert mood.valence < 0.2 and mood.arousal < 0.1


@pytest.mark.parametrize(
    ("text", "expected_error"), [("more fog", "use --model atmosphere"), ("more trees", "change the scene")]
)
def test_unsupported_edit_names_the_remedy(text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        edit_recipe(text, renders_atmosphere=False)


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("wärmer und weniger intensiv", "warmer and less intense"),
        ("kein Regen mehr", "no more rain"),
        ("lo mismo pero de noche", "same but at night"),
        ("plus de vent", "more wind"),
        ("немного темнее", "a bit darker"),
        ("雾少一点", "less fog"),
        ("der Nebel soll weg", "no fog"),
        ("il y a trop de vent", "less wind"),
        ("もっと暗く", "darker"),
        ("ضباب أكثر", "more fog"),
    ],
)
def test_edit_in_another_language_equals_its_translation(text, english):
    recipe, note = edit_recipe(text, atmosphere="fog=0.4, rain=0.4")
    assert note.startswith("Changed") and (recipe, note) == edit_recipe(
        english, atmosphere="fog=0.4, rain=0.4"
    )
