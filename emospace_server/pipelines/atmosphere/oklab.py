"""Conversion between sRGB and Oklab (Ottosson, 2020), in which a linear blend is perceptually uniform."""

import numpy as np
from numpy.typing import NDArray

from emospace_server.panorama.gamuts import decode_srgb, encode_srgb

LMS_FROM_LINEAR = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
OKLAB_FROM_LMS = np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)
LINEAR_FROM_LMS, LMS_FROM_OKLAB = np.linalg.inv(LMS_FROM_LINEAR), np.linalg.inv(OKLAB_FROM_LMS)


def convert_srgb_to_oklab(srgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert colors [..., 3] whose channels are in [0, 1]."""
    return np.asarray(np.cbrt(decode_srgb(srgb) @ LMS_FROM_LINEAR.T) @ OKLAB_FROM_LMS.T)


def convert_oklab_to_srgb(oklab: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert colors [..., 3]. Channels are clipped at 0, and can exceed 1."""
    linear = np.maximum((oklab @ LMS_FROM_OKLAB.T) ** 3 @ LINEAR_FROM_LMS.T, 0)
    return encode_srgb(linear)
