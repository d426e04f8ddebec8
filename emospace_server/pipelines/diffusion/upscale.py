"""Tiled upscaling: the backbone regenerates the fine detail of an enlarged image."""

import math
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from emospace_server.pipelines.diffusion.sampler import (
    DiffusionSampler,
    PreviewStream,
    SamplingParams,
    SamplingStep,
    image_to_tensor,
    tensor_to_image,
)
from emospace_server.pipelines.diffusion.tiling import build_fade_ramp, postprocess_sphere, resize_panorama
from emospace_server.steering.guide import SteeringContext

# Over 21 pixels per degree; a Quest 2 displays about 20.
UPSCALED_BAND_SIZE, UPSCALED_SPHERE_SIZE = (5120, 1280), (8192, 4096)
TILE_SIZE = (1024, 1280)
FEATHER_WIDTH = 64  # pixels; tiles overlap by at least twice this
START_SIGMA = 0.4  # enough noise to cover the interpolation blur, and too little to change the layout
LOW_PASS_SIZE = 32  # pixels; lighting and color at coarser scales are preserved


def upscale_tiled(
    sampler: DiffusionSampler,
    image: Image.Image,
    steering: SteeringContext,
    seed: int,
    control: Image.Image | None,
) -> PreviewStream:
    """Yield a preview after each tile, and then the upscaled image. One tile at a time is held in floats.

    Args:
        sampler: The backbone's sampler.
        image: A band, or a 2:1 sphere.
        steering: The prompt for every tile.
        seed: Tile n uses `seed + n`.
        control: The control image, with the same coverage as `image`.
    """
    wraps = image.width == 2 * image.height
    width, height = size = UPSCALED_SPHERE_SIZE if wraps else UPSCALED_BAND_SIZE
    tile_width, tile_height = TILE_SIZE
    output = np.array(resize_panorama(image, size))
    controls = [np.asarray(resize_panorama(control, size))] if control else []
    schedule = sampler.get_schedule(SamplingParams(TILE_SIZE, seed))
    sigmas = [START_SIGMA, *(sigma for sigma in schedule if sigma < START_SIGMA)]
    tops = _compute_tile_offsets(height, tile_height, wraps=False)
    corners = list(product(tops, _compute_tile_offsets(width, tile_width, wraps=wraps)))
    for tile_number, (top, left) in enumerate(corners, start=1):
        region = np.s_[top : top + tile_height, np.arange(left, left + tile_width) % width]
        tile = Image.fromarray(output[region])
        control_tiles = [Image.fromarray(pixels[region]) for pixels in controls]
        params = SamplingParams(TILE_SIZE, seed + tile_number, tile, control_images=control_tiles)
        *_, clean = sampler.denoise_latents(params, steering, sigmas)
        original = image_to_tensor(tile)
        detail = sampler.backbone.decode_latents(clean).cpu().clamp(-1, 1) - original
        detail -= F.interpolate(F.avg_pool2d(detail, LOW_PASS_SIZE), detail.shape[2:], mode="bilinear")
        row_weights = _build_feather_weights(tile_height, top > 0, top + tile_height < height)
        column_weights = _build_feather_weights(
            tile_width, wraps or left > 0, wraps or left + tile_width < width
        )
        output[region] = tensor_to_image(original + detail * row_weights[:, None] * column_weights)
        if tile_number < len(corners):
            yield SamplingStep(Image.fromarray(output[::4, ::4]), len(corners) - tile_number)
    image = Image.fromarray(output)
    del output, controls  # 100 MB each for a sphere, which postprocessing copies again
    yield SamplingStep(postprocess_sphere(image) if wraps else image, 0)


def _compute_tile_offsets(length: int, tile_length: int, *, wraps: bool) -> list[int]:
    span = length if wraps else length - tile_length
    stride_count = math.ceil(span / (tile_length - 2 * FEATHER_WIDTH))
    tile_count = stride_count if wraps else stride_count + 1
    return [round(offset) for offset in np.linspace(0, span, tile_count, endpoint=not wraps)]


def _build_feather_weights(length: int, fades_in: bool, fades_out: bool) -> Tensor:
    ramp = F.pad(build_fade_ramp(FEATHER_WIDTH), (0, length - FEATHER_WIDTH), value=1)
    return torch.ones(length) * (ramp if fades_in else 1) * (ramp.flip(0) if fades_out else 1)
