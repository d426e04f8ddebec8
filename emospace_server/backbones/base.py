"""The `Backbone` base class: a uniform interface to the components of a diffusers pipeline.

Every family uses the flow matching convention: at noise level σ in [0, 1], a latent is (1 − σ)·clean +
σ·noise. Latents are float32 tensors [n, channels, rows, columns], with one row per `cell_size` pixels.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from cachetools import LRUCache
from torch import Tensor

from emospace_server.backbones.quantized_layers import compute_sign_fingerprint
from emospace_server.steering.prompts import PromptEmbeddings, TokenLimit
from emospace_server.utils.torch_compat import has_offload_hook

PROMPT_CACHE_SIZE = 48  # entries of up to 8 MB each, in host memory: one scene in about 12 moods


class Backbone(ABC):
    """A text-to-image model that wraps an unmodified diffusers pipeline."""

    family: ClassVar[str]
    pipeline_class: ClassVar[Any]
    patch_size: ClassVar[int]  # side of one latent cell, in VAE latent pixels
    supports_reference_images = False  # whether `predict` accepts reference images
    predicts_noise = False  # whether it was trained on the error of the noise instead of the velocity
    band_size, sphere_size = (2048, 512), (2048, 1024)  # (width, height) at which images are sampled
    kind: str  # name of the registered model that this is, or is fine-tuned from
    token_limits: Sequence[TokenLimit]
    steps: int
    guidance_scale = 1.0  # classifier-free guidance scale; 1 skips the unconditional pass
    prompt_batch_size = 1  # above 1, the rounding of an embedding can depend on the cache's contents

    def __init__(self, pipe: Any) -> None:
        self.pipe = pipe
        self.cell_size: int = pipe.vae_scale_factor * self.patch_size
        # cached: the lookup visits every layer, which is too slow per step
        self.dtype: torch.dtype = self.denoiser.dtype
        self.configure_prompt_cache(PROMPT_CACHE_SIZE, "cpu")
        self._fingerprint = compute_sign_fingerprint(self.denoiser)

    @property
    def name(self) -> str:
        """The model id that recipes and steering checkpoints record."""
        return f"{self.kind}:{self._fingerprint}"

    @property
    def denoiser(self) -> Any:
        """The pipeline's transformer or UNet."""
        return self.pipe.transformer

    @property
    def device(self) -> torch.device:
        """The execution device. Offloaded weights are stored on another device."""
        # No plan offloads the VAE, and the pipeline's own lookup visits every layer.
        return next(self.pipe.vae.parameters()).device  # type: ignore[no-any-return]

    def configure_prompt_cache(self, size: int, device: str) -> None:
        """Replace the prompt cache with an empty one that stores `size` embeddings on `device`."""
        self._prompt_cache = LRUCache[tuple[str, ...], PromptEmbeddings](size)
        self._prompt_cache_device = device

    @torch.no_grad()
    def encode_prompts(self, prompts: Sequence[str | tuple[str, ...]]) -> PromptEmbeddings:
        """Encode prompts, using an LRU cache.

        Args:
            prompts: Each is one string, or a tuple with one string per entry of `token_limits`.

        Returns:
            Embeddings with batch size `len(prompts)`, on the execution device.
        """
        keys = [
            (prompt,) * len(self.token_limits) if isinstance(prompt, str) else prompt for prompt in prompts
        ]
        embeddings_by_key = {key: self._prompt_cache[key] for key in keys if key in self._prompt_cache}
        missing_keys = [key for key in dict.fromkeys(keys) if key not in embeddings_by_key]
        device = self.device
        if missing_keys and has_offload_hook(self.denoiser):
            self.pipe.maybe_free_model_hooks()  # with model offloading, moves the denoiser off the device
        for start in range(0, len(missing_keys), self.prompt_batch_size):
            batch_keys = missing_keys[start : start + self.prompt_batch_size]
            batch = self._encode_prompt(*map(list, zip(*batch_keys, strict=True)))
            for index, key in enumerate(batch_keys):
                row = embeddings_by_key[key] = PromptEmbeddings(*(tensor[index, None] for tensor in batch))
                self._prompt_cache[key] = PromptEmbeddings(
                    *(tensor.to(self._prompt_cache_device, copy=True) for tensor in row)
                )
        fields = zip(*(embeddings_by_key[key] for key in keys), strict=True)
        return PromptEmbeddings(*(torch.cat([row.to(device) for row in field]) for field in fields))

    def encode_unconditional_prompt(self) -> PromptEmbeddings:
        """Return the embeddings for the unconditional pass of classifier-free guidance."""
        return self.encode_prompts([""])

    def sample_noise(self, width: int, height: int, generator: torch.Generator) -> Tensor:
        """Sample Gaussian latents [1, channels, rows, columns] for an image of `width` × `height` pixels.

        `generator` must be a CPU generator, so that a seed gives the same noise on every device.
        """
        scale = self.pipe.vae_scale_factor
        shape = (1, self.pipe.vae.config.latent_channels, height // scale, width // scale)
        return torch.pixel_unshuffle(torch.randn(shape, generator=generator), self.patch_size).to(self.device)

    def scale_initial_noise(self, noise: Tensor, sigma: float) -> Tensor:
        """Return the initial text-to-image latents for `noise` at the first noise level, `sigma`."""
        return noise

    @torch.no_grad()
    def encode_images(self, pixels: Tensor) -> Tensor:
        """Encode sRGB images [n, 3, height, width] in [-1, 1] to latents [n, channels, rows, columns]."""
        vae = self.pipe.vae
        vae_latents = vae.encode(pixels.to(self.device, vae.dtype)).latent_dist.mode()
        mean, std = self._get_latent_statistics()
        return (torch.pixel_unshuffle(vae_latents.float(), self.patch_size) - mean) / std

    @torch.no_grad()
    def decode_latents(self, latents: Tensor) -> Tensor:
        """Decode latents to float32 sRGB images [n, 3, height, width], nominally in [-1, 1]."""
        mean, std = self._get_latent_statistics()
        vae_latents = torch.pixel_shuffle(latents * std + mean, self.patch_size)
        pixels: Tensor = self.pipe.vae.decode(vae_latents.to(self.pipe.vae.dtype)).sample
        return pixels.float()

    def _get_latent_statistics(self) -> tuple[Tensor | float, Tensor | float]:
        """Return the mean and standard deviation that normalize the VAE's latents."""
        config = self.pipe.vae.config
        return config.shift_factor or 0.0, 1 / config.scaling_factor

    @abstractmethod
    def _encode_prompt(self, *prompts: list[str]) -> PromptEmbeddings:
        """Encode a batch of prompts, given as one list per text encoder."""

    @abstractmethod
    def compute_sigmas(self, steps: int, cell_count: int) -> list[float]:
        """Return the default schedule for `cell_count` latent cells: `steps` noise levels, then 0."""

    @abstractmethod
    def predict(
        self,
        noisy_latents: Tensor,
        sigma: Tensor,
        prompt_embeddings: PromptEmbeddings,
        control_latents: Sequence[Tensor] = (),
    ) -> Tensor:
        """Predict the clean latents with one differentiable call of the denoiser.

        Args:
            noisy_latents: [n, channels, rows, columns].
            sigma: Noise levels [n] in [0, 1].
            prompt_embeddings: Text conditioning with batch size n.
            control_latents: Latents of klein's reference images, or of a FLUX.1 control LoRA's image.

        Returns:
            Float32 latents with the shape of `noisy_latents`.
        """


def compute_flow_sigmas(scheduler: Any, steps: int, mu: float) -> list[float]:
    """Return a flow matching scheduler's `steps` noise levels, shifted by `mu`, followed by 0.

    The scheduler shifts any sigmas that it receives, so truncate the schedule only after this call.
    """
    scheduler.set_timesteps(sigmas=torch.linspace(1, 1 / steps, steps, dtype=torch.float64).tolist(), mu=mu)
    sigmas: list[float] = scheduler.sigmas.tolist()
    return sigmas


def to_tokens(latents: Tensor) -> Tensor:
    """Reshape latents [n, channels, rows, columns] to tokens [n, rows * columns, channels]."""
    return latents.flatten(2).mT


def compute_clean_latents(noisy_latents: Tensor, sigma: Tensor, velocity: Tensor) -> Tensor:
    """Convert a flow transformer's velocity to clean latents.

    Args:
        noisy_latents: [n, channels, rows, columns].
        sigma: Noise levels [n].
        velocity: [n, tokens, channels]. The first rows * columns tokens belong to the image.
    """
    image_velocity = velocity.mT[..., : noisy_latents[0, 0].numel()].reshape(noisy_latents.shape)
    return noisy_latents - sigma.view(-1, 1, 1, 1) * image_velocity.float()
