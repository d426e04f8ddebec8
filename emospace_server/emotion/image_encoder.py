"""The frozen, pretrained image encoder of the bundled emotion space."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel

from emospace_server.emotion.encoders import load_pretrained

IMAGE_ENCODER = "facebook/dinov2-small"
IMAGE_INPUT_SIZE = (224, 112)  # (width, height): an uncropped wide photo as 16×8 DINOv2 patches
IMAGENET_MEAN, IMAGENET_STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def normalize_images(images: Iterable[Image], size: tuple[int, int]) -> Tensor:
    """Resize RGB images to `size` (width, height) and apply ImageNet normalization: [n, 3, height, width]."""
    pixels = torch.from_numpy(np.stack([np.asarray(image.resize(size)) for image in images])) / 255
    return ((pixels - IMAGENET_MEAN) / IMAGENET_STD).movedim(-1, 1)


class ImageEncoder:
    """A pretrained DINOv2-like image encoder."""

    def __init__(self, name: str = IMAGE_ENCODER, device: torch.device | str = "cpu") -> None:
        self.name = name
        self.model = load_pretrained(AutoModel, name).eval().requires_grad_(False).to(device)
        self.cache_key_parts = (self.model, IMAGE_INPUT_SIZE)

    def encode_images(self, images: Sequence[Image]) -> Tensor:
        """Encode `images` to unit vectors [n, d_v] on the CPU."""
        pixels = normalize_images(images, IMAGE_INPUT_SIZE).to(self.model.device, self.model.dtype)
        return normalize(self.model(pixel_values=pixels).pooler_output.flatten(1).float(), dim=-1).cpu()
