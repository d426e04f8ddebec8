"""The file format of a built-in scene's layers: a ZIP archive of images, which `shaders.scenes.bake` writes.

It holds PROPERTIES_NAME, and ZONE/GROUP.webp for each of ZONES and each of LAYER_GROUPS and DISTANCE_GROUP.
The images differ in resolution. A group that is constant in a zone is a tiny image.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emospace_server.pipelines.atmosphere.layers import Layer

PROPERTIES_NAME = "properties.json"
# A lossless code of the log distance, with its high byte in red and its low byte in green.
DISTANCE_GROUP = "distance"
MIN_DISTANCE = 0.5  # meters at code 0
DISTANCE_STEP = 0.0114  # the log of the ratio between the distances of adjacent codes
# An image's last columns repeat its first. Cross-fading the two hides the codec's errors at the seam.
COLUMNS_PER_OVERLAP_COLUMN = 128

LAYER_GROUPS = {
    "albedo": (Layer.ALBEDO_RED, Layer.ALBEDO_GREEN, Layer.ALBEDO_BLUE),
    "emission": (Layer.EMISSION_RED, Layer.EMISSION_GREEN, Layer.EMISSION_BLUE),
} | {layer.name.lower(): (layer,) for layer in Layer if Layer.AMBIENT <= layer < Layer.EMISSION_RED}


@dataclass(frozen=True)
class Zone:
    """Rows of the sphere that are decoded together. `start` and `end` are fractions of its height."""

    name: str
    start: float
    end: float

    def get_rows(self, sphere_height: int) -> range:
        return range(round(self.start * sphere_height), round(self.end * sphere_height))


# The horizon zone spans ±30.9°, which contains the band.
ZONES = (Zone("zenith", 0, 21 / 64), Zone("horizon", 21 / 64, 43 / 64), Zone("nadir", 43 / 64, 1))


def append_overlap(image: NDArray[Any]) -> NDArray[Any]:
    """Return `image` followed by a copy of its first columns."""
    return np.concatenate([image, image[:, : image.shape[1] // COLUMNS_PER_OVERLAP_COLUMN]], 1)


def blend_overlap(image: NDArray[Any]) -> NDArray[Any]:
    """Cross-fade the columns that `append_overlap` added into the first ones, in place, and drop them."""
    overlap = image.shape[1] // (COLUMNS_PER_OVERLAP_COLUMN + 1)
    width = image.shape[1] - overlap
    for column in range(overlap):
        weight = (column + 0.5) / overlap
        image[:, column] = np.rint(weight * image[:, column] + (1 - weight) * image[:, width + column])
    return image[:, :width]
