"""Conversions between sRGB, linear RGB and log RGB. Image tensors have shape [..., 3, height, width]."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

LUMINANCE_WEIGHTS = torch.tensor([0.2126, 0.7152, 0.0722])[:, None, None]
# Offsets, in linear RGB, that limit how far log RGB stretches shadows (toe) and highlights (shoulder).
# A smaller shoulder reveals the chroma noise in a JPEG's highlights when they are darkened.
LOG_RGB_TOE, LOG_RGB_SHOULDER = 0.004, 0.4


def to_linear(srgb: Tensor) -> Tensor:
    """Convert sRGB values in [0, 1] to linear RGB."""
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: Tensor) -> Tensor:
    """Convert linear RGB values to sRGB, clamped to [0, 1]."""
    linear = linear.clamp(0, 1)
    return torch.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_log_rgb(linear: Tensor) -> Tensor:
    """Convert linear RGB to log RGB: the logarithm of the radiance before a camera's highlight roll-off.

    Adding to a log RGB value multiplies the radiance. `from_log_rgb` applies the roll-off again.
    """
    return torch.log((linear + LOG_RGB_TOE) / (1 + LOG_RGB_SHOULDER - linear))


def from_log_rgb(log_rgb: Tensor) -> Tensor:
    """Convert log RGB to linear RGB. This is the inverse of `to_log_rgb`."""
    return torch.sigmoid(log_rgb) * (1 + LOG_RGB_SHOULDER + LOG_RGB_TOE) - LOG_RGB_TOE


LOG_RGB_LOOKUP_TABLE = to_log_rgb(to_linear(torch.arange(256) / 255)).numpy()  # indexed by 8-bit sRGB level


def image_to_log_rgb(image: Image.Image) -> Tensor:
    """Convert an 8-bit sRGB image to a log RGB tensor of shape [3, height, width]."""
    return torch.from_numpy(
        LOG_RGB_LOOKUP_TABLE.take(np.stack([np.asarray(plane) for plane in image.split()]))
    )


def compute_luminance(image: Tensor) -> Tensor:
    """Return the Rec. 709 weighted sum of the channels, with shape [..., 1, height, width]."""
    return (image * LUMINANCE_WEIGHTS).sum(-3, keepdim=True)
