"""Training of the photo head on exactly labeled renders and weakly labeled photos."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from emospace_server.pipelines.atmosphere.photo.channels import CELL_SIZE, CELLS_PER_SIDE, Channel
from emospace_server.pipelines.atmosphere.photo.dinov2 import PHOTO_ENCODER, PatchEncoder
from emospace_server.pipelines.atmosphere.photo.filters import get_size, resize
from emospace_server.pipelines.atmosphere.photo.network import predict_cells
from emospace_server.pipelines.atmosphere.photo.skyline import find_sky
from emospace_server.pipelines.atmosphere.scene_layers import load_scene_landscape
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.training.cache import EncodingCache, serialize_tensors
from emospace_server.training.loop import print_status
from emospace_server.training.photo import augmentation
from emospace_server.training.photo.regions import BUNDLED_REGIONS_PATH, PhotoExample, read_labeled_photos
from emospace_server.training.photo.renders import render_examples
from emospace_server.utils.files import compute_digest, write_file_atomic

HIDDEN_WIDTH = 256
BATCH_SIZE = 1024  # patches
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.2
LOSS_WEIGHTS = torch.tensor([2, 1, 1.2, 0.5, 0.5, 0.5, 0.5, 0.4])  # by `Channel`


@dataclass(frozen=True, eq=False)
class EncodedExample:
    """An example's `pixels`, its patch `features` [rows, columns, width], and its `targets` for each cell."""

    pixels: Plane
    features: Tensor
    targets: FloatArray


