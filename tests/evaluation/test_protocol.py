"""Tests of evaluation cases, ablation methods and baseline file lookup."""

from collections import Counter

import pytest

from emospace_server.core.config import RenderConfig
from emospace_server.emotion.descriptors import PARENTS, get_descriptor_indices, get_descriptors
from emospace_server.errors import InputError
from emospace_server.evaluation import protocol
from emospace_server.evaluation.protocol import EvaluationMethod, EvaluationScene

pytestmark = pytest.mark.backbones

CASES = protocol.create_cases([EvaluationScene(prompt) for prompt in protocol.load_scene_prompts()], seed=7)


def test_protocol_has_25_cases_per_emotion_and_one_seed_per_scene():
    assert Counter(case.parent for case in CASES) == dict.fromkeys(PARENTS, 25)
    assert len({case.name for case in CASES}) == 200
    assert len({(case.recipe.scene, case.recipe.seed) for case in CASES}) == 25
    word_counts = Counter(case.recipe.mood for case in CASES)
    assert len(word_counts) == 32 and set(word_counts.values()) == {6, 7}
    assert all(
        get_descriptors()[get_descriptor_indices()[case.recipe.mood]].parent == case.parent for case in CASES
    )
    assert protocol.ALL_EMOTION_WORDS[:: protocol.WORDS_PER_PARENT] == PARENTS


def test_each_ablation_changes_config_or_recipe():
    base_config, case = RenderConfig("klein", loras=("a",)), CASES[0]
    assert (
        len(
            {
                (variant.get_config(base_config), variant.get_recipe(case))
                for variant in map(EvaluationMethod.from_name, ["full", *protocol.ABLATION_DESCRIPTIONS])
            }
        )
        == 10
    )
    method = EvaluationMethod.from_name("Static + no-PCS")
    assert method.name == "no-pcs+static" and method.get_config(base_config).without == {"adaptation"}
    assert not method.get_recipe(case).steered and method.get_config(base_config).exact
    with pytest.raises(InputError, match="unknown --method 'no-icr'"):
        EvaluationMethod.from_name("no-icr")


def test_default_methods_ablate_agm_only_when_active():
    assert [method.name for method in protocol.get_default_methods(RenderConfig())] == [
        "full",
        "no-ipr",
        "no-pcs",
        "static",
    ]
    assert EvaluationMethod.from_name("no-agm") in protocol.get_default_methods(RenderConfig(loras=("a",)))


def test_baseline_lookup_ignores_format_and_case_and_requires_all_files(tmp_path):
    for name in ("01-Awe.JPG", "01-amusement.webp", "._01-awe.jpg", "other.png"):
        (tmp_path / name).touch()
    assert [path.name for path in protocol.find_baseline_files(tmp_path, CASES[:2])] == [
        "01-amusement.webp",
        "01-Awe.JPG",
    ]
    with pytest.raises(InputError, match="lacks 198 of the 200 images, such as 01-contentment"):
        protocol.find_baseline_files(tmp_path, CASES)
    (tmp_path / "01-awe.png").touch()
    with pytest.raises(InputError, match="more than one image named 01-awe"):
        protocol.find_baseline_files(tmp_path, CASES[:2])
