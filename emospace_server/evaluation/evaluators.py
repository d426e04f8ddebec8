"""Loading of an evaluation's evaluators, and scoring of one method's images."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL.Image import Image
from torch import Tensor

from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.image_text_encoders import (
    ImageTextEncoder,
    is_open_clip_model,
    load_image_text_encoder,
)
from emospace_server.emotion.reader import Reader
from emospace_server.errors import InputError, ModelError
from emospace_server.evaluation import metrics
from emospace_server.evaluation.image_metrics import compute_edge_correlation
from emospace_server.evaluation.judge import RESNET_MODEL_ID, EmotionClassifier, ResNetEncoder, ValenceJudge
from emospace_server.evaluation.metrics import Array
from emospace_server.evaluation.networks import (
    AestheticsPredictor,
    LpipsMetric,
    validate_independent_evaluator,
)
from emospace_server.evaluation.protocol import (
    ALL_EMOTION_WORDS,
    EMOTION_PROMPT_TEMPLATE,
    OPENAI_CLIP,
    WORDS_PER_PARENT,
    EvaluationCase,
    EvaluatorConfig,
)
from emospace_server.evaluation.views import FeatureExtractor
from emospace_server.training.cache import EncodingCache, compute_text_key
from emospace_server.training.labeled_images import ImageFile, load_images

LAYOUT_SIZE = (128, 128)
CLIP_METRICS = ("ea", "ess", "fgea", "sed", "ea_within", "content")


@dataclass
class MethodScores:
    """The metrics and per-image predictions of one method."""

    metrics: dict[str, Array] = field(default_factory=dict)  # one value per bootstrap sample
    predictions: dict[str, list[Any]] = field(default_factory=dict)  # one value per evaluation case


class EvaluatorSuite:
    """The evaluators of a run. They load on the CPU before rendering starts, so that errors surface early."""

    def __init__(self, config: EvaluatorConfig, reader: Reader, cache_directory: Path) -> None:
        self.cache_directory = cache_directory
        self.skip_reasons: dict[str, str] = {}  # the reason for each metric that is not measured
        self.metadata: dict[str, Any] = {}
        self.clip = self._load_clip(config.clip, reader)
        self.lpips = self._load_lpips(config.lpips)
        self.aesthetics = self._load_aesthetics(config)
        self.valence_judge = self.classifier = None
        if config.rated_directory or config.labeled_directory:
            resnet = ResNetEncoder(allow_bfloat16=True)
            validate_independent_evaluator(RESNET_MODEL_ID, resnet.model, reader)
            self.resnet = FeatureExtractor(resnet, cache_directory)
            self.metadata["resnet"] = {
                "name": RESNET_MODEL_ID,
                "precision": str(resnet.model.dtype).split(".")[-1],
            }
        if config.rated_directory:
            self.valence_judge = ValenceJudge(config.rated_directory, self.resnet)
            self.metadata["valence"] = {
                "pictures": self.valence_judge.image_count,
                "r": self.valence_judge.correlation,
            }
        else:
            self._skip_metrics(["valence_gap"], "no rated pictures were given with --rated")
        if config.labeled_directory:
            self.classifier = EmotionClassifier(config.labeled_directory, self.resnet)
            self.metadata["classifier"] = {
                "pictures": self.classifier.image_count,
                "accuracy": self.classifier.accuracy,
                "balanced_accuracy": self.classifier.balanced_accuracy,
            }
        else:
            self._skip_metrics(
                ["accuracy", "accuracy_within"], "no labelled pictures were given with --labelled"
            )

    def _skip_metrics(self, names: Iterable[str], reason: str) -> None:
        self.skip_reasons |= dict.fromkeys(names, reason)

    def _load_clip(
        self, name: str | None, reader: Reader
    ) -> tuple[ImageTextEncoder, FeatureExtractor] | None:
        """Load CLIP or SigLIP. If that fails and `name` is None, its metrics are skipped."""
        if name == "off":
            self._skip_metrics(CLIP_METRICS, "CLIP is turned off")
            return None
        try:
            clip = load_image_text_encoder(name or OPENAI_CLIP)
        except ModelError as error:
            if name:
                raise
            self._skip_metrics(CLIP_METRICS, str(error))
            return None
        validate_independent_evaluator(clip.name, clip.model, reader)
        self.metadata["clip"] = clip.name
        self._encode_prompts = cache(clip.__call__)  # all methods are scored against the same prompts
        return clip, FeatureExtractor(clip, self.cache_directory)

    def _load_lpips(self, is_enabled: bool) -> LpipsMetric | None:
        try:
            if is_enabled:
                return LpipsMetric()
            self._skip_metrics(["cross_lpips"], "LPIPS is turned off")
        except ModelError as error:
            self._skip_metrics(["cross_lpips"], str(error))
        return None

    def _load_aesthetics(
        self, config: EvaluatorConfig
    ) -> tuple[ImageTextEncoder, FeatureExtractor, AestheticsPredictor] | None:
        if not config.aesthetics:
            self._skip_metrics(["aesthetics"], "LAION's predictor was not given with --aesthetics")
            return None
        if not is_open_clip_model(config.aesthetics_clip):  # SigLIP base would pass the width check
            raise InputError(
                f"--aesthetics-clip {config.aesthetics_clip} is not an OpenCLIP model; "
                f"LAION's predictor needs {OPENAI_CLIP} or a copy of it"
            )
        if self.clip and self.clip[0].name == config.aesthetics_clip:
            clip, extractor = self.clip
        else:
            clip = load_image_text_encoder(config.aesthetics_clip)
            extractor = FeatureExtractor(clip, self.cache_directory)
        self.metadata["aesthetics"] = {"predictor": config.aesthetics.name, "clip": clip.name}
        return clip, extractor, AestheticsPredictor(config.aesthetics, clip.width)

    def move_to_device(self, device: str) -> None:
        """Move CLIP and LPIPS to `device`. Call this after the backbone has been unloaded from it."""
        for clip in (evaluator[0] for evaluator in (self.clip, self.aesthetics) if evaluator):
            clip.move_to_device(device)
        if self.lpips:
            self.lpips.metric.to(device)

    def score_images(
        self, cases: Sequence[EvaluationCase], files: Sequence[ImageFile], scene_counts: Array
    ) -> MethodScores:
        """Score one method's `files`, one per case, for each bootstrap sample in `scene_counts` [b, s]."""
        scores = MethodScores()
        if self.clip:
            _, extractor = self.clip
            image_features = _group_by_scene(extractor(files))
            scores = compute_clip_scores(self._encode_prompts, image_features, cases, scene_counts)
        scores.metrics["layout"] = metrics.compute_mean(
            scene_counts, self._measure_scenes(files, "layouts", [LAYOUT_SIZE], compute_layout_similarity)
        )
        if self.lpips:
            distances = self._measure_scenes(
                files, "distances", self.lpips.cache_key_parts, self.lpips.compute_mean_distance
            )
            scores.metrics["cross_lpips"] = metrics.compute_mean(scene_counts, distances)
        if self.aesthetics:
            _, extractor, predictor = self.aesthetics
            scores.metrics["aesthetics"] = metrics.compute_mean(
                scene_counts, _group_by_scene(predictor(extractor(files)))
            )
        if self.valence_judge:
            valence = self.valence_judge(self.resnet(files))
            scores.metrics["valence_gap"] = metrics.compute_valence_gap(
                scene_counts, _group_by_scene(valence)
            )
            scores.predictions["valence"] = valence.tolist()
        if self.classifier:
            class_scores = _group_by_scene(self.classifier(self.resnet(files)))
            scores.metrics["accuracy"] = metrics.compute_accuracy(scene_counts, class_scores.argmax(-1))
            scores.metrics["accuracy_within"] = metrics.compute_within_scene_accuracy(
                scene_counts, class_scores
            )
            scores.predictions["classifier"] = _get_parent_names(class_scores.argmax(-1))
        return scores

    def _measure_scenes(
        self,
        files: Sequence[ImageFile],
        kind: str,
        cache_key_parts: Iterable[object],
        measure: Callable[[Sequence[Image]], float],
    ) -> Array:
        """Return `measure` of each scene's eight images, resized to match the first. Results are cached."""

        def measure_scene(scene: Sequence[ImageFile]) -> bytes:
            images = load_images(scene)
            return repr(measure([image.resize(images[0].size) for image in images])).encode()

        scenes = [files[start : start + len(PARENTS)] for start in range(0, len(files), len(PARENTS))]
        keys = [compute_text_key("".join(file.key for file in scene)) for scene in scenes]
        cache = EncodingCache(self.cache_directory, kind, cache_key_parts)
        cache.fill(
            dict(zip(keys, scenes, strict=True)), lambda batch: map(measure_scene, batch), batch_size=1
        )
        return np.array([float(cache[key]) for key in keys])


