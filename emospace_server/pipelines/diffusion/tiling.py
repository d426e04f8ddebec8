"""Generating an equirectangular sphere with a planar model: the horizontal wrap and the poles."""

import math
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from emospace_server.panorama.projection import blend_seam

WRAP_OVERLAP = 1 / 8  # fraction of the width: 45°
POLAR_CAP_DEGREES = 20  # rows this close to a pole are blurred horizontally
POLE_BLUR_DEGREES = 3  # the blur's σ at the pole, in degrees of arc


def apply_wrapped(function: Callable[..., Tensor], *planes: Tensor, alignment: int = 1) -> Tensor:
    """Call `function` on horizontally periodic tensors [..., W], so that its output has no seam.

    Each input is extended on the right with its own first columns, and the overlap is cross-faded back into
    the output. The last and first columns are thus neighbors in one call, and neither border shows.

    Args:
        function: Maps the extended tensors to one tensor, of any proportional width.
        planes: The inputs, all of the same width.
        alignment: The overlap is rounded up to a multiple of this many columns.
    """
    width = planes[0].shape[-1]
    padding = alignment * math.ceil(WRAP_OVERLAP * width / alignment)
    output = function(*(torch.cat([plane, plane[..., :padding]], dim=-1) for plane in planes))
    output_width = output.shape[-1] * width // (width + padding)
    repeated = output[..., output_width:]
    overlap = repeated.shape[-1]
    blended = repeated.lerp(output[..., :overlap], build_fade_ramp(overlap).to(output))
    return torch.cat([blended, output[..., overlap:output_width]], dim=-1)


def build_fade_ramp(length: int) -> Tensor:
    """Return `length` weights that rise from 0 to 1, with zero slope at both ends."""
    return torch.linspace(0, math.pi / 2, length).sin() ** 2


def resize_panorama(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Resize to `size` (width, height) with Lanczos. For a 2:1 image, the filter wraps horizontally."""
    if image.size == size or image.width != 2 * image.height:
        return image.resize(size, Image.Resampling.LANCZOS)
    padding = 3 * math.ceil(image.width / size[0]) + 1
    padded = Image.fromarray(np.asarray(image).take(range(-padding, image.width + padding), 1, mode="wrap"))
    return padded.resize(size, Image.Resampling.LANCZOS, (padding, 0, padding + image.width, image.height))


def postprocess_sphere(sphere: Image.Image) -> Image.Image:
    """Return a generated sphere with its poles blurred and its seam closed."""
    sphere = blur_poles(sphere)
    blend_seam(sphere)  # the wrap can coincide with an edge in the image
    return sphere


def blur_poles(sphere: Image.Image) -> Image.Image:
    """Blur the polar rows horizontally. Each collapses to a point, where any detail would form a star."""
    pixels = np.array(sphere)
    row_count = sphere.height * POLAR_CAP_DEGREES // 180
    colatitude = (np.arange(row_count) + 0.5) * math.pi / sphere.height
    # σ for each row, in radians of longitude.
    sigmas = math.radians(POLE_BLUR_DEGREES) * np.linspace(1, 0, row_count) ** 2 / np.sin(colatitude)
    gains = np.exp(-((sigmas[:, None] * np.arange(sphere.width // 2 + 1)) ** 2) / 2).astype(np.float32)
    for cap in (pixels[:row_count], pixels[::-1][:row_count]):
        spectrum = np.fft.rfft(cap.astype(np.float32), axis=1) * gains[..., None]
        cap[:] = np.fft.irfft(spectrum, axis=1).round().clip(0, 255)
    return Image.fromarray(pixels)
