"""Store for the user's input images, keyed by the digest that `Recipe.image` holds."""

import io
from pathlib import Path

from cachetools import LRUCache
from PIL import ImageOps, TiffImagePlugin
from PIL.Image import Image

from emospace_server.errors import InputError
from emospace_server.panorama.decoding import (
    decode_image,
    get_xmp_packet,
    prefix_errors,
    read_image_bytes,
)
from emospace_server.panorama.layout import validate_override
from emospace_server.recipe import Recipe
from emospace_server.utils.files import compute_digest

IMAGE_CACHE_SIZE = 8  # in-memory Pillow images, cached for remixes; an 8K sphere takes 100 MB


class InputImageStore:
    """Resolves an image digest to the image's encoded bytes.

    Only the paths of files are stored, so a batch can reference any number of them.

    Attributes:
        source_paths: Absolute paths of all added files, which outputs must not overwrite.
    """

    def __init__(self) -> None:
        self._paths: dict[str, Path] = {}
        self._images = LRUCache[str, bytes](IMAGE_CACHE_SIZE)
        self.source_paths: set[Path] = set()

    def add(self, image: Path | Image) -> str:
        """Register an image file or a Pillow image, and return its digest."""
        if isinstance(image, Image):
            upright, buffer = ImageOps.exif_transpose(image), io.BytesIO()
            tags = {TiffImagePlugin.XMP: get_xmp_packet(upright) or b" "}
            upright.save(buffer, "TIFF", tiffinfo=tags)  # TIFF supports every image mode
            self._images[image_digest := compute_digest(buffer.getvalue())] = buffer.getvalue()
            return image_digest
        with prefix_errors(image):
            if (image_digest := compute_digest(data := read_image_bytes(image))) not in self._paths:
                decode_image(data)  # validate now, before a model loads or a batch starts
        self._paths[image_digest] = image.absolute()
        self.source_paths.add(image.absolute())
        return image_digest

    def validate_projection(self, recipe: Recipe) -> None:
        """Raise InputError if the `projection` or `fov` of `recipe` does not fit its image."""
        if recipe.image and (recipe.projection or recipe.fov):
            validate_override(self(recipe.image), recipe.projection_override)

    def __call__(self, image_digest: str) -> bytes:
        """Return the encoded image, or raise InputError if it is unknown or its file has changed."""
        if image_digest in self._images:
            return self._images[image_digest]
        if not (path := self._paths.get(image_digest)):
            raise InputError("the recipe references an input image that is not loaded; pass it as `image`")
        if compute_digest(data := read_image_bytes(path)) != image_digest:
            raise InputError(f"image file {path} has changed since it was first read")
        return data
