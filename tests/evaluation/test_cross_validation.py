"""Tests of Stage 1's cross-validation and its baselines."""

import json

import numpy as np
import pytest

from emospace_server.errors import InputError
from emospace_server.evaluation import cross_validation
from tests.training import factories

pytestmark = pytest.mark.backbones


def test_each_image_is_held_out_once_and_never_with_a_copy_in_training():
    keys = np.array(list("abcdefgabc"))
    folds = cross_validation.split_folds(keys, 3, seed=0)
    assert sorted(index for _, held_out in folds for index in held_out) == list(range(10))
    assert all(set(keys[train]).isdisjoint(keys[held_out]) for train, held_out in folds)
    with pytest.raises(InputError, match="--folds 4 needs at least 8 distinct images, got 7"):
        cross_validation.split_folds(keys, 4, seed=0)


def test_baselines_use_training_votes_and_prompts():
    axes = np.eye(8)
    train = axes[[1, 1, 2, 2, 5, 5, 5]]
    predictions = cross_validation.predict_baselines(train, train, axes[[1, 2]], axes[::-1])
    assert {method: indices.tolist() for method, indices in predictions.items()} == {
        "linear_probe": [1, 2],
        "zero_shot": [6, 5],
        "majority": [5, 5],
    }


def test_tied_votes_count_as_correct_and_raise_chance():
    votes = np.eye(8)[[0, 0, 0, 0]]
    votes[3, :2] = 0.5
    summary = cross_validation.summarize_predictions({"a": np.array([0, 0, 1, 1])}, votes)
    margin = 3.18245 * 0.25  # t with 3 degrees of freedom, times the standard error
    assert summary["a"]["accuracy"] == pytest.approx(
        {"value": 0.75, "low": 0.75 - margin, "high": 0.75 + margin}, abs=1e-5
    )
    assert summary["chance"]["accuracy"]["value"] == 5 / 32
    assert summary["a"]["minus"]["chance"]["value"] == 0.75 - 5 / 32
    assert summary["a"]["predicted"] == {"amusement": 2, "awe": 2}


def test_command_trains_without_held_out_images_and_resumes(tmp_path, monkeypatch, capsys):
    def record_training(dataset, *args):
        training_keys.append({sample.source.key for sample in dataset.samples})
        return train_on_images(dataset, *args)

    def run_command(**options):
        cross_validation.main(
            pictures, tmp_path / "out", siglip, "none", folds=2, epochs=2, cache=tmp_path, **options
        )
        return json.loads((tmp_path / "out/accuracy.json").read_text())

    pictures, siglip = tmp_path / "pictures", str(factories.create_siglip(tmp_path / "siglip"))
    for emotion in ("awe", "anger"):
        for index in range(8):
            factories.write_image(pictures / emotion / f"{index}.png", factories.EMOTION_COLORS[emotion])
    training_keys, train_on_images = [], cross_validation.train_on_images
    monkeypatch.setattr(cross_validation, "train_on_images", record_training)
    results = run_command()
    assert [*map(len, training_keys)] == [8, 8] and training_keys[0].isdisjoint(training_keys[1])
    assert results["image_count"] == 16 and results["methods"]["linear_probe"]["accuracy"]["value"] == 1
    assert run_command() == results and capsys.readouterr().out.count("resuming") == 2
    with pytest.raises(SystemExit, match="differs in its phrases"):
        run_command(phrases=5)
