"""Tests of the recipe edit rules with a renderer that generates scenes."""

import pytest

from emospace_server.authoring import reducer
from emospace_server.authoring.dialogs import build_refinement_panel
from emospace_server.core.emotion import RefinementRound, RefinementTrace
from emospace_server.panels.draw import check
from emospace_server.recipe import Point
from tests.authoring.simulated_author import SimulatedAuthor
from tests.fakes import PROPOSER_TIMEOUT_SCENE


@pytest.fixture
def author():
    return SimulatedAuthor(generates_scenes=True)


def test_edits_keep_first_final_as_origin(author):
    origin, point = author.state.recipe.to_origin(), Point(valence=0.1, arousal=0.2)
    edits = [("pad", point, True), ("pad", point), ("mood", "fear"), ("intensity", 0.4), ("layout", 0.2)]
    for edit in [
        *edits,
        ("blend", "joy"),
        ("refinement", "veto"),
        ("anchor", "sharpen"),
        ("shape", "sphere"),
    ]:
        assert author.send_input(*edit).state.recipe.origin == origin
    assert origin.prompt.endswith("a mood of awe")


def test_restoring_first_mood_reproduces_first_picture(author):
    first = author.picture
    assert author.send_input("mood", "fear").send_input("mood", "awe").picture == first
    assert (
        author.send_input("intensity", 0.5)
        .send_input("intensity", 1, live=True)
        .send_input("intensity", 1)
        .picture
        == first
    )


@pytest.mark.parametrize("edit", [("scene", "dunes"), ("anchor", "seed")])
def test_scene_or_seed_change_resets_origin(author, edit):
    first = author.send_input("mood", "fear").send_input(*edit).state.recipe
    assert first.origin is None
    assert author.send_input("mood", "joy").state.recipe.origin == first.to_origin()


def test_photo_recipe_has_no_origin(author):
    author.state = reducer.set_source_image(author.send_input("mood", "fear").state, "a" * 64, None)
    assert author.finish_render().find_widget("layout")
    assert author.send_input("mood", "joy").state.recipe.origin is None


def test_sphere_uses_band_as_origin(author):
    band = author.state.displayed_take
    assert author.send_input("shape", "sphere").state.recipe.origin == band.recipe.to_origin()
    assert author.send_input("shape", "band").picture == band.picture


def test_unchanged_scene_keeps_picture(author):
    before = author.send_input("mood", "fear").picture
    assert author.send_input("scene", "a mountain lake").picture == before


def test_refined_prompt_persists_until_mood_or_scene_changes(author):
    prompt = author.send_input("mood", "fear").state.recipe.prompt
    assert author.send_input("intensity", 0.5).press_button("seed").state.recipe.prompt == prompt
    assert author.find_widget("refined").text == f"Refined to: {prompt}"
    assert author.send_input("mood", "joy").state.recipe.prompt.endswith("joy")
    assert author.send_input("scene", "dunes").state.recipe.prompt.startswith("dunes")


def test_refinement_rounds_are_listed_and_can_be_vetoed(author):
    author.send_input("mood", "fear").send_input("intensity", 0.5).send_input("refinement", "rounds")
    assert [widget.text for widget in author.panel.widgets[:4]] == [
        "Your words, likeness 0.20: a mountain lake",
        "Round 1, likeness 0.30: + a mood of fear",
        f"Round 2, likeness 0.40: {author.state.recipe.prompt}",
        author.state.recipe.prompt,
    ]
    assert author.press_button("veto").send_input("intensity", 0.7).state.recipe.prompt == ""
    assert author.send_input("refinement", "refine").state.recipe.prompt.endswith("fear")
    assert (
        author.send_input("refinement", "veto").send_input("mood", "joy").state.recipe.prompt.endswith("joy")
    )


def test_veto_of_first_final_replaces_origin(author):
    assert author.send_input("refinement", "veto").send_input("mood", "fear").state.recipe.origin.prompt == ""


def test_proposer_failure_is_reported(author):
    summary = author.send_input("scene", PROPOSER_TIMEOUT_SCENE).find_widget("refined")
    assert (summary.style, summary.text) == ("warning", "Refining ended early: the proposer timed out")


def test_inapplicable_controls_are_hidden(author):
    pocket = SimulatedAuthor().send_input("mood", "fear")
    assert [pocket.find_widget(name) for name in ("layout", "refined", "refinement")] == [None] * 3
    assert pocket.state.recipe.origin is None
    assert author.find_widget("layout") is None
    assert author.send_input("mood", "fear").send_input("layout", 0.3).find_widget("layout").value == 0.3


@pytest.mark.headset
def test_longest_trace_fits_vr_panel(author):
    prompt = "a mountain lake, " * 200
    steps = (
        *(RefinementRound(f"{number} {prompt}", 0.5) for number in range(8)),
        RefinementRound(prompt, 0.6),
    )
    trace = RefinementTrace(steps, "the proposer said " * 50)
    take = author.state.displayed_take.model_copy(
        update={"trace": trace, "recipe": author.state.recipe.with_changes(prompt=prompt)}
    )
    author.medium, author.state = "vr", author.state.with_changes(takes=(take,), tab="scene")
    check(author.panel)
    check(build_refinement_panel(author.state, "vr"))


@pytest.mark.parametrize(("text", "font_family"), [("雪の森", "CJK"), ("مطر", "Arabic"), ("лес", None)])
def test_vr_panel_names_missing_font_wherever_text_is_shown(text, font_family):
    author = SimulatedAuthor("vr").send_input("scene", "a lake").send_input("mood", f"awe:0.7, {text} x:0.3")
    for tab in ("feel", "blend", "takes"):
        advice = author.send_input("tabs", tab).find_widget("font")
        assert f"Noto Sans {font_family}." in advice.text if font_family else advice is None
    assert author.send_input("tabs", "scene").find_widget("font") is None
