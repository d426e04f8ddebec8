"""Selection of the steering training procedure for a model: pocket's or the diffusion backbones'."""

import torch

from emospace_server.backbones import hub, loading, pocket
from emospace_server.emotion.reader import Reader
from emospace_server.errors import InputError
from emospace_server.steering.experts import DEFAULT_RANK
from emospace_server.training.dataset import TrainingDataset
from emospace_server.training.labeled_images import read_labeled_images
from emospace_server.training.loop import TrainingRun, get_distributed_state
from emospace_server.training.options import (
    BACKBONE_ACCUMULATE,
    BACKBONE_STEERING_STEPS,
    POCKET_STEERING_STEPS,
    SteeringOptions,
    get_cache_directory,
    reject_options,
)
from emospace_server.training.placement import prepare_backbone
from emospace_server.training.pocket.photos import read_photos
from emospace_server.training.pocket.steering import compute_photo_count, train_pocket_steering
from emospace_server.training.steering import train_backbone_steering

MAX_VALIDATION_IMAGES = 64
BACKBONE_ONLY_OPTIONS = ("captions", "batch", "rate", "int8", "width", "height", "cache", "no_cache")
POCKET_ONLY_OPTIONS = ("labels",)


def run_steering_training(options: SteeringOptions) -> None:
    """Train the steering for `options.model` and save it to `options.output_path`.

    Raises:
        InputError: An explicitly given option does not apply to the model.
    """
    if options.model in ("atmosphere", "openai"):
        raise InputError(
            f"the model {options.model} has no steering to train; use --model pocket, or a backbone"
        )
    if options.model == "auto" or pocket.is_pocket_model(options.model):
        reject_options(options.explicit_options, BACKBONE_ONLY_OPTIONS, "needs a --model other than pocket")
        _train_for_pocket(options)
    else:
        reject_options(options.explicit_options, POCKET_ONLY_OPTIONS, "is for pocket")
        _train_for_backbone(options)


def _train_for_pocket(options: SteeringOptions) -> None:
    steps = options.steps or POCKET_STEERING_STEPS
    run = TrainingRun(options.output_path, options.seed, options.accumulate or 1, options.save_every)
    max_photos = options.limit or compute_photo_count(steps)
    photos = read_photos(options.image_directory, options.labels_path, max_photos)
    model_directory = pocket.resolve_pocket_directory(options.model)
    reader = Reader.load(options.space_path)
    train_pocket_steering(
        model_directory, reader, photos, options.output_path, steps, run, options.rank or DEFAULT_RANK
    )


def _train_for_backbone(options: SteeringOptions) -> None:
    steps = options.steps or BACKBONE_STEERING_STEPS
    accumulate = options.accumulate or BACKBONE_ACCUMULATE
    run = TrainingRun(options.output_path, options.seed, accumulate, options.save_every)
    reader = Reader.load(options.space_path)
    cache_directory = get_cache_directory(options.cache_directory)

    # Read the labels and locate the model first, so that errors surface before hours of captioning.
    labeled_images = read_labeled_images(options.image_directory)
    model_directory = hub.resolve_model_directory(options.model)

    drawn_image_count = steps * options.batch_size * accumulate
    max_train = min(options.limit or drawn_image_count, drawn_image_count)
    dataset = TrainingDataset.from_images(
        labeled_images,
        options.caption_source,
        cache_directory,
        max_train,
        MAX_VALIDATION_IMAGES,
        options.seed,
    )
    device = get_distributed_state().device
    dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
    backbone = loading.load_backbone(str(model_directory), torch.device("cpu"), dtype)
    encoder = prepare_backbone(backbone, device, dataset.samples, options)
    train_backbone_steering(
        encoder,
        reader,
        dataset,
        run,
        steps=steps,
        batch_size=options.batch_size,
        learning_rate=options.learning_rate,
        rank=options.rank or DEFAULT_RANK,
    )
