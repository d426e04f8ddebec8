import json
import weakref

import pytest
import torch
from PIL import Image

from emospace_server import ASSETS
from emospace_server.panorama.encoding import to_jpeg
from emospace_server.pipelines.scene_library import SCENES, find_closest_scene
from emospace_server.pipelines.sources import SourceImageCache
from emospace_server.recipe import MAX_SEED, Recipe
from emospace_server.utils.files import compute_digest


@pytest.mark.parametrize(
    ("prompt", "scene"),
    [
        ("a mountain lake", "lake"),
        ("a snow-covered valley", "lake"),
        ("a rocky beach at low tide", "coast"),
        ("endless sand", "dunes"),
        ("deep in an old pine wood", "forest"),
        ("", "lake"),
    ],
)
def test_prompt_selects_closest_scene_with_note(prompt, scene):
    assert find_closest_scene(prompt) == (
        scene,
        f"Relighting a built-in scene: {SCENES[scene]['title']}.",
    )


@pytest.mark.parametrize("prompt", ["a subway station", "my kitchen", "inside a spaceship", "asdf"])
def test_unmatched_prompt_gets_warning_note(prompt):
    name, note = find_closest_scene(prompt)
    assert "No built-in scene is close" in note and SCENES[name]["title"] in note


def test_seed_rotates_sphere(renderer):
    first, second, last = (
        renderer.pipeline.get_source(Recipe(mood="awe", seed=seed)) for seed in (0, 1, MAX_SEED)
    )
    assert not torch.equal(first.small_log_rgb, second.small_log_rgb) and not torch.equal(
        first.small_log_rgb, last.small_log_rgb
    )


def test_every_listed_scene_is_bundled():
    assert {path.stem for path in (ASSETS / "scenes").glob("*.webp")} == set(SCENES)
    assert all(Image.open(ASSETS / "scenes" / f"{name}.webp").width >= 3072 for name in SCENES)


@pytest.mark.parametrize(("prompt", "scene"), [("a canyon", "dunes"), ("a meadow", "forest")])
def test_library_1_recipe_keeps_its_scene(renderer, prompt, scene):
    stored = {"scene": prompt, "mood": "awe", "intensity": 1, "seed": 0, "image": None, "model": "pocket"}
    source = renderer.pipeline.get_source(Recipe.model_validate_json(json.dumps(stored)))
    assert source.note == f"Relighting a built-in scene: {SCENES[scene]['title']}."


def test_sixteen_scenes_stay_cached_without_their_full_resolution_images():
    files = {}
    for index in range(16):
        file = to_jpeg(Image.new("RGB", (800, 400), (index * 15, 90, 160)))
        files[compute_digest(file)] = file
    loaded_digests = []
    sources = SourceImageCache(lambda digest: loaded_digests.append(digest) or files[digest])
    recipes = [Recipe(mood="awe", image=digest) for digest in files]
    first_source = sources.get(recipes[0])
    original = weakref.ref(first_source.load_panorama().image)
    for recipe in recipes * 3:
        sources.get(recipe)
    assert loaded_digests == list(files) and original() is None
    assert first_source.load_panorama().image.size == (800, 400)
