"""Cross-validated accuracy of Stage 1 on labeled images, with baselines on the same folds.

python -m emospace_server.evaluation.cross_validation PICTURES -o DIRECTORY [--encoders MODEL] [--folds N]

Nothing is selected on a held-out fold: Stage 1 is scored after its last step, the linear probe selects its
penalty within the training folds, and the zero-shot prompts are those of `emospace evaluate`.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from scipy import stats
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.image_text_encoders import SIGLIP_MODEL_ID, SUPPORTED_MODELS, is_image_text_model
from emospace_server.errors import EmoSpaceError, InputError
from emospace_server.evaluation.metrics import Array
from emospace_server.evaluation.protocol import EMOTION_PROMPT_TEMPLATE
from emospace_server.recipe import MAX_SEED
from emospace_server.training.dataset import TrainingDataset, TrainingSample
from emospace_server.training.labeled_images import read_labeled_images
from emospace_server.training.loop import TrainingRun, print_status
from emospace_server.training.options import ImageTrainingOptions, get_cache_directory
from emospace_server.training.space.features import CachedEncoders
from emospace_server.training.space.image_training import (
    compute_image_logits,
    find_top_parents,
    train_on_images,
)
from emospace_server.utils.files import write_file_atomic

PROBE_PENALTIES = np.logspace(-3, 3, 13)  # for unit vectors; selected by leave-one-out cross-validation
CHECKPOINT_INTERVAL = 100  # optimizer steps
MIN_IMAGES_PER_FOLD = 2  # the probe's leave-one-out cross-validation needs two training images


def split_folds(image_keys: Sequence[str], fold_count: int, seed: int) -> list[tuple[Array, Array]]:
    """Return the (training, held-out) indices of each fold. Images with equal keys share a fold."""
    if (image_count := len(set(image_keys))) < MIN_IMAGES_PER_FOLD * fold_count:
        raise InputError(
            f"--folds {fold_count} needs at least {MIN_IMAGES_PER_FOLD * fold_count} distinct images, "
            f"got {image_count}"
        )
    return list(GroupKFold(fold_count, shuffle=True, random_state=seed).split(image_keys, groups=image_keys))


def predict_baselines(
    train_features: Array, train_votes: Array, held_out_features: Array, prompt_features: Array
) -> dict[str, Array]:
    """Return each baseline's parent indices [n] for `held_out_features` [n, d].

    Args:
        train_features: Image features of the training folds, [n_train, d].
        train_votes: Their vote fractions, [n_train, 8].
        held_out_features: Image features of the held-out fold.
        prompt_features: Text features of each parent's prompt, [8, d].
    """
    probe = RidgeCV(PROBE_PENALTIES).fit(train_features.astype(float), train_votes)
    majority_index = int(find_top_parents(torch.from_numpy(train_votes)).sum(0).argmax())
    return {
        "linear_probe": probe.predict(held_out_features).argmax(1),
        "zero_shot": (held_out_features @ prompt_features.T).argmax(1),
        "majority": np.full(len(held_out_features), majority_index),
    }


def predict_held_out(
    samples: Sequence[TrainingSample],
    encoders: CachedEncoders,
    options: ImageTrainingOptions,
    output_directory: Path,
    fold_count: int,
    seed: int,
) -> dict[str, Array]:
    """Return each method's parent indices [n] for `samples`, each from the fold that holds the sample out.

    The folds' checkpoints stay in `output_directory`, so that a repeated call resumes.
    """
    folds = split_folds([sample.source.key for sample in samples], fold_count, seed)
    print_status(f"Ignoring that split: each of the {len(samples):,} pictures is held out in one fold")
    images, captions = encoders.encode_images(samples), encoders.encode_captions(samples)
    prompts = encoders.encode_phrases([EMOTION_PROMPT_TEMPLATE.format(parent) for parent in PARENTS])
    votes = np.array([sample.label.votes for sample in samples])
    predictions = defaultdict[str, Array](lambda: np.empty(len(samples), int))
    for fold_number, (train, held_out) in enumerate(folds, start=1):
        run = TrainingRun(output_directory / f"fold-{fold_number}", seed, save_every=CHECKPOINT_INTERVAL)
        model = train_on_images(TrainingDataset([samples[i] for i in train], []), encoders, run, options)
        with torch.no_grad():
            image_logits, fused_logits = compute_image_logits(
                model.space.cpu(), images[held_out], captions[held_out]
            )
        fold_predictions = {
            "classifier": image_logits.argmax(1).numpy(),
            "prototypes": fused_logits.argmax(1).numpy(),
            **predict_baselines(
                images[train].numpy(), votes[train], images[held_out].numpy(), prompts.numpy()
            ),
        }
        for method, parent_indices in fold_predictions.items():
            predictions[method][held_out] = parent_indices
    return dict(predictions)


def summarize_predictions(predictions: Mapping[str, Array], votes: Array) -> dict[str, Any]:
    """Return each method's accuracy, its paired differences from the others, and its count of each parent.

    A prediction is correct if no other parent has more `votes` [n, 8], so ties raise chance above 1/8.
    """
    is_correct = find_top_parents(torch.from_numpy(votes)).numpy()
    scores = {method: is_correct[np.arange(len(votes)), indices] for method, indices in predictions.items()}
    scores["chance"] = is_correct.mean(1)
    return {
        method: {
            "accuracy": _estimate_mean(values),
            "minus": {other: _estimate_mean(values - scores[other]) for other in scores if other != method},
            "predicted": dict(Counter(PARENTS[index] for index in predictions.get(method, ())).most_common()),
        }
        for method, values in scores.items()
    }


def _estimate_mean(values: Array) -> dict[str, float]:
    """Return the mean of `values` [n] with its 95% t interval."""
    mean, margin = values.mean(), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return {"value": float(mean), "low": float(mean - margin), "high": float(mean + margin)}


def main(
    pictures: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    output: Annotated[Path, typer.Option("--output", "-o", file_okay=False)],
    encoders: str = SIGLIP_MODEL_ID,
    captions: str = "blip2",
    folds: Annotated[int, typer.Option(min=2)] = 5,
    epochs: Annotated[int, typer.Option(min=1)] = ImageTrainingOptions.epochs,
    batch: Annotated[int, typer.Option(min=1)] = ImageTrainingOptions.batch_size,
    rate: Annotated[float, typer.Option(min=0)] = ImageTrainingOptions.learning_rate,
    phrases: Annotated[int | None, typer.Option(min=1)] = None,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED)] = 0,
    cache: Path | None = None,
) -> None:
    """Write accuracy.json to the output directory. Options are as for `emospace train space`."""
    options, cache_directory = ImageTrainingOptions(epochs, batch, rate, phrases), get_cache_directory(cache)
    try:
        labeled_images = read_labeled_images(pictures)
        if not is_image_text_model(encoders):
            raise InputError(f"--encoders {encoders} is not {SUPPORTED_MODELS}")
        cached_encoders = CachedEncoders(encoders, encoders, cache_directory)
        samples = TrainingDataset.from_images(
            labeled_images, captions, cache_directory, None, None, 0
        ).samples
        predictions = predict_held_out(samples, cached_encoders, options, output, folds, seed)
    except EmoSpaceError as error:
        raise SystemExit(f"Error: {error}") from None
    methods = summarize_predictions(predictions, np.array([sample.label.votes for sample in samples]))
    settings = {"encoders": encoders, "captions": captions, "fold_count": folds, "seed": seed}
    results = settings | asdict(options) | {"image_count": len(samples), "methods": methods}
    write_file_atomic(output / "accuracy.json", json.dumps(results, indent=2).encode())
    for method, summary in methods.items():
        print("{}: {value:.3f} ({low:.3f}, {high:.3f})".format(method, **summary["accuracy"]))


if __name__ == "__main__":
    typer.run(main)
