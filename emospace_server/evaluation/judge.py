"""Ridge models of valence and emotion on ResNet-50 features. They share no weights with EmoSpace."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL.Image import Image
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from torch import Tensor
from transformers import AutoModel

from emospace_server.backbones.memory import has_bfloat16
from emospace_server.emotion.descriptors import PARENTS, get_descriptor_indices, get_descriptors
from emospace_server.emotion.encoders import load_pretrained
from emospace_server.emotion.image_encoder import normalize_images
from emospace_server.errors import InputError
from emospace_server.evaluation.metrics import Array
from emospace_server.evaluation.views import FeatureExtractor, crop_square_views
from emospace_server.training.labeled_images import (
    ImageFile,
    find_bundled_labels,
    find_images,
    is_labeled_directory,
    read_labeled_images,
)
from emospace_server.utils.csv import read_table

RESNET_MODEL_ID, INPUT_SIZE = "microsoft/resnet-50", 224
RIDGE_PENALTIES = np.logspace(-1, 4, 11)  # each fit selects one by leave-one-out cross-validation
FOLD_COUNT = 5
MAX_IMAGES_PER_EMOTION = 400  # EmoSet has about 15,000


class ResNetEncoder:
    """A ResNet-50 feature encoder."""

    def __init__(self, *, allow_bfloat16: bool = False) -> None:
        """Load the model. `allow_bfloat16` is three times faster on CPUs with native bfloat16 support."""
        dtype = torch.bfloat16 if allow_bfloat16 and has_bfloat16() else torch.float32
        self.model = (
            load_pretrained(AutoModel, RESNET_MODEL_ID).eval().to(dtype, memory_format=torch.channels_last)
        )
        self.cache_key_parts = (self.model, INPUT_SIZE)

    @torch.no_grad()
    def encode_images(self, images: Sequence[Image]) -> Tensor:
        """Return the pooled features [n, 2048] of `images`."""
        pixels = normalize_images(images, (INPUT_SIZE, INPUT_SIZE)).to(self.model.dtype)
        features: Tensor = self.model(pixels).pooler_output.flatten(1).float()
        return features


class ValenceJudge:
    """A ridge regression of human valence ratings.

    Attributes:
        image_count: Number of rated images.
        correlation: Cross-validated Pearson's r between predictions and ratings.
    """

    def __init__(self, rated_directory: Path, extractor: FeatureExtractor) -> None:
        """Fit the images listed in `rated_directory/ratings.csv` (columns: file, and valence from 1 to 7)."""
        rows = read_table(rated_directory / "ratings.csv", ["file", "valence"])
        valence = [row.parse_number("valence", 1, 7) for row in rows]
        if len(rows) < 2 * FOLD_COUNT or len(set(valence)) == 1:
            raise InputError(
                f"{rated_directory} needs at least {2 * FOLD_COUNT} images and 2 distinct ratings; "
                f"it has {len(rows)} images and {len(set(valence))} distinct ratings"
            )
        image_features = extractor(
            ImageFile.from_paths([rated_directory / row["file"] for row in rows]), "whole"
        )
        self.encoder, self.image_count = extractor.encoder, len(rows)
        self.ridge = RidgeCV(RIDGE_PENALTIES).fit(image_features, valence)
        predictions = cross_val_predict(
            self.ridge, image_features, valence, cv=KFold(FOLD_COUNT, shuffle=True, random_state=0)
        )
        self.correlation = float(np.corrcoef(predictions, valence)[0, 1])

    def __call__(self, features: Array) -> Array:
        """Return the predicted valence [n] for `features` [n, d]."""
        return np.asarray(self.ridge.predict(features))

    def predict_valence(self, band: Image) -> float:
        """Return the mean predicted valence of the square views of `band`."""
        return float(self(self.encoder.encode_images(crop_square_views(band)).numpy()).mean())


class EmotionClassifier:
    """A class-balanced ridge classifier of the eight parent emotions. Its accuracies are cross-validated."""

    def __init__(self, labeled_directory: Path, extractor: FeatureExtractor) -> None:
        labels = _subsample_labels(_read_parent_labels(labeled_directory))
        counts = Counter(labels.values())
        if rare_parents := [parent for parent in PARENTS if counts[parent] < FOLD_COUNT]:
            raise InputError(
                f"{labeled_directory} has fewer than {FOLD_COUNT} images of {', '.join(rare_parents)}"
            )
        image_features = extractor(ImageFile.from_paths(list(labels)))
        targets = np.array([PARENTS.index(parent) for parent in labels.values()])
        self.ridge = RidgeClassifierCV(RIDGE_PENALTIES, class_weight="balanced").fit(image_features, targets)
        folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
        predictions = cross_val_predict(self.ridge, image_features, targets, cv=folds)
        self.image_count, self.accuracy = len(targets), float((predictions == targets).mean())
        self.balanced_accuracy = float(balanced_accuracy_score(targets, predictions))

    def __call__(self, features: Array) -> Array:
        """Return the score of each parent, [n, 8], for `features` [n, d]."""
        return np.asarray(self.ridge.decision_function(features))


def _read_parent_labels(directory: Path) -> dict[Path, str]:
    """Return each image's parent, from the dataset's labels or, for pocket's photos, the bundled labels."""
    if not is_labeled_directory(directory) and (
        labels_path := find_bundled_labels(paths := find_images(directory))
    ):
        rows = read_table(labels_path, ["file", "emotion"])
        parents_by_name = {
            row["file"].casefold(): get_descriptors()[get_descriptor_indices()[row["emotion"]]].parent
            for row in rows
        }
        return {
            path: parents_by_name[name] for path in paths if (name := path.name.casefold()) in parents_by_name
        }
    return {image.path: image.parent for image in read_labeled_images(directory)}


def _subsample_labels(labels: dict[Path, str]) -> dict[Path, str]:
    selected_paths = []
    for parent in PARENTS:
        paths = [path for path, label in labels.items() if label == parent]
        selected_paths += random.Random(0).sample(paths, min(len(paths), MAX_IMAGES_PER_EMOTION))
    return {path: labels[path] for path in sorted(selected_paths)}
