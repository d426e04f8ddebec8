"""Tests of square views, LPIPS, the aesthetics predictor and the ridge models, with stub weights."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchmetrics
from PIL import Image
from pytest import approx
from safetensors.torch import save_file

from emospace_server.emotion.descriptors import PARENTS
from emospace_server.errors import InputError, ModelError
from emospace_server.evaluation import evaluators, metrics, networks
from emospace_server.evaluation.judge import EmotionClassifier, ValenceJudge
from emospace_server.evaluation.protocol import ALL_EMOTION_WORDS, EvaluationScene, create_cases
from emospace_server.evaluation.views import FeatureExtractor, crop_square_views
from emospace_server.training.labeled_images import ImageFile
from tests.training import factories

pytestmark = pytest.mark.backbones


class MeanColorEncoder:
    cache_key_parts, image_count = ("mean colour",), 0

    def encode_images(self, images):
        self.image_count += len(images)
        return torch.tensor(np.array([np.asarray(image).mean((0, 1)) for image in images])).float()


def create_noise_image(seed, size=(128, 64)):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8))


@pytest.mark.parametrize(("size", "count"), [((256, 64), 4), ((64, 64), 1), ((96, 64), 2), ((64, 150), 3)])
def test_square_views_cover_both_ends(size, count):
    image = create_noise_image(0, size)
    views = crop_square_views(image)
    assert [view.size for view in views] == [(64, 64)] * count
    assert views[0].getpixel((0, 0)) == image.getpixel((0, 0))
    assert views[-1].getpixel((63, 63)) == image.getpixel((size[0] - 1, size[1] - 1))


def test_features_include_band_edge_and_are_cached(tmp_path):
    band, encoder = Image.new("RGB", (256, 64)), MeanColorEncoder()
    band.paste((200, 0, 0), (0, 0, 64, 64))
    band.save(tmp_path / "band.png")
    for _ in range(2):
        assert FeatureExtractor(encoder, tmp_path)(
            ImageFile.from_paths([tmp_path / "band.png"])
        ).tolist() == [[50, 0, 0]]
    assert encoder.image_count == 4


def test_cross_lpips_matches_reference_implementation(alexnet, monkeypatch):
    torch_home, state = alexnet
    linear_weights = torch.load(
        Path(torchmetrics.__file__).parent / "functional/image/lpips_models/alex.pth", "cpu"
    )

    def compute_activations(view):
        x = torch.tensor(np.array(view)).permute(2, 0, 1) / 127.5 - 1
        x = (x - torch.tensor([-0.030, -0.088, -0.188])[:, None, None]) / torch.tensor([0.458, 0.448, 0.450])[
            :, None, None
        ]
        for index, stride, padding in ((0, 4, 2), (3, 1, 2), (6, 1, 1), (8, 1, 1), (10, 1, 1)):
            x = F.max_pool2d(x, 3, 2) if index in (3, 6) else x
            x = F.conv2d(
                x, state[f"features.{index}.weight"], state[f"features.{index}.bias"], stride, padding
            ).relu()
            yield F.normalize(x, dim=0)

    def compute_distance(first, second):
        pairs = enumerate(zip(compute_activations(first), compute_activations(second), strict=True))
        return sum(
            float(F.conv2d((a - b) ** 2, linear_weights[f"lin{k}.model.1.weight"]).mean())
            for k, (a, b) in pairs
        )

    monkeypatch.setenv("TORCH_HOME", str(torch_home))
    monkeypatch.setattr(networks, "LPIPS_SIZE", (64, 64))
    images, halves = [create_noise_image(seed) for seed in range(3)], [(0, 0, 64, 64), (64, 0, 128, 64)]
    expected = [
        compute_distance(a.crop(half), b.crop(half)) for a, b in combinations(images, 2) for half in halves
    ]
    lpips = networks.LpipsMetric()
    assert lpips.compute_mean_distance(images) == approx(np.mean(expected), rel=1e-4) and min(expected) > 0.01
    assert lpips.compute_mean_distance(images[:1] * 2) == 0


def test_lpips_without_weights_raises():
    with pytest.raises(ModelError, match=r"AlexNet's weights \(no network"):
        networks.LpipsMetric()


def test_layout_similarity_ignores_brightness_but_not_content():
    first, second = create_noise_image(0, (128, 128)), create_noise_image(1, (128, 128))
    assert evaluators.compute_layout_similarity([first, first.point(lambda level: level // 2)]) == approx(
        1, abs=0.01
    )
    assert evaluators.compute_layout_similarity([first, first, second]) == approx(1 / 3, abs=0.03)
    assert np.isnan(evaluators.compute_layout_similarity([first, Image.new("RGB", first.size)]))


@pytest.mark.parametrize(("name", "save"), [("a.pth", torch.save), ("a.safetensors", save_file)])
def test_aesthetics_predictor_applies_five_linear_layers(tmp_path, name, save):
    weights = {0: [[1.0, 0], [0, -5]], 2: [[5.0, 1]], 4: [[2.0]], 6: [[-1.0]], 7: [[0.5]]}
    state = {f"layers.{index}.weight": torch.tensor(weight) for index, weight in weights.items()}
    save(
        state | {f"layers.{index}.bias": torch.ones(len(weight)) for index, weight in weights.items()},
        tmp_path / name,
    )
    # (0.6, 0.8) -> (1.6, -3) -> 6 -> 13 -> -12 -> -5
    assert networks.AestheticsPredictor(tmp_path / name, 2)(np.array([[0.6, 0.8]])) == approx([-5])
    with pytest.raises(InputError, match="embeddings of width 2, but --aesthetics-clip has width 768"):
        networks.AestheticsPredictor(tmp_path / name, 768)


def test_aesthetics_predictor_rejects_pickled_objects(tmp_path):
    state = {
        f"layers.{index}.{part}": torch.ones(1, 1)
        for index in networks.LINEAR_LAYER_INDICES
        for part in ("weight", "bias")
    }
    torch.save(state | {"more": MeanColorEncoder()}, tmp_path / "a.pth")
    with pytest.raises(InputError, match="is not LAION's"):
        networks.AestheticsPredictor(tmp_path / "a.pth", 1)


def test_clip_metrics_align_with_requested_words():
    """Each image's feature is its word's axis, plus 1/2 of its parent's and 1/4 of its scene's."""
    scenes = [
        EvaluationScene("lake"),
        EvaluationScene("city"),
        EvaluationScene("dunes"),
        EvaluationScene("mine.jpg", "0" * 64),
    ]
    axes = dict(zip([*ALL_EMOTION_WORDS, "lake", "city", "dunes", ""], np.eye(36), strict=True))
    cases = create_cases(scenes, 0)
    image_features = np.array(
        [axes[case.recipe.mood] + axes[case.parent] / 2 + axes[case.recipe.scene] / 4 for case in cases]
    )

    def encode_texts(texts):
        return torch.tensor(np.array([axes[text.rpartition(" ")[2]] for text in texts]))

    scores = evaluators.compute_clip_scores(
        encode_texts, image_features.reshape(4, 8, 36), cases, metrics.sample_bootstrap_counts(4)[:1]
    )
    actual = {name: float(values[0]) for name, values in scores.metrics.items()}
    assert (actual["ea"], actual["ess"], actual["sed"], actual["content"]) == (1, 1, 1, 0.25)
    assert scores.predictions["clip"] == [*PARENTS] * 4


def test_classifier_fits_emotion_directories_and_reports_accuracy(tmp_path):
    corners = {
        parent: tuple(255 * (parent_index >> bit & 1) for bit in range(3))
        for parent_index, parent in enumerate(PARENTS)
    }
    for parent, index in ((parent, index) for parent in PARENTS for index in range(5)):
        factories.write_image(tmp_path / "set" / parent / f"{index}.png", corners[parent])
    features = FeatureExtractor(MeanColorEncoder(), tmp_path)
    classifier = EmotionClassifier(tmp_path / "set", features)
    assert classifier(np.array([*corners.values()])).argmax(1).tolist() == [*range(8)]
    assert (classifier.image_count, classifier.accuracy) == (40, 1)
    (tmp_path / "set/fear/0.png").unlink()
    with pytest.raises(InputError, match="fewer than 5 images of fear"):
        EmotionClassifier(tmp_path / "set", features)


def test_valence_judge_fits_ratings(tmp_path):
    for index in range(13):
        Image.new("RGB", (10, 8), (20 * index,) * 3).save(tmp_path / f"{index}.png")
    (tmp_path / "ratings.csv").write_text(
        "File;Valence\n" + "".join(f"{row}.png;{1 + row / 2}\n" for row in range(13))
    )
    judge = ValenceJudge(tmp_path, FeatureExtractor(MeanColorEncoder(), tmp_path))
    assert judge.correlation == approx(1)
    assert judge.predict_valence(Image.new("RGB", (32, 8), (100,) * 3)) == approx(3.5, abs=0.01)