class PhotoHead(nn.Module):
    """A perceptron that maps each patch's features to the `Channel`s of its cells."""

    def __init__(self, feature_width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(0.15),
            nn.Linear(feature_width, HIDDEN_WIDTH),
            nn.GELU(),
            nn.Linear(HIDDEN_WIDTH, CELLS_PER_SIDE**2 * len(Channel)),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map `features` [..., width] to logits and log distances [..., 2, 2, len(Channel)]."""
        outputs: Tensor = self.layers(features).unflatten(-1, (CELLS_PER_SIDE, CELLS_PER_SIDE, len(Channel)))
        return outputs

    def save(self, path: Path) -> None:
        """Write the weights to `path` in float16."""
        write_file_atomic(
            path, serialize_tensors({name: item.half() for name, item in self.state_dict().items()})
        )


def train_photo(
    directories: Sequence[Path],
    regions_path: Path | None,
    atmosphere_count: int,
    steps: int,
    encoder_name: str | None,
    cache_directory: Path,
    seed: int,
) -> PhotoHead:
    """Train a head on the labeled photos in `directories` and on the built-in scenes.

    Args:
        directories: Searched recursively for the photos that the regions file names.
        regions_path: The regions file. None selects the bundled one.
        atmosphere_count: The number of renders of each scene.
        steps: The number of optimizer steps in each round.
        encoder_name: A DINOv2. None selects PHOTO_ENCODER.
        cache_directory: Where the features are stored, so that an interrupted run resumes quickly.
        seed: Determines the examples and the optimization.
    """
    photos = list(read_labeled_photos(directories, regions_path or BUNDLED_REGIONS_PATH))
    rng = np.random.default_rng(seed)
    renders = [render_examples(load_scene_landscape(name), atmosphere_count, photos, rng) for name in SCENES]
    examples = chain(
        augment_photos(photos, rng), *renders if atmosphere_count else [], compose_photos(photos, rng)
    )
    encoder = PatchEncoder(encoder_name or PHOTO_ENCODER)
    return train_head(encode_examples(examples, encoder, cache_directory), steps, seed)


def augment_photos(photos: Sequence[PhotoExample], rng: Generator) -> Iterator[PhotoExample]:
    """Yield a wide view and a close view of each photo. Some close views of the sky get a building."""
    facades = [photo for photo in photos if (photo.targets[..., Channel.SKY] == 0).all()]
    for photo in photos:
        yield augmentation.crop_example(photo, augmentation.WIDE_SIZE, 1, rng)
        close = augmentation.crop_example(photo, augmentation.SQUARE_SIZE, rng.uniform(0.4, 0.9), rng)
        if facades and augmentation.count_sky_rows(close) > len(close.pixels) / 5 and rng.random() < 0.6:
            facade = facades[rng.integers(len(facades))]
            facade = augmentation.crop_example(facade, augmentation.SQUARE_SIZE, rng.uniform(0.3, 1), rng)
            close = augmentation.add_building(close, facade, rng)
        yield augmentation.jitter_colors(close, rng)


def compose_photos(photos: Sequence[PhotoExample], rng: Generator) -> Iterator[PhotoExample]:
    """Yield views of the ground of `photos`, with the foliage and structures of others standing on it."""
    sources = [
        augmentation.crop_class(photo, channel)
        for photo in photos
        for channel in (Channel.FOLIAGE, Channel.STRUCTURE, Channel.WINDOW)
        if (photo.targets[..., channel] == 1).any()
    ]
    for photo in photos if sources else ():
        is_ground = (photo.targets[..., Channel.GROUND] == 1).mean(1) > 0.5
        # A panorama's ground, which is seen from eye height, is the most like that of users' photos.
        for _ in range(is_ground.any() * (5 if is_ground.mean() > 0.25 else 1)):
            center_row = is_ground.argmax() / len(is_ground)
            close = augmentation.crop_example(
                photo, augmentation.SQUARE_SIZE, rng.uniform(0.4, 0.9), rng, center_row
            )
            yield augmentation.jitter_colors(augmentation.add_objects(close, sources, rng), rng)


def encode_examples(
    examples: Iterable[PhotoExample], encoder: PatchEncoder, cache_directory: Path
) -> list[EncodedExample]:
    """Extract the examples' features, or read them from `cache_directory`."""
    reduced = [(example.pixels, _reduce_to_cells(example.targets)) for example in examples]
    keys = [compute_digest(repr(pixels.shape).encode() + pixels.tobytes()) for pixels, _ in reduced]

    def encode_batch(batch: list[Plane]) -> list[bytes]:
        return [
            serialize_tensors({"features": torch.from_numpy(encoder.encode(pixels)).half()})
            for pixels in batch
        ]

    cache = EncodingCache(
        cache_directory,
        "patches",
        [compute_digest(item.tobytes()) for _, item in sorted(encoder.weights.items())],
    )
    cache.fill({key: pixels for key, (pixels, _) in zip(keys, reduced, strict=True)}, encode_batch, 1)
    return [
        EncodedExample(pixels, cache.load_tensors(key)["features"], targets)
        for key, (pixels, targets) in zip(keys, reduced, strict=True)
    ]


def _reduce_to_cells(values: FloatArray) -> FloatArray:
    """Average `values` (H, W, ...) over each cell. A cell with an unknown pixel is unknown."""
    rows, columns = (side // CELL_SIZE for side in values.shape[:2])
    cells: FloatArray = values.reshape(rows, CELL_SIZE, columns, CELL_SIZE, *values.shape[2:]).mean((1, 3))
    return cells


def train_head(examples: Sequence[EncodedExample], steps: int, seed: int) -> PhotoHead:
    """Train a head twice for `steps` steps. The first one completes the sky labels for the second."""
    torch.manual_seed(seed)
    features = torch.cat([example.features.flatten(0, 1) for example in examples])
    teacher = _fit_head(features, [example.targets for example in examples], steps)
    return _fit_head(features, [_complete_sky_labels(example, teacher) for example in examples], steps)


def _complete_sky_labels(example: EncodedExample, teacher: PhotoHead) -> FloatArray:
    """Return the targets, with the unknown sky set to the prediction of `teacher`, snapped to edges."""
    targets = example.targets.copy()
    sky = targets[..., Channel.SKY]
    if (is_unknown := np.isnan(sky)).any():
        weights = {name: tensor.numpy() for name, tensor in teacher.state_dict().items()}
        predicted = predict_cells(weights, example.features.float().numpy())[..., Channel.SKY]
        probability = resize(np.where(is_unknown, predicted, sky), get_size(example.pixels))
        snapped = _reduce_to_cells(find_sky(example.pixels, probability).astype(np.float32))
        sky[is_unknown] = snapped[is_unknown]
    return targets


def _fit_head(features: Tensor, cell_targets: Sequence[FloatArray], steps: int) -> PhotoHead:
    targets = torch.cat([_group_by_patch(torch.from_numpy(cells)) for cells in cell_targets])
    head = PhotoHead(features.shape[1])
    optimizer = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        indices = torch.randint(len(features), (BATCH_SIZE,))
        losses = compute_losses(head(features[indices].float()), targets[indices])
        optimizer.zero_grad()
        (losses @ LOSS_WEIGHTS).backward()
        optimizer.step()
        schedule.step()
    print_status("Loss: " + ", ".join(f"{item.name.lower()} {losses[item]:.3f}" for item in Channel))
    return head.eval()


def _group_by_patch(cells: Tensor) -> Tensor:
    """Rearrange `cells` [2 * rows, 2 * columns, channels] as [rows * columns, 2, 2, channels]."""
    grouped: Tensor = cells.unflatten(1, (-1, CELLS_PER_SIDE)).unflatten(0, (-1, CELLS_PER_SIDE))
    return grouped.transpose(1, 2).flatten(0, 1)


def compute_losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each channel's mean loss over the `targets` [..., len(Channel)] that are not NaN."""
    is_known, targets = ~targets.isnan().flatten(0, -2), targets.nan_to_num().flatten(0, -2)
    outputs, split = outputs.flatten(0, -2), Channel.LOG_DISTANCE
    class_losses = F.binary_cross_entropy_with_logits(
        outputs[:, :split], targets[:, :split], reduction="none"
    )
    distance_losses = F.smooth_l1_loss(outputs[:, split:], targets[:, split:], reduction="none", beta=0.5)
    return (torch.cat([class_losses, distance_losses], 1) * is_known).sum(0) / is_known.sum(0).clamp(min=1)
