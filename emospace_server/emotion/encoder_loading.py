"""Selection of an emotion space's text and image encoder classes from model names."""

import torch

from emospace_server.emotion.encoders import TextEncoder
from emospace_server.emotion.image_encoder import ImageEncoder
from emospace_server.emotion.image_text_encoders import (
    ImageTextEncoder,
    is_image_text_model,
    load_image_text_encoder,
)


def load_text_encoder(name: str, device: torch.device | str = "cpu") -> TextEncoder | ImageTextEncoder:
    """Load the text encoder `name`.

    Only an image-text model uses `device`; a sentence encoder is small and stays on the CPU.
    """
    return load_image_text_encoder(name, device) if is_image_text_model(name) else TextEncoder(name)


def load_image_encoder(name: str, device: torch.device | str = "cpu") -> ImageEncoder | ImageTextEncoder:
    """Load the image encoder `name` on `device`."""
    return load_image_text_encoder(name, device) if is_image_text_model(name) else ImageEncoder(name, device)
