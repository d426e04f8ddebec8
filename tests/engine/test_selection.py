"""Tests of the model that "auto" selects without a GPU, and of the options that a named model refuses."""

from pathlib import Path

import pytest

from emospace_server.core.config import RenderConfig
from emospace_server.core.renderer import render_final_frame
from emospace_server.engine import factory, selection
from emospace_server.errors import InputError
from emospace_server.recipe import Recipe
from tests.fakes import FakeRenderer

PLAIN_RECIPE = Recipe(mood="awe")
FOGGY_RECIPE, PROMPTED_RECIPE = Recipe(mood="awe", atmosphere={"fog": 1}), Recipe(mood="awe", prompt="ruins")
DIFFUSION_OPTIONS = {
    "--lora": {"loras": ("a.safetensors",)},
    "--control": {"control": Path("a.png")},
    "--steering": {"steering": Path("a.safetensors")},
    "--space": {"space": Path("a.safetensors")},
    "--paper": {"paper": True},
    "--refine": {"refine": "offline"},
    "ablation": {"without": frozenset({"agm"})},
    "prompt": {"features": frozenset({"prompt"})},
    "unsteered baseline": {"features": frozenset({"unsteered baseline"})},
}


@pytest.fixture(autouse=True)
def remove_gpu(monkeypatch):
    monkeypatch.setattr(selection, "explain_missing_gpu", lambda _: "there is no GPU")


def test_auto_selects_atmosphere():
    info = factory.create_renderer(RenderConfig(exact=True, refine="off"), {}.get).info
    assert info.model_id == "atmosphere" and info.description.endswith("chosen because there is no GPU")


@pytest.mark.parametrize("name", DIFFUSION_OPTIONS)
def test_diffusion_option_selects_pocket_and_is_refused_by_atmosphere(name):
    config, reason = selection.resolve_auto_model(RenderConfig(**DIFFUSION_OPTIONS[name]))
    assert (config.model, reason) == ("pocket", f"there is no GPU, and atmosphere takes no {name}")
    with pytest.raises(InputError, match=f"atmosphere takes no {name}; use --model pocket"):
        factory.create_renderer(RenderConfig("atmosphere", **DIFFUSION_OPTIONS[name]), {}.get)


def test_overrides_are_refused_before_download_and_at_render(renderer):
    with pytest.raises(InputError, match="klein takes no atmosphere parameters; use --model atmosphere"):
        factory.validate_options(RenderConfig("klein").with_recipes([FOGGY_RECIPE]))
    with pytest.raises(InputError, match="pocket takes no atmosphere parameters"):
        render_final_frame(renderer, FOGGY_RECIPE)


def test_overrides_with_diffusion_option_are_refused():
    with pytest.raises(InputError, match="--paper cannot be combined with atmosphere parameters"):
        factory.create_renderer(RenderConfig(paper=True).with_recipes([FOGGY_RECIPE]), {}.get)


@pytest.mark.parametrize(
    ("config", "stored_model_id", "expected_model"),
    [
        (RenderConfig(), "pocket+paper", "pocket"),
        (RenderConfig(), "atmosphere", "atmosphere"),
        (RenderConfig(), "klein", "auto"),
        (RenderConfig("sdxl"), "atmosphere", "sdxl"),
        (RenderConfig(paper=True), "atmosphere", "pocket"),
        (RenderConfig().with_recipes([FOGGY_RECIPE]), "pocket", "atmosphere"),
    ],
)
def test_stored_recipe_reopens_on_its_model(config, stored_model_id, expected_model):
    assert selection.resolve_stored_model(config, stored_model_id).model == expected_model


@pytest.mark.parametrize(
    ("has_backbone", "expected_models"),
    [(False, ["auto", "auto", "atmosphere", "pocket"]), (True, ["auto", "atmosphere", "pocket"])],
)
def test_renderer_cache_loads_each_model_once(monkeypatch, has_backbone, expected_models):
    loaded_models = []

    def create_renderer(config, _load_image):
        loaded_models.append(config.model)
        return FakeRenderer(generates_scenes=has_backbone and config.model == "auto")

    monkeypatch.setattr(factory, "create_renderer", create_renderer)
    cache = factory.RendererCache(RenderConfig(), {}.get)
    for _ in range(2):
        for recipe in (PLAIN_RECIPE, PROMPTED_RECIPE, FOGGY_RECIPE):
            cache.get_renderer([recipe])
        cache.get_renderer([PLAIN_RECIPE], "pocket")
    assert loaded_models == expected_models
