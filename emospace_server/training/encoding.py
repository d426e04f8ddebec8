"""Encoding of training images and captions into a backbone's latents and text embeddings."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from emospace_server.backbones.base import Backbone
from emospace_server.steering.prompts import PromptEmbeddings
from emospace_server.training.cache import EncodingCache, compute_text_key, serialize_tensors
from emospace_server.training.dataset import TrainingSample
from emospace_server.training.labeled_images import ImageFile, load_images


class BatchEncoder:
    """Encodes each batch on demand, so the text encoders stay in memory.

    Args:
        backbone: Supplies the VAE and the text encoders.
        size: Width and height of the training crops, in pixels.
    """

    def __init__(self, backbone: Backbone, size: tuple[int, int]) -> None:
        self.backbone, self.size = backbone, size

    def encode_images(self, files: Sequence[ImageFile]) -> Tensor:
        """Return the latents [n, c, h, w] of each image's largest center crop, resized to `size`."""
        crops = [ImageOps.fit(image, self.size, Image.Resampling.LANCZOS) for image in load_images(files)]
        return self.backbone.encode_images(torch.from_numpy(np.array(crops)).movedim(-1, 1) / 127.5 - 1)

    def encode_captions(self, captions: Sequence[str]) -> PromptEmbeddings:
        """Return the prompt embeddings of `captions`."""
        return self.backbone.encode_prompts(captions)


class CachedBatchEncoder(BatchEncoder):
    """Encodes all `samples` once and reads batches from disk.

    The constructor removes the text encoders from `backbone` to free their memory.
    """

    def __init__(
        self,
        backbone: Backbone,
        size: tuple[int, int],
        samples: Sequence[TrainingSample],
        cache_directory: Path,
    ) -> None:
        super().__init__(backbone, size)
        pipe, encoder = backbone.pipe, BatchEncoder(backbone, size)
        self._text_cache = EncodingCache(
            cache_directory, "text-embeddings", _get_text_cache_key_parts(backbone)
        )
        self._text_cache.fill(
            {compute_text_key(caption): caption for caption in ("", *(sample.caption for sample in samples))},
            lambda captions: (
                serialize_tensors(encoder.encode_captions([caption])._asdict()) for caption in captions
            ),
            8,
        )
        self._latent_cache = EncodingCache(cache_directory, "latents", [backbone.family, pipe.vae, size])
        self._latent_cache.fill(
            {sample.source.key: sample.source for sample in samples},
            lambda files: (serialize_tensors({"latent": latent}) for latent in encoder.encode_images(files)),
            4,
        )
        for name in list(get_text_encoders(backbone)):
            setattr(pipe, name, None)
        gc.collect()

    def encode_images(self, files: Sequence[ImageFile]) -> Tensor:
        latents = [self._latent_cache.load_tensors(file.key)["latent"] for file in files]
        return torch.stack(latents).to(self.backbone.device)

    def encode_captions(self, captions: Sequence[str]) -> PromptEmbeddings:
        embeddings = (
            PromptEmbeddings(**self._text_cache.load_tensors(compute_text_key(caption)))
            for caption in captions
        )
        return PromptEmbeddings(
            *(torch.cat(field).to(self.backbone.device) for field in zip(*embeddings, strict=True))
        )


def get_text_encoders(backbone: Backbone) -> dict[str, nn.Module]:
    """Return the text encoders that `backbone` still holds, keyed by component name."""
    return {
        name: component
        for name, component in backbone.pipe.components.items()
        if name.startswith("text_encoder") and component is not None
    }


def _get_text_cache_key_parts(backbone: Backbone) -> list[Any]:
    parts: list[Any] = [backbone.family, backbone.encode_prompts([""]).tokens.shape]
    for name, component in sorted(backbone.pipe.components.items()):
        if name.startswith("text_encoder"):
            parts.append(component)
        elif name.startswith("tokenizer") and component is not None:
            parts += [component.get_vocab(), component.chat_template]
    return parts
