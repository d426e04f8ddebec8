"""Tests of weather words and the choice of a built-in scene in other languages."""

import pytest

from emospace_server.pipelines import scene_library
from emospace_server.pipelines.atmosphere.resolution import select_scene
from emospace_server.pipelines.atmosphere.words import classifier
from emospace_server.pipelines.atmosphere.words.reading import find_weather_only_parts, read_text
from emospace_server.pipelines.translation import TRANSLATIONS_PATH, translate_words
from emospace_server.recipe import Recipe
from emospace_server.utils.csv import read_table


@pytest.fixture
def forbid_multilingual_encoder(monkeypatch):
    scene_library.match_scene.cache_clear()
    for module in (scene_library, classifier):
        monkeypatch.setattr(module, "embed_foreign_texts", lambda texts: pytest.fail(f"encoded {texts}"))


@pytest.mark.usefixtures("forbid_multilingual_encoder")
@pytest.mark.parametrize(
    ("text", "expected_scene", "expected_meanings"),
    [
        ("ein Wald im dichten Nebel", "forest", ["thick fog"]),
        ("una ciudad de noche, sin nubes", "city", ["night", "clear sky"]),
        ("un désert au coucher du soleil", "dunes", ["sunset"]),
        ("un'isola sotto la pioggia", "island", ["rain"]),
        ("лес в тумане", "forest", ["fog"]),
        ("下雪的森林", "forest", ["snow"]),
        ("夜の街", "city", ["night"]),
        ("비 오는 도시", "city", ["rain"]),
        ("Nacht", "lake", ["night"]),
    ],
)
def test_listed_words_select_scene_and_weather(text, expected_scene, expected_meanings):
    assert select_scene(Recipe(scene=text, mood="awe"))[0] == expected_scene
    assert [mention.meaning for mention in read_text(text, is_scene=True).mentions] == expected_meanings


def test_unlisted_words_select_scene_with_multilingual_encoder():
    assert scene_library.match_scene("hohe Bäume und Farne")[0] == "forest"


@pytest.mark.parametrize(
    ("text", "expected_scene", "expected_meanings"),
    [
        ("miasto w deszczu", "city", ["rain"]),
        ("miasto bez deszczu", "city", []),
        ("een groot bos", "forest", []),
    ],
)
def test_unlisted_language_is_read_by_multilingual_encoder(text, expected_scene, expected_meanings):
    assert select_scene(Recipe(scene=text, mood="awe"))[0] == expected_scene
    assert [mention.meaning for mention in read_text(text, is_scene=True).mentions] == expected_meanings


def test_weather_only_mood_has_no_emotion():
    assert find_weather_only_parts("dichter Nebel") == (True,)
    assert find_weather_only_parts("Angst im Nebel") == (False,)


@pytest.mark.usefixtures("forbid_multilingual_encoder")
@pytest.mark.parametrize(
    "text", ["hell", "a café in Paris", "Machu Picchu", "see the sole survivor", "a forrest"]
)
def test_english_text_is_not_translated(text):
    assert translate_words(text) == ()
    assert scene_library.match_scene(text)[0] in scene_library.SCENES


def test_every_place_is_close_to_a_scene():
    places = [
        row["english"] for row in read_table(TRANSLATIONS_PATH, ["english", "kind"]) if row["kind"] == "place"
    ]
    matches = [scene_library.match_scene(place) for place in places]
    assert {name for name, _ in matches} == scene_library.SCENES.keys()
    assert min(similarity for _, similarity in matches) >= scene_library.MIN_SCENE_SIMILARITY
