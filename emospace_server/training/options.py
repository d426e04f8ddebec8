"""Training options and their defaults. Does not import torch, so that `--help` stays fast."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from emospace_server.errors import InputError

POCKET_STEERING_STEPS = 3000
BACKBONE_STEERING_STEPS = 10_000  # the paper's value
BACKBONE_ACCUMULATE = 4  # the paper's value


@dataclass(frozen=True)
class ImageTrainingOptions:
    """The hyperparameters of Stage 1 on labeled images. The first three defaults are the paper's."""

    epochs: int = 20
    batch_size: int = 16  # images per batch
    learning_rate: float = 5e-5  # at its peak
    max_phrase_count: int | None = None  # of the bundled phrases; None for no limit


@dataclass(frozen=True)
class SteeringOptions:
    """The options of `emospace train steering`. None selects the default for the model."""

    image_directory: Path
    output_path: Path
    model: str
    space_path: Path | None
    caption_source: str
    labels_path: Path | None
    steps: int | None
    batch_size: int
    accumulate: int | None  # batches per optimizer step
    learning_rate: float
    rank: int | None  # of each expert
    use_int8: bool | None  # store the frozen weights in 8 bits; None decides by free device memory
    size: tuple[int, int]  # width and height, in pixels
    limit: int | None  # maximum number of training images
    cache_directory: Path | None
    use_cache: bool
    seed: int
    save_every: int  # optimizer steps between checkpoints
    explicit_options: Mapping[str, str]  # see `reject_options`


def get_cache_directory(override: Path | None) -> Path:
    """Return `override`, or the training directory in the user's cache."""
    return override or user_cache_path("emospace") / "training"


def reject_options(explicit_options: Mapping[str, str], ignored_names: Collection[str], reason: str) -> None:
    """Raise `InputError` for the first explicitly given option that would be ignored.

    Args:
        explicit_options: The flag of each option on the command line, keyed by parameter name.
        ignored_names: Names of the parameters that do not apply.
        reason: Follows the flag in the error message.
    """
    for name, flag in explicit_options.items():
        if name in ignored_names:
            raise InputError(f"{flag} {reason}")
