"""Resampling between a photo's resolutions, across the seam of a 360° photo too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from emospace_server.core.geometry import Placement
from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.photo.filters import ArrayT, get_size
from emospace_server.pipelines.atmosphere.view import FloatArray

FieldSampler = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class PhotoTile:
    """A rectangle of a photo that is resized to `photo_size` (width, height). It can exceed the photo.

    Beyond the photo, columns wrap around if `wraps`. Otherwise they are mirrored, as rows always are.
    """

    photo_size: tuple[int, int]
    wraps: bool
    columns: range
    rows: range

    def pad(self, margin: int) -> "PhotoTile":
        """Return the tile with `margin` more pixels on each side."""
        columns, rows = (range(span.start - margin, span.stop + margin) for span in (self.columns, self.rows))
        return replace(self, columns=columns, rows=rows)

    def compute_angles(self, placement: Placement) -> tuple[FloatArray, FloatArray]:
        """Return the azimuths (W,) and elevations (H, 1) in degrees, for a photo at `placement`."""
        x, y = (
            (np.array(span, np.float32) + 0.5) / size
            for span, size in zip((self.columns, self.rows), self.photo_size, strict=True)
        )
        fov = placement.fov
        return placement.left - 180 + x * fov.horizontal, 90 - placement.top - y[:, None] * fov.vertical

    def crop(self, image: ArrayT) -> ArrayT:
        """Return the pixels of `image`, which spans the photo at any resolution, that the tile covers."""
        return self._crop(image)[0]

    def sample_image(self, image: ArrayT, interpolation: int = cv2.INTER_CUBIC) -> ArrayT:
        """Resample `image`, which spans the photo at any resolution, to the tile."""
        return self._resample(*self._crop(image), interpolation)

    def sample_field(self, field: FloatArray) -> FloatArray:
        """Resample a smooth `field` of any floating-point type to the tile, in float32."""
        cropped, transform = self._crop(field)
        if not cropped.any():  # as most fields are in most tiles
            return np.zeros((len(self.rows), len(self.columns), *field.shape[2:]), np.float32)
        return self._resample(cropped.astype(np.float32), transform, cv2.INTER_LINEAR)

    def _crop(self, image: ArrayT) -> tuple[ArrayT, FloatArray]:
        """Return the tile's part of `image`, and the affine map from the tile's pixels to that part."""
        margin = 3  # the support of the cubic filter
        transform, indices = np.zeros((2, 3), np.float32), []
        for axis, span in enumerate((self.columns, self.rows)):
            scale = get_size(image)[axis] / self.photo_size[axis]
            start = (span.start + 0.5) * scale - 0.5
            indices.append(np.arange(int(start) - margin, int(start + len(span) * scale) + margin))
            transform[axis, [axis, 2]] = scale, start - indices[-1][0]
        width, height = get_size(image)
        columns = indices[0] % width if self.wraps else reflect_indices(indices[0], width)
        rows = reflect_indices(indices[1], height)
        cropped: Any = image[rows.min() : rows.max() + 1].take(columns, 1).take(rows - rows.min(), 0)
        return cropped, transform

    def _resample(self, cropped: ArrayT, transform: FloatArray, interpolation: int) -> ArrayT:
        size, flags = (len(self.columns), len(self.rows)), interpolation | cv2.WARP_INVERSE_MAP
        return cast(ArrayT, cv2.warpAffine(cropped, transform, size, flags=flags))


def reflect_indices(indices: NDArray[np.int_], count: int) -> NDArray[np.int_]:
    """Mirror `indices` at the ends of an axis of length `count`."""
    folded = indices % (2 * count)
    return np.where(folded < count, folded, 2 * count - 1 - folded)


def pad_seam(image: ArrayT, margin: int) -> ArrayT:
    """Repeat `margin` columns from across the seam on each side, so that filters can ignore the seam."""
    return cast(ArrayT, image.take(np.arange(-margin, image.shape[1] + margin), 1, mode="wrap"))


def merge_seam(field: FloatArray, margin: int) -> FloatArray:
    """Undo `pad_seam` for a filtered `field`, and crossfade the two versions of each repeated column."""
    if not margin:
        return field
    weight = smoothstep(margin / 2, 1.5 * margin, np.arange(2 * margin) + 0.5)
    seam = mix(field[:, -2 * margin :], field[:, : 2 * margin], weight.reshape(-1, *[1] * (field.ndim - 2)))
    return np.concatenate([seam[:, margin:], field[:, 2 * margin : -2 * margin], seam[:, :margin]], 1)
