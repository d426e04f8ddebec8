"""Unit vectors on the sphere, whose components are right, up and ahead."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_directions(azimuth: ArrayLike, elevation: ArrayLike) -> NDArray[np.float32]:
    """Convert degrees to unit vectors [..., 3]. Azimuth 0 is ahead, and it increases to the right."""
    azimuth, elevation = np.radians(azimuth), np.radians(elevation)
    components = np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)
    return np.stack(np.broadcast_arrays(*components), -1, dtype=np.float32)
