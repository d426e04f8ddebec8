"""Stage 1 as in the paper: Eqs. 1-7 on frozen features of labeled images and their captions.

An image's label gives only a parent. Each batch therefore includes an equal number of bundled labeled
phrases, which tie each prototype to its descriptor and train ψ on mood wording.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from emospace_server.emotion.checkpoint import EmotionModel
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.space import EmotionSpace
from emospace_server.training.cache import compute_text_key
from emospace_server.training.dataset import TrainingDataset, TrainingSample
from emospace_server.training.loop import (
    TrainingMetrics,
    TrainingRun,
    get_batch_indices,
    get_distributed_state,
)
from emospace_server.training.options import ImageTrainingOptions
from emospace_server.training.space import corpora, losses
from emospace_server.training.space.examples import (
    EXAMPLES_PER_BATCH,
    EmotionTarget,
    TextBatchSampler,
    collate_examples,
    compute_initial_prototypes,
)
from emospace_server.training.space.features import CachedEncoders


def train_on_images(
    dataset: TrainingDataset, encoders: CachedEncoders, run: TrainingRun, options: ImageTrainingOptions
) -> EmotionModel:
    """Train an emotion space on labeled images and return it.

    Args:
        dataset: Training and validation samples.
        encoders: The frozen text and image encoders.
        run: Seed, gradient accumulation and checkpointing.
        options: The hyperparameters.
    """
    device, train_count, batch_size = get_distributed_state().device, len(dataset.train), options.batch_size
    caption_features = encoders.encode_captions(dataset.samples).to(device)
    image_features = encoders.encode_images(dataset.samples).to(device)

    run.reseed("space")
    model = EmotionModel(encoders.text_encoder, encoders.image_encoder.name, image_features.shape[1])
    space = model.space
    space.prototypes.data = compute_initial_prototypes(encoders.encode_phrases)
    steps = math.ceil(options.epochs * train_count / (batch_size * run.accumulate))
    sampler = TextBatchSampler(corpora.load_training_phrases(), [], [], space.bank.detach(), run.seed)
    phrase_batch_count = min(
        steps, math.ceil(len(sampler.sources["phrases"]) / EXAMPLES_PER_BATCH["phrases"])
    )
    phrases = [example for index in range(phrase_batch_count) for example in sampler.sample_batch(index)]
    phrases = phrases[: options.max_phrase_count]
    phrase_texts = [text for text, _ in phrases]
    phrase_features = encoders.encode_phrases(phrase_texts).to(device)
    vad_table = sampler.vad_table.to(device)
    space.to(device)

    @contextmanager
    def compute_loss(index: int) -> Iterator[Tensor]:
        phrase_indices, image_indices = (
            get_batch_indices(len(phrases), index, batch_size, run.seed),
            get_batch_indices(train_count, index, batch_size, run.seed),
        )
        _, target = collate_examples(
            [phrases[i] for i in phrase_indices]
            + [("", _create_target(dataset.train[i], sampler)) for i in image_indices]
        )
        target = EmotionTarget(*(field.to(device) for field in target))
        yield losses.compute_multimodal_loss(
            space,
            phrase_features[phrase_indices],
            image_features[image_indices],
            caption_features[image_indices],
            target,
            vad_table,
        )

    votes = torch.tensor([sample.label.votes for sample in dataset.validation], device=device)
    run.train_phase(
        "space",
        space,
        compute_loss,
        [torch.optim.AdamW(space.parameters(), lr=options.learning_rate, fused=True)],
        steps,
        metadata={
            **dataset.metadata,
            "encoders": encoders.signatures,
            "batch": batch_size,
            "phrases": compute_text_key(repr(phrase_texts)),
        },
        validate=(
            lambda: _compute_validation_metrics(
                space, image_features[train_count:], caption_features[train_count:], votes
            )
        )
        if dataset.validation
        else None,
    )
    return model


def compute_image_logits(
    space: EmotionSpace, image_features: Tensor, caption_features: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the parent logits [n, m] of Eq. 1's classifier, and those of Eq. 2's feature by centroid."""
    fused_features = space.fuse_features(image_features, caption_features)
    return space.classify_image(image_features), space.compute_parent_logits(fused_features)


def find_top_parents(votes: Tensor) -> Tensor:
    """Return [n, m]: 1 where no other parent has more `votes` [n, m], else 0."""
    return (votes == votes.amax(1, keepdim=True)).float()


def _create_target(sample: TrainingSample, sampler: TextBatchSampler) -> EmotionTarget:
    if sample.label.emotion in PARENTS:
        return EmotionTarget.from_parents(torch.tensor(sample.label.votes))
    return sampler.create_phrase_example(corpora.Labelled("", (sample.label.emotion,)))[1]


def _compute_validation_metrics(
    space: EmotionSpace, image_features: Tensor, caption_features: Tensor, votes: Tensor
) -> TrainingMetrics:
    """Return the validation loss and accuracies.

    A prediction is correct if no other parent has more votes. `majority` is the accuracy of always predicting
    the most common class.
    """
    is_correct = find_top_parents(votes)
    image_logits, fused_logits = compute_image_logits(space, image_features, caption_features)
    return {
        "val_loss": losses.compute_cross_entropy(fused_logits.softmax(-1), votes).item(),
        "picture_accuracy": is_correct.gather(1, image_logits.argmax(1, keepdim=True)).mean().item(),
        "fused_accuracy": is_correct.gather(1, fused_logits.argmax(1, keepdim=True)).mean().item(),
        "majority": is_correct.mean(0).max().item(),
    }