def compute_layout_similarity(images: Sequence[Image]) -> float:
    """Return the mean edge correlation over all pairs of `images`, or NaN if an image is blank."""
    thumbnails = [image.resize(LAYOUT_SIZE, reducing_gap=2) for image in images]
    with np.errstate(invalid="ignore", divide="ignore"):
        return fmean(compute_edge_correlation(*pair) for pair in combinations(thumbnails, 2))


def compute_clip_scores(
    encode_prompts: Callable[[tuple[str, ...]], Tensor],
    image_features: Array,
    cases: Sequence[EvaluationCase],
    scene_counts: Array,
) -> MethodScores:
    """Compute the metrics in `CLIP_METRICS`.

    Args:
        encode_prompts: Maps n emotion or scene prompts to unit vectors [n, d].
        image_features: Each image's mean embedding over its views, [s, 8, d]. Its dot product with a text
            embedding is the views' mean cosine.
        cases: The s * 8 cases, grouped by scene.
        scene_counts: Bootstrap counts [b, s].
    """
    emotion_prompts = tuple(map(EMOTION_PROMPT_TEMPLATE.format, ALL_EMOTION_WORDS))
    similarity = image_features @ encode_prompts(emotion_prompts).numpy().T
    parent_similarity = similarity[..., ::WORDS_PER_PARENT]  # each parent's first word is its own name
    predicted = parent_similarity.argmax(-1)
    requested_words = _group_by_scene(np.array([ALL_EMOTION_WORDS.index(case.recipe.mood) for case in cases]))
    prompts = tuple(case.recipe.scene for case in cases[:: len(PARENTS)])
    content = np.einsum("sed,sd->se", image_features, encode_prompts(prompts).numpy())
    content[[not prompt for prompt in prompts]] = np.nan  # a photo scene has no prompt to compare with
    values = {
        "ea": metrics.compute_accuracy(scene_counts, predicted),
        "ess": metrics.compute_macro_f1(scene_counts, predicted),
        "fgea": metrics.compute_accuracy(scene_counts, metrics.predict_by_vote(similarity)),
        "sed": metrics.compute_discriminability(scene_counts, similarity, requested_words),
        "ea_within": metrics.compute_within_scene_accuracy(scene_counts, parent_similarity),
        "content": metrics.compute_mean(scene_counts, content),
    }
    return MethodScores(values, {"clip": _get_parent_names(predicted)})


def _group_by_scene(values: Array) -> Array:
    return values.reshape(-1, len(PARENTS), *values.shape[1:])


def _get_parent_names(parent_indices: Array) -> list[str]:
    return [PARENTS[index] for index in parent_indices.ravel()]
