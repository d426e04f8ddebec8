"""The frozen encoders of Stage 1, with their outputs cached on disk."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from emospace_server.emotion.encoder_loading import load_image_encoder, load_text_encoder
from emospace_server.emotion.image_text_encoders import ImageTextEncoder
from emospace_server.training.cache import EncodingCache, compute_text_key, serialize_tensors
from emospace_server.training.dataset import TrainingSample
from emospace_server.training.labeled_images import load_images
from emospace_server.training.loop import get_distributed_state, print_status

IMAGE_BATCH_SIZE = 32
CAPTION_BATCH_SIZE = 512
PHRASES_PER_ENTRY = 256  # a cache file for each phrase would take longer to write than MiniLM takes to encode


class CachedEncoders:
    """A text encoder and an image encoder. If both ids name the same image-text model, it is loaded once."""

    def __init__(self, text_model_id: str, image_model_id: str, cache_directory: Path) -> None:
        print_status(f"Loading {' and '.join(dict.fromkeys([text_model_id, image_model_id]))}")
        device = get_distributed_state().device
        self.text_encoder = load_text_encoder(text_model_id, device)
        self.image_encoder = (
            self.text_encoder
            if isinstance(self.text_encoder, ImageTextEncoder) and text_model_id == image_model_id
            else load_image_encoder(image_model_id, device)
        )
        self._text_cache = EncodingCache(cache_directory, "text-features", self.text_encoder.cache_key_parts)
        self._image_cache = EncodingCache(
            cache_directory, "picture-features", self.image_encoder.cache_key_parts
        )
        self.signatures = [self._text_cache.signature, self._image_cache.signature]

    def encode_images(self, samples: Sequence[TrainingSample]) -> Tensor:
        """Return the image features [n, d_v] of `samples`."""
        self._image_cache.fill(
            {sample.source.key: sample.source for sample in samples},
            lambda files: (
                serialize_tensors({"v": feature})
                for feature in self.image_encoder.encode_images(load_images(files))
            ),
            IMAGE_BATCH_SIZE,
        )
        return torch.stack([self._image_cache.load_tensors(sample.source.key)["v"] for sample in samples])

    def encode_captions(self, samples: Sequence[TrainingSample]) -> Tensor:
        """Return the caption features [n, d] of `samples`. Those of a sample without a caption are zero."""
        captions = {compute_text_key(sample.caption): sample.caption for sample in samples if sample.caption}
        self._text_cache.fill(
            captions,
            lambda texts: (serialize_tensors({"t": feature}) for feature in self.text_encoder(texts)),
            CAPTION_BATCH_SIZE,
        )
        features = {caption: self._text_cache.load_tensors(key)["t"] for key, caption in captions.items()}
        zeros = torch.zeros(self.text_encoder.width)
        return torch.stack([features.get(sample.caption, zeros) for sample in samples])

    def encode_phrases(self, texts: Sequence[str]) -> Tensor:
        """Return the features [n, d] of `texts`, which are cached in chunks of distinct texts."""
        indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        distinct_texts = list(indices)
        starts = range(0, len(distinct_texts), PHRASES_PER_ENTRY)
        chunks = (distinct_texts[start : start + PHRASES_PER_ENTRY] for start in starts)
        chunks_by_key = {f"{compute_text_key(repr(chunk))}-phrases": chunk for chunk in chunks}
        self._text_cache.fill(
            chunks_by_key,
            lambda batch: (serialize_tensors({"t": self.text_encoder(chunk)}) for chunk in batch),
            batch_size=1,
        )
        features = torch.cat([self._text_cache.load_tensors(key)["t"] for key in chunks_by_key])
        return features[[indices[text] for text in texts]]
