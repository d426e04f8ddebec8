"""Fast approximate decoders that preview the predicted clean image at each sampling step."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from emospace_server.backbones.base import Backbone, to_tokens
from emospace_server.backbones.tiny_decoder import TinyDecoder, load_tiny_decoder

PreviewDecoder = Callable[[Tensor], Tensor]
TinyDecoderLoader = Callable[[Backbone], TinyDecoder | None]
LINEAR_DOWNSCALE_FACTOR = 4  # output resolution of the linear decoder, relative to the full image
CALIBRATION_SHAPE = (512, 1024)
RIDGE_PENALTY = 1e-3


def create_preview_decoder(
    backbone: Backbone, load_decoder: TinyDecoderLoader = load_tiny_decoder
) -> PreviewDecoder:
    """Return the family's tiny decoder at half resolution if it is cached, else a fitted linear decoder."""
    decoder = load_decoder(backbone)
    return decoder.remove_last_upsampling() if decoder else fit_linear_decoder(backbone)


def fit_linear_decoder(backbone: Backbone) -> PreviewDecoder:
    """Fit a linear map from each latent cell to its pixels, by ridge regression on the backbone's own VAE.

    The training data is one random color image. The output is downscaled by LINEAR_DOWNSCALE_FACTOR.
    """
    generator = torch.Generator().manual_seed(0)
    octaves = (torch.randn(1, 3, rows, 2 * rows, generator=generator) for rows in (4, 16, 64))
    noise_images = torch.stack(
        [
            F.interpolate(octave, CALIBRATION_SHAPE, mode="bicubic") / divisor
            for divisor, octave in enumerate(octaves, 1)
        ]
    )
    latents = backbone.encode_images((0.6 * noise_images.sum(0)).tanh())
    # Predictions deviate from the encoder's distribution, so add noise that increases from left to right.
    noise_ramp = torch.linspace(0, 1, latents.shape[3], device=latents.device)
    latents = latents + noise_ramp * backbone.sample_noise(
        CALIBRATION_SHAPE[1], CALIBRATION_SHAPE[0], generator
    )
    cell_size = backbone.cell_size // LINEAR_DOWNSCALE_FACTOR
    pixels = F.pixel_unshuffle(
        F.avg_pool2d(backbone.decode_latents(latents).clamp(-1, 1), LINEAR_DOWNSCALE_FACTOR), cell_size
    )
    inputs, targets = F.pad(to_tokens(latents)[0].cpu(), (0, 1), value=1), to_tokens(pixels)[0].cpu()
    gram = inputs.T @ inputs + RIDGE_PENALTY * len(inputs) * torch.eye(inputs.shape[1])
    coefficients = torch.linalg.solve(gram, inputs.T @ targets).to(latents.device)
    return lambda latents: F.pixel_shuffle(
        F.conv2d(latents, coefficients[:-1].T[..., None, None], coefficients[-1]), cell_size
    )
