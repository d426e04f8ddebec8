from itertools import combinations
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from emospace_server.backbones import pocket
from emospace_server.core.config import RenderConfig
from emospace_server.emotion.descriptors import get_descriptor_indices, get_descriptors
from emospace_server.pipelines.relight.draft import DraftPreviewer
from emospace_server.pipelines.relight.estimator import LightingEstimator, build_caption
from emospace_server.recipe import Point, Recipe

pytestmark = pytest.mark.backbones
SCENE = "a lake, with reeds"
NIGHT_PROMPT = f"{SCENE}, {get_descriptors()[get_descriptor_indices()['dread']].clause}, a mood of dread"


@pytest.fixture(scope="module")
def estimator(renderer):
    return renderer.pipeline.estimator


@pytest.fixture(scope="module")
def estimate_lake(renderer):
    log_rgb = renderer.pipeline.get_source(Recipe(scene="a mountain lake", mood="awe")).small_log_rgb

    def estimate_lake(estimator, mood="joy", **fields):
        return list(estimator.estimate_steps(log_rgb, Recipe(scene=SCENE, mood=mood, **fields)))[-1]

    return estimate_lake


def load_estimator(renderer, *without, **options):
    return LightingEstimator.load(
        RenderConfig("pocket", without=frozenset(without), **options), renderer.reader
    )


def compute_mean_error(first, second):
    return (first - second).abs().mean()


def test_bundled_checkpoint_output_is_unchanged(estimator):
    log_rgb = torch.randn(3, 24, 96, generator=torch.Generator().manual_seed(0)) * 0.3 - 2
    *_, lighting = estimator.estimate_steps(log_rgb, Recipe(mood="awe"))
    assert lighting.mean((1, 2)).tolist() == pytest.approx([-2.1709, -2.5546, -2.7673], abs=1e-3)


def test_caption_has_lighting_phrases_without_scene(renderer):
    def get_caption(mood="Quiet dread", **fields):
        return build_caption(Recipe(scene=SCENE, mood=mood, **fields), renderer.reader.read(mood))

    clause = get_descriptors()[get_descriptor_indices()["dread"]].clause
    assert get_caption(prompt=NIGHT_PROMPT) == get_caption(prompt=NIGHT_PROMPT, steered=False) == clause
    for prompt in (None, "", SCENE):
        assert (get_caption(prompt=prompt), get_caption(prompt=prompt, steered=False)) == ("", "quiet dread")
    assert get_caption(Point(valence=0.8, arousal=0.5), steered=False) in get_descriptor_indices()


def test_prompt_affects_lighting_and_fully_determines_baseline(estimator, estimate_lake):
    brightness = estimate_lake(estimator).mean()
    assert estimate_lake(estimator, prompt=NIGHT_PROMPT).mean() < brightness - 0.1
    baselines = [
        estimate_lake(estimator, mood, prompt=NIGHT_PROMPT, steered=False) for mood in ("joy", "fear")
    ]
    assert torch.equal(*baselines) and baselines[0].mean() < brightness - 0.5
    assert (
        compute_mean_error(*(estimate_lake(estimator, mood, steered=False) for mood in ("joy", "anger")))
        > 0.02
    )


def test_each_ablation_has_distinct_output_and_model_id(renderer, estimator, estimate_lake):
    ablations = [load_estimator(renderer, part) for part in ("tokens", "pooled", "experts", "training")]
    assert (estimator.model_id, ablations[0].model_id) == ("pocket", "pocket-tokens")
    outputs = map(estimate_lake, [estimator, *ablations])
    assert all(compute_mean_error(*pair) > 1e-3 for pair in combinations(outputs, 2))
    untrained = ablations[-1]
    assert estimate_lake(untrained, "joy").mean() > estimate_lake(untrained, "dread").mean() + 0.5


def test_lora_changes_output_and_agm_compensates(renderer, estimator, estimate_lake, tmp_path):
    torch.manual_seed(0)
    layer, path = "transformer.transformer_blocks.0.attn.to_v", tmp_path / "ink.safetensors"
    down, up = torch.randn(4, 192) / 9, torch.randn(192, 4) / 9
    save_file({f"{layer}.lora_A.weight": down, f"{layer}.lora_B.weight": up}, path)
    with_agm, without_agm = (
        load_estimator(renderer, *parts, loras=(f"{path}:0.8",)) for parts in ((), ["agm"])
    )
    assert with_agm.model_id.startswith("pocket+lora:") and without_agm.model_id == f"{with_agm.model_id}-agm"
    outputs = map(estimate_lake, (with_agm, without_agm, estimator))
    assert all(compute_mean_error(*pair) > 1e-4 for pair in combinations(outputs, 2))


@pytest.mark.parametrize("without", [(), ("training",)])
def test_low_precision_approximates_one_step_without_side_effects(
    renderer, estimate_lake, monkeypatch, without
):
    monkeypatch.setattr("emospace_server.pipelines.relight.estimator.has_bfloat16", lambda: True)
    estimator = load_estimator(renderer, *without)
    before = estimate_lake(estimator)
    assert (
        0
        < compute_mean_error(estimate_lake(estimator.low_precision), estimate_lake(estimator.one_step))
        < 0.02
    )
    assert torch.equal(estimate_lake(estimator), before)


def test_draft_previewer_uses_bundled_pocket_model(renderer, estimator, estimate_lake):
    config = RenderConfig(
        "klein", Path("klein.safetensors"), loras=("ink.safetensors",), without=frozenset({"tokens"})
    )
    draft_estimator = DraftPreviewer.load(config, renderer.reader).estimator
    assert draft_estimator.model_id == "pocket"
    assert torch.equal(estimate_lake(draft_estimator), estimate_lake(estimator))
    assert (
        pocket.is_pocket_model("pocket")
        and pocket.is_pocket_model(str(pocket.BUNDLED_PATH))
        and not pocket.is_pocket_model("klein")
    )
