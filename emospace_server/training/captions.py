"""Content captions for training images, from sidecar text files, EmoSet annotations or BLIP-2."""

from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import BaseModel, ValidationError
from transformers import Blip2ForConditionalGeneration, Blip2Processor

from emospace_server.emotion.encoders import load_pretrained
from emospace_server.errors import InputError, format_error
from emospace_server.training.cache import EncodingCache
from emospace_server.training.labeled_images import ImageFile, LabeledImage, load_images
from emospace_server.training.loop import get_distributed_state, print_status
from emospace_server.utils.files import read_text

BLIP2_MODEL_ID = "Salesforce/blip2-opt-2.7b"
GENERATION_OPTIONS = {"max_new_tokens": 30, "do_sample": False}
BATCH_SIZE = 16


class EmoSetAnnotation(BaseModel):
    """The content fields of an EmoSet annotation.

    Brightness, colorfulness and facial expression are omitted, because the mood must supply them.
    """

    scene: str = ""
    object: list[str] = []
    human_action: str = ""

    def __str__(self) -> str:
        parts = dict.fromkeys(part.lower() for part in (self.human_action, *self.object, self.scene) if part)
        words = ", ".join(parts).replace("_", " ").replace("/", " ")
        return f"a photo of {words}" if words else "a photo"


def get_captions(
    images: Sequence[LabeledImage], files: Sequence[ImageFile], caption_source: str, cache_directory: Path
) -> list[str]:
    """Return a caption for each image. A `.txt` file beside an image takes precedence over `caption_source`.

    Args:
        images: The images to caption.
        files: The file of each image, in the same order.
        caption_source: "blip2", the directory or Hub id of another BLIP-2 model, "annotations" or "none".
        cache_directory: Where generated captions are cached.
    """
    captions = [_read_sidecar_caption(image.path.with_suffix(".txt")) for image in images]
    missing_indices = [index for index, caption in enumerate(captions) if not caption]
    if missing_indices and caption_source != "none":
        if caption_source == "annotations":
            generated = [_read_annotation_caption(images[index]) for index in missing_indices]
        else:
            generated = _generate_captions(
                [files[index] for index in missing_indices],
                BLIP2_MODEL_ID if caption_source == "blip2" else caption_source,
                cache_directory,
            )
        for index, caption in zip(missing_indices, generated, strict=True):
            captions[index] = caption
    return captions


def _read_sidecar_caption(path: Path) -> str:
    return " ".join(read_text(path).split()) if path.is_file() else ""


def _read_annotation_caption(image: LabeledImage) -> str:
    if not image.annotation:
        raise InputError(f"{image.path} has no EmoSet annotation; use --captions blip2 or none")
    try:
        return str(EmoSetAnnotation.model_validate_json(image.annotation.read_bytes()))
    except ValidationError as error:
        raise InputError(f"{image.annotation} is not an EmoSet annotation: {format_error(error)}") from None


def _generate_captions(files: Sequence[ImageFile], model_id: str, cache_directory: Path) -> list[str]:
    print_status(f"Loading {model_id} for captions")
    device = get_distributed_state().device
    dtype = torch.float32 if device.type == "cpu" else torch.float16
    processor = load_pretrained(Blip2Processor, model_id)
    model = load_pretrained(Blip2ForConditionalGeneration, model_id, dtype=dtype).eval()

    def caption_batch(batch: list[ImageFile]) -> list[bytes]:
        pixels = processor.image_processor(load_images(batch), return_tensors="pt").pixel_values
        tokens = model.to(device).generate(pixel_values=pixels.to(device, dtype), **GENERATION_OPTIONS)
        return [text.strip().encode() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

    settings = (
        processor.image_processor,
        processor.tokenizer.get_vocab(),
        model.generation_config,
        GENERATION_OPTIONS,
    )
    cache = EncodingCache(cache_directory, "captions", [model, *settings])
    cache.fill({file.key: file for file in files}, caption_batch, BATCH_SIZE)
    return [cache[file.key].decode() for file in files]
