"""Tests of the atmosphere's controls, through the reducer and the screens."""

import pytest

from emospace_server import protocol as p
from emospace_server.atmosphere import PARAMETER_NAMES, Atmosphere
from emospace_server.authoring import reducer, screens
from emospace_server.authoring.atmosphere_widgets import PARAMETER_GROUPS
from emospace_server.authoring.state import AuthoringState
from emospace_server.core.atmosphere import AtmosphereSummary, WordMatch
from emospace_server.errors import InputError
from emospace_server.panels.draw import check, draw
from emospace_server.recipe import Point
from tests.authoring.simulated_author import SimulatedAuthor


@pytest.fixture
def author():
    return SimulatedAuthor(renders_atmosphere=True)


def get_slider_state(author, name):
    slider = author.find_widget(name)
    return slider.value, slider.pinned


def test_every_parameter_has_one_control():
    assert sorted(screens.PARAMETER_WIDGET_IDS) == sorted(PARAMETER_NAMES)


def test_slider_follows_mood_until_pinned_and_again_after_unpin(author):
    author.send_input("pad", Point(valence=0.5, arousal=0))
    assert get_slider_state(author, "sun_elevation") == (40, False)
    author.send_input("sun_elevation", 4.996, live=True)
    assert author.state.is_dragging and get_slider_state(author, "sun_elevation") == (5, True)
    author.send_input("sun_elevation", 5).send_input("pad", Point(valence=-1, arousal=1))
    assert get_slider_state(author, "sun_elevation") == (5, True)
    assert get_slider_state(author, "cloud_cover") == (1, False)
    author.send_input("sun_elevation", "auto")
    assert get_slider_state(author, "sun_elevation") == (-20, False) and not author.state.recipe.atmosphere
    author.press_button("undo").press_button("undo")
    assert get_slider_state(author, "sun_elevation") == (5, True)
    assert get_slider_state(author, "cloud_cover") == (0.5, False)
    assert AuthoringState.model_validate_json(author.state.model_dump_json()) == author.state


def test_groups_count_their_pins_and_unpin_all_removes_them(author):
    author.send_input("fog", 0.5).send_input("parameters", "color").send_input("sky_tint", "Dark red")
    labels = [option.label for option in author.find_widget("parameters").options]
    assert labels == ["Weather (1)", "Air", "Night", "Color (1)"]
    assert author.find_widget("sky_tint").value == "#8b0000"
    assert str(author.send_input("sky_tint", " ").state.recipe.atmosphere) == "fog=0.5"
    assert author.send_input("pins", "unpin").state.recipe.atmosphere is None
    assert not author.find_widget("pins").options[0].enabled


def test_out_of_range_input_is_refused_with_ranges(author):
    with pytest.raises(InputError, match=r"fog must be a number from 0 to 1, got 2.0.*\(-20 to 60\)"):
        author.send_input("fog", 2)


def test_remix_adds_pins_of_chosen_take(author):
    source_id = author.send_input("fog", 0.5).picture
    author.send_input("pins", "unpin").send_input("scene", "dunes").send_input("rain", 1)
    assert str(author.send_input("remix", source_id).state.recipe.atmosphere) == "fog=0.5, rain=1"


def test_morning_words_rename_time_of_day(author):
    summary = AtmosphereSummary(Atmosphere(sun_elevation=-5), (WordMatch("at first light", "dawn", {}),))
    assert "dusk" in [label.text for label in author.find_widget("sun_elevation").value_labels]
    author.state = author.state.with_changes(atmosphere=summary)
    assert "dawn" in [label.text for label in author.find_widget("sun_elevation").value_labels]


@pytest.mark.parametrize(
    ("medium", "tab"), [("desktop", "feel"), ("vr", "feel"), ("vr", "scene"), ("vr", "sky")]
)
def test_understood_and_unsupported_words_are_each_shown_once(medium, tab):
    author = SimulatedAuthor(medium, renders_atmosphere=True).send_input("tabs", tab)
    author.send_input("scene", "dragons at night")
    text = " ".join(widget.text for widget in author.panel.widgets if widget.type == "text")
    assert (text.count('"at night" as night'), text.count("cannot show: dragons")) == (1, 1)


@pytest.mark.headset
@pytest.mark.parametrize("group", PARAMETER_GROUPS)
def test_sky_tab_fits_and_pinning_moves_no_control(group):
    def list_slider_boxes():
        hits = draw(author.panel).hits
        return [(hit.left, hit.top, hit.width) for hit in hits if hit.action == "slide"]

    author = SimulatedAuthor("vr", renders_atmosphere=True).send_input("tabs", "sky")
    expected_boxes = author.send_input("parameters", group) and list_slider_boxes()
    author.apply_action(p.Prompt(atmosphere=Atmosphere().model_dump())).press_button("star")
    check(author.panel)
    assert list_slider_boxes() == expected_boxes


def test_session_continues_on_model_without_atmosphere():
    author = SimulatedAuthor("vr", renders_atmosphere=True).send_input("tabs", "sky").send_input("fog", 1)
    author.state = author.state.with_changes(model="fake", renders_atmosphere=False)
    tabs = author.find_widget("tabs")
    assert tabs.value == "feel" and "sky" not in [tab.id for tab in tabs.options]
    assert "without the pinned atmosphere" in author.find_widget("notes").text
    assert reducer.request_repair(author.state).recipe.atmosphere is None
    assert author.send_input("mood", "fear").state.recipe.atmosphere is None


def test_session_with_refined_prompt_continues_on_atmosphere():
    author = SimulatedAuthor(generates_scenes=True)
    assert author.state.recipe.prompt and not author.find_widget("fog")
    author.state = author.state.with_changes(model="atmosphere", invents=False, renders_atmosphere=True)
    recipe = author.send_input("fog", 1).state.recipe
    assert (recipe.prompt, recipe.origin, str(recipe.atmosphere)) == (None, None, "fog=1")
