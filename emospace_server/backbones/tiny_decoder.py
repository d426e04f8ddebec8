"""The tiny decoders taef1, taef2 and taesdxl, which approximate a VAE at a twentieth of its cost."""

from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from diffusers.models.autoencoders.autoencoder_tiny import AutoencoderTiny
from huggingface_hub import try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn

from emospace_server.backbones.base import Backbone
from emospace_server.backbones.registry import TINY_DECODERS

TAEF2_FILE = "taef2.safetensors"  # its repository has no diffusers configuration
TAEF2_LATENT_CHANNELS, TAEF2_NORM_GROUPS, TAEF2_NORM_EXPANSION = 32, 4, 4
TAEF2_NORMALIZED_LAYERS = slice(2, 5)  # the blocks at the latent's resolution
# Converts a 3×3 kernel over 2× upsampled pixels to a kernel over the original pixels. Without it, previews
# have checkerboard artifacts.
KERNEL_DOWNSAMPLING = torch.tensor([[0.5, 0, 0], [0.5, 1, 0.5], [0, 0, 0.5]])


class TinyDecoder(nn.Module):
    """Decodes the denoiser's latents, without the full VAE's scale and shift, to float32 pixels.

    Args:
        autoencoder: Provides the decoder, which is modified in place.
        patch_size: Side of one latent cell, in VAE latent pixels.
    """

    def __init__(self, autoencoder: Any, patch_size: int) -> None:
        super().__init__()
        self.decoder: Any = autoencoder.decoder.to(memory_format=torch.channels_last)
        self.patch_size = patch_size

    def forward(self, latents: Tensor) -> Tensor:
        dtype = self.decoder.layers[0].weight.dtype
        vae_latents = F.pixel_shuffle(latents, self.patch_size).to(dtype, memory_format=torch.channels_last)
        pixels: Tensor = self.decoder(vae_latents)
        return pixels.float()

    def remove_last_upsampling(self) -> Self:
        """Halve the output's width and height, which saves 40% of the computation."""
        layers = self.decoder.layers
        *_, upsample_index = (index for index, layer in enumerate(layers) if isinstance(layer, nn.Upsample))
        layers[upsample_index] = nn.Identity()
        for layer in layers[upsample_index:].modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                downsampling = KERNEL_DOWNSAMPLING.to(layer.weight)
                layer.weight.data.copy_(downsampling @ layer.weight.data @ downsampling.T)
        return self


class NormalizedBlock(nn.Module):
    """A taef2 block: diffusers' tiny block after a residual branch with group normalization."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        width = block.conv[0].in_channels
        hidden_width = TAEF2_NORM_EXPANSION * width
        self.conv = block.conv  # the attribute names are the checkpoint's keys
        self.pool = nn.Sequential(
            nn.Conv2d(width, hidden_width, 1, bias=False),
            nn.GroupNorm(TAEF2_NORM_GROUPS, hidden_width),
            nn.ReLU(),
            nn.Conv2d(hidden_width, width, 1, bias=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.pool(features)
        return F.relu(features + self.conv(features))


def create_taef2() -> Any:
    """Create the architecture of taef2's decoder, with random weights."""
    autoencoder = AutoencoderTiny(latent_channels=TAEF2_LATENT_CHANNELS)
    layers = autoencoder.decoder.layers
    for index in range(len(layers))[TAEF2_NORMALIZED_LAYERS]:
        layers[index] = NormalizedBlock(layers[index])
    return autoencoder


def load_tiny_decoder(backbone: Backbone) -> TinyDecoder | None:
    """Return the family's tiny decoder, or None if it is not cached or does not match the backbone's VAE."""
    is_taef2 = backbone.family == "klein"
    file_name = TAEF2_FILE if is_taef2 else "diffusion_pytorch_model.safetensors"
    repo_id = TINY_DECODERS.get(backbone.family)
    weights_path = try_to_load_from_cache(repo_id, file_name) if repo_id else None
    if not isinstance(weights_path, str):
        return None
    if is_taef2:
        autoencoder = create_taef2()
        weights = load_file(weights_path)
        autoencoder.decoder.load_state_dict(
            {key.removeprefix("decoder."): weights[key] for key in weights if key.startswith("decoder.")}
        )
    else:
        autoencoder = AutoencoderTiny.from_pretrained(Path(weights_path).parent, use_safetensors=True)
    if 2 ** (len(autoencoder.config.decoder_block_out_channels) - 1) != backbone.pipe.vae_scale_factor:
        return None
    return TinyDecoder(autoencoder, backbone.patch_size).to(backbone.device, backbone.dtype)
