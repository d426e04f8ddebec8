"""The training and validation images of a run, with their labels and captions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emospace_server.training.cache import compute_text_key
from emospace_server.training.captions import get_captions
from emospace_server.training.labeled_images import ImageFile, LabeledImage
from emospace_server.training.loop import get_batch_indices, print_status


@dataclass(frozen=True)
class TrainingSample:
    """One image with its label and caption."""

    label: LabeledImage
    source: ImageFile
    caption: str


@dataclass(frozen=True)
class TrainingDataset:
    """The training and validation samples of a run."""

    train: list[TrainingSample]
    validation: list[TrainingSample]

    @classmethod
    def from_images(
        cls,
        labeled_images: Sequence[LabeledImage],
        caption_source: str,
        cache_directory: Path,
        max_train: int | None,
        max_validation: int | None,
        seed: int,
    ) -> "TrainingDataset":
        """Select, hash and caption the images of a run. Images in the test split are never read.

        Args:
            labeled_images: The images of all splits.
            caption_source: See `get_captions`.
            cache_directory: Where generated captions are cached.
            max_train: Maximum number of training images, or None for all.
            max_validation: Maximum number of validation images, or None for all.
            seed: Selects the training subset. The validation subset does not depend on it.
        """
        train = _select_subset([image for image in labeled_images if image.split == "train"], max_train, seed)
        validation = _select_subset(
            [image for image in labeled_images if image.split == "val"], max_validation, 0
        )
        print_status(f"{len(train):,} pictures to train on, and {len(validation):,} to validate on")
        images = train + validation
        files = ImageFile.from_paths([image.path for image in images])
        samples = list(
            map(TrainingSample, images, files, get_captions(images, files, caption_source, cache_directory))
        )
        return cls(samples[: len(train)], samples[len(train) :])

    @property
    def samples(self) -> list[TrainingSample]:
        """The training samples followed by the validation samples."""
        return self.train + self.validation

    @property
    def metadata(self) -> dict[str, str]:
        """Digests of the training split, which must match for a run to resume."""
        return {
            "pictures": compute_text_key("".join(sample.source.key for sample in self.train)),
            "labels": compute_text_key(
                repr([(sample.label.votes, sample.label.emotion) for sample in self.train])
            ),
            "captions": compute_text_key(repr([sample.caption for sample in self.train])),
        }


def _select_subset(images: Sequence[LabeledImage], max_count: int | None, seed: int) -> list[LabeledImage]:
    if max_count is None or max_count >= len(images):
        return list(images)
    return [images[index] for index in get_batch_indices(len(images), 0, max_count, seed)]
