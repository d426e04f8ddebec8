"""Image features averaged over square views, because a center crop would miss most of a panorama."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from PIL.Image import Image
from torch import Tensor

from emospace_server.evaluation.metrics import Array
from emospace_server.training.cache import EncodingCache, serialize_tensors
from emospace_server.training.labeled_images import ImageFile

MAX_VIEWS = 16
BATCH_SIZE = 8  # files; on a CPU, unbatched encoding takes 1.5 times as long


# These values are part of the cache keys.
ViewMode = Literal["square_views", "whole"]


class FeatureEncoder(Protocol):
    """An image encoder, with the modules and settings that identify it in the cache."""

    @property
    def cache_key_parts(self) -> tuple[object, ...]: ...

    def encode_images(self, images: Sequence[Image]) -> Tensor: ...


def crop_square_views(image: Image) -> list[Image]:
    """Return the fewest evenly spaced square crops that cover `image`: four for a band, one for a square."""
    side, length = sorted(image.size)
    starts = np.linspace(0, length - side, min(ceil(length / side), MAX_VIEWS)).round().astype(int).tolist()
    corners = [(start, 0) if image.width > side else (0, start) for start in starts]
    return [image.crop((left, top, left + side, top + side)) for left, top in corners]


class FeatureExtractor:
    """Computes an encoder's features of image files, cached on disk by file content."""

    def __init__(self, encoder: FeatureEncoder, cache_directory: Path) -> None:
        self.encoder, self._cache = (
            encoder,
            EncodingCache(cache_directory, "features", encoder.cache_key_parts),
        )

    def __call__(self, files: Sequence[ImageFile], view_mode: ViewMode = "square_views") -> Array:
        """Return features [n, d]: the mean over each file's square views, or those of the uncropped image."""

        def encode_batch(batch: list[ImageFile]) -> Iterator[bytes]:
            images = (file.read() for file in batch)
            views = [[image] if view_mode == "whole" else crop_square_views(image) for image in images]
            features_by_file = self.encoder.encode_images([*chain(*views)]).split([*map(len, views)])
            return (serialize_tensors({"mean": features.mean(0)}) for features in features_by_file)

        keys = [f"{file.key}-{view_mode}" for file in files]
        self._cache.fill(dict(zip(keys, files, strict=True)), encode_batch, BATCH_SIZE)
        return np.stack([self._cache.load_tensors(key)["mean"].numpy() for key in keys])
