"""Pocket: a small FLUX transformer that relights a low-resolution image. See docs/pocket.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.transformers.transformer_flux import FluxTransformer2DModel
from torch import Tensor

from emospace_server import ASSETS
from emospace_server.emotion.encoders import get_base_text_encoder
from emospace_server.errors import ModelError, format_error
from emospace_server.panorama.color import compute_luminance
from emospace_server.steering.prompts import PromptEmbeddings, TokenLimit
from emospace_server.utils.files import compute_fingerprint

BUNDLED_PATH = ASSETS / "pocket"
WEIGHTS_FILE = "diffusion_pytorch_model.safetensors"
LATENT_SHAPE = (24, 96)  # (rows, columns) of a band at 2.5° per pixel, which is enough for lighting
PATCH_SIZE = 4
CAPTION_LENGTH, PHRASE_DIM = 8, 384
PHRASE_CACHE_SIZE = 2048  # 3 MB; more than the number of phrases in all descriptors
# Maps log RGB to brightness and two opponent colors, each with a standard deviation of about 1 in photos.
MID_LOG_RGB = -2.1
LOG_RGB_TO_LATENT = torch.tensor([[0.25, 0.45, 0.15], [1.0, 0.0, -1.0], [-1.0, 2.0, -1.0]])


@dataclass(frozen=True)
class PocketModel:
    """The pocket relighting model."""

    transformer: FluxTransformer2DModel

    sigmas = (1.0, 0.92, 0.8, 0.55, 0.0)  # lighting is determined at high noise levels

    @classmethod
    def create_untrained(cls, width: int = 192, block_count: int = 3) -> "PocketModel":
        """Create a randomly initialized model with hidden size `width` and `block_count` double blocks."""
        transformer = FluxTransformer2DModel(
            in_channels=8 * PATCH_SIZE**2,  # noisy latents (3), reference (3), elevation, sun proximity
            out_channels=3 * PATCH_SIZE**2,
            num_layers=block_count,
            num_single_layers=1,
            attention_head_dim=32,
            num_attention_heads=width // 32,
            joint_attention_dim=PHRASE_DIM,
            pooled_projection_dim=PHRASE_DIM,
            axes_dims_rope=(8, 12, 12),
        )
        return cls(transformer)

    @classmethod
    def load(cls, directory: Path) -> "PocketModel":
        """Load a frozen float32 model from `directory`, or raise ModelError."""
        try:
            transformer = FluxTransformer2DModel.from_pretrained(
                directory, torch_dtype=torch.float32, use_safetensors=True, local_files_only=True
            )
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot load a pocket model from {directory}: {format_error(error)}") from None
        if transformer.x_embedder.in_features != 8 * PATCH_SIZE**2:
            raise ModelError(f"{directory} contains a FLUX transformer that is not a pocket model")
        return cls(transformer.requires_grad_(False))

    def create_pipeline(self) -> Any:
        """Return a FluxPipeline with only this transformer, for diffusers' LoRA loader."""
        from diffusers.pipelines.flux.pipeline_flux import FluxPipeline  # slow to import and rarely needed

        components: list[Any] = [None] * 6 + [self.transformer]  # no scheduler, VAE, encoders or tokenizers
        return FluxPipeline(*components)

    def predict(
        self,
        noisy_latents: Tensor,
        sigma: Tensor,
        reference: Tensor,
        phrases: Tensor | None = None,
        pooled: Tensor | None = None,
    ) -> Tensor:
        """Predict the clean latents of the reference image under the lighting that `phrases` describes.

        The transformer outputs a residual on the reference, because it is too narrow to carry the noise
        through its layers.

        Args:
            noisy_latents: [n, 3, h, w].
            sigma: Noise levels [n] in [0, 1].
            reference: The image to relight, in log RGB [n, 3, h, w].
            phrases: Phrase embeddings [n, CAPTION_LENGTH, 384]. None is an empty caption.
            pooled: Pooled embedding [n, 384]. Defaults to `pool_phrases(phrases)`.

        Returns:
            Latents [n, 3, h, w].
        """
        batch_size, _, rows, columns = noisy_latents.shape
        if phrases is None:
            phrases = torch.zeros(batch_size, CAPTION_LENGTH, PHRASE_DIM)
        elevation = torch.linspace(1.5, -1.5, rows)[:, None].expand(batch_size, 1, rows, columns)
        reference_latents = encode_log_rgb(reference)
        inputs = torch.cat(
            [
                noisy_latents * (1 - sigma.view(-1, 1, 1, 1)),
                reference_latents,
                elevation,
                compute_sun_proximity(reference).expand_as(elevation),
            ],
            dim=1,
        )
        # Positions are fractions of the image size, so any width is supported.
        row_positions, column_positions = (
            torch.linspace(0, 6, rows // PATCH_SIZE),
            torch.linspace(-8, 8, columns // PATCH_SIZE),
        )
        dtype = self.transformer.proj_out.weight.dtype
        (patches,) = self.transformer(
            hidden_states=F.pixel_unshuffle(inputs, PATCH_SIZE).flatten(2).mT.to(dtype),
            encoder_hidden_states=phrases.to(dtype),
            pooled_projections=(pool_phrases(phrases) if pooled is None else pooled).to(dtype),
            timestep=sigma,
            img_ids=torch.cartesian_prod(torch.zeros(1), row_positions, column_positions),
            txt_ids=torch.zeros(phrases.shape[1], 3),
            return_dict=False,
        )
        return reference_latents + F.pixel_shuffle(
            patches.mT.unflatten(2, (rows // PATCH_SIZE, -1)), PATCH_SIZE
        )


def is_pocket_model(model: str) -> bool:
    """Return whether the `--model` value is a pocket model.

    A pocket directory has its weights at the top level; a diffusers pipeline has them in subdirectories.
    """
    return model == "pocket" or (Path(model).expanduser() / WEIGHTS_FILE).is_file()


def resolve_pocket_directory(model: str) -> Path:
    """Return the directory of the pocket model `model`. Raises ModelError instead of substituting another."""
    if model in ("auto", "pocket"):
        return BUNDLED_PATH
    if not is_pocket_model(model):
        raise ModelError(
            f"cannot run the model {model}: expected pocket or a directory from `emospace train pocket`"
        )
    return Path(model).expanduser()


def compute_model_id(directory: Path) -> str:
    """Return the model id, `pocket:FINGERPRINT`, of the weights in `directory`."""
    return f"pocket:{compute_fingerprint(directory / WEIGHTS_FILE)}"


def encode_log_rgb(log_rgb: Tensor) -> Tensor:
    """Convert log RGB [..., 3, h, w] to latents of the same shape."""
    with torch.autocast("cpu", enabled=False):  # bfloat16 would cause banding in the sky
        return torch.einsum("ij,...jhw->...ihw", LOG_RGB_TO_LATENT, log_rgb - MID_LOG_RGB)


def decode_latents(latent: Tensor) -> Tensor:
    """Convert latents [..., 3, h, w] to log RGB of the same shape."""
    return torch.einsum("ij,...jhw->...ihw", LOG_RGB_TO_LATENT.inverse(), latent) + MID_LOG_RGB


def compute_sun_proximity(log_rgb: Tensor) -> Tensor:
    """Return each column's proximity [n, 1, 1, w] to the brightest sky in `log_rgb` [n, 3, h, w].

    The value is 1 at the brightest azimuth and approaches -1 far from it.
    """
    column_positions = torch.linspace(-1, 1, log_rgb.shape[3])
    brightness = compute_luminance(log_rgb[:, :, : log_rgb.shape[2] // 2]).mean(2, keepdim=True)
    sun_position = (torch.softmax(3 * brightness, dim=3) * column_positions).sum(3, keepdim=True)
    return 2 * torch.exp(-2.5 * (column_positions - sun_position) ** 2) - 1


def split_phrases(caption: str, max_count: int = CAPTION_LENGTH) -> list[str]:
    """Return the first `max_count` comma-separated phrases of `caption`, in lower case."""
    return [phrase.strip().lower() for phrase in caption.split(",") if phrase.strip()][:max_count]


def pool_phrases(phrases: Tensor) -> Tensor:
    """Pool phrase embeddings [n, phrases, 384] to [n, 384].

    A caption with more phrases than the training length, CAPTION_LENGTH, is scaled to the same total weight.
    """
    phrase_count = phrases.any(-1).sum(1, keepdim=True).clamp(min=CAPTION_LENGTH)
    pooled: Tensor = phrases.sum(1) / CAPTION_LENGTH**0.5 * (CAPTION_LENGTH / phrase_count)
    return pooled


class PocketPromptEncoder:
    """Pocket's `PromptEncoder`. It loads the sentence encoder when it first encodes a phrase."""

    def __init__(self) -> None:
        # room for a descriptor's clause and a refined prompt
        self.token_limits = [TokenLimit(self, 2 * CAPTION_LENGTH)]
        self._encode_phrase = lru_cache(PHRASE_CACHE_SIZE)(
            lambda phrase: get_base_text_encoder()([phrase])[0]
        )

    def encode(self, text: str, verbose: bool = False) -> list[str]:
        """Split `text` into one token per phrase. This is the tokenizer method that `TokenLimit` calls."""
        return split_phrases(text, len(text))

    def encode_prompts(self, prompts: Sequence[tuple[str, ...]]) -> PromptEmbeddings:
        """Encode 1-tuples of text to zero-padded tokens [n, phrases, 384] and pooled vectors [n, 384]."""
        captions = [split_phrases(prompt, 2 * CAPTION_LENGTH) for (prompt,) in prompts]
        tokens = torch.zeros(len(captions), max(CAPTION_LENGTH, *map(len, captions)), PHRASE_DIM)
        for row, caption in zip(tokens, captions, strict=True):
            for index, phrase in enumerate(caption):
                row[index] = self._encode_phrase(phrase)
        return PromptEmbeddings(tokens, pool_phrases(tokens))


class PhraseEmbeddingTable:
    """Precomputed phrase embeddings. One token per phrase keeps a color bound to the object it describes."""

    def __init__(self, phrases: Sequence[str]) -> None:
        vocabulary = sorted(set(phrases))
        self.rows = {phrase: row for row, phrase in enumerate(vocabulary, start=1)}
        self.vectors = F.pad(get_base_text_encoder()(vocabulary), (0, 0, 1, 0))  # row 0 is padding

    def __call__(self, captions: Sequence[Sequence[str]]) -> Tensor:
        """Return zero-padded embeddings [n, CAPTION_LENGTH, 384] for n lists of known phrases."""
        rows = [
            [self.rows[phrase] for phrase in caption] + [0] * (CAPTION_LENGTH - len(caption))
            for caption in captions
        ]
        return self.vectors[torch.tensor(rows)]
