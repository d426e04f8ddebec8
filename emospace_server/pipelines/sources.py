"""Source images. Every mood of a scene is rendered from its source image, never from an earlier result."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, lru_cache, partial
from typing import Protocol

import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from emospace_server.backbones.pocket import LATENT_SHAPE
from emospace_server.core.geometry import (
    BAND_FOV,
    BAND_SIZE,
    SPHERE_FOV,
    SPHERE_SIZE,
    FieldOfView,
    Placement,
    get_default_fov,
)
from emospace_server.core.renderer import Frame, ImageLoader
from emospace_server.panorama.color import image_to_log_rgb
from emospace_server.panorama.projection import Panorama, PanoramaKind
from emospace_server.pipelines.base import compute_heading
from emospace_server.pipelines.image_notes import USER_IMAGE_NOTES
from emospace_server.pipelines.scene_library import find_closest_scene, load_scene
from emospace_server.recipe import ProjectionOverride, Recipe

SOURCE_CACHE_SIZE = 20  # one scene for each of 16 authors, and some that they have just left
FLOAT_BAND_CACHE_SIZE = 4  # 13 MB each; converting a band again is a small part of a frame
PREVIEW_SHAPE = (128, 512)  # rows and columns of a step's preview


class Coverage(IntEnum):
    """The part of the sphere that an image covers, in increasing order."""

    BAND = 0
    SPHERE = 1

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> "Coverage":
        """Return the coverage that `recipe` requests."""
        return cls.SPHERE if recipe.full_sphere else cls.BAND

    @property
    def fov(self) -> FieldOfView:
        """The angles that it spans."""
        return SPHERE_FOV if self is Coverage.SPHERE else BAND_FOV


@dataclass(frozen=True, eq=False)
class SourceImage:
    """A scene's panorama at the resolutions that rendering needs: 5 MB as a band, 30 MB as a sphere.

    The panorama itself can take over 100 MB, so it is loaded again when a view is first needed.
    """

    load_panorama: Callable[[], Panorama]
    kind: PanoramaKind
    band: Image.Image
    note: str  # tells the user what the image is
    import_notes: tuple[str, ...]  # what was assumed when the user's file was read
    outpainting_notes: tuple[str, ...] = ()
    _known_masks: dict[Coverage, Image.Image] = field(init=False, default_factory=dict)

    @classmethod
    def from_image(cls, image: Image.Image, note: str) -> "SourceImage":
        """Create a source from a generated band or, if `image` is 2:1, a sphere."""
        panorama = Panorama.from_image(image, Placement(fov=get_default_fov(image.size)))
        return cls.from_loader(lambda: panorama, note)

    @classmethod
    def from_loader(cls, load_panorama: Callable[[], Panorama], note: str) -> "SourceImage":
        """Create a source from a function that always returns the same panorama, with any placement."""
        panorama = load_panorama()
        return cls(load_panorama, panorama.kind, panorama.to_band(), note, panorama.notes)

    @cached_property
    def preview_log_rgb(self) -> Tensor:
        """The band as [3, 128, 512]."""
        return F.adaptive_avg_pool2d(self.band_log_rgb, PREVIEW_SHAPE)

    @cached_property
    def small_log_rgb(self) -> Tensor:
        """The band as [3, 24, 96], which is pocket's input."""
        return F.adaptive_avg_pool2d(self.preview_log_rgb, LATENT_SHAPE)

    @property
    def band_log_rgb(self) -> Tensor:
        """The band as [3, 512, 2048]."""
        return _convert_band(self)

    def get_view(self, coverage: Coverage) -> Image.Image:
        """Return the 2048×512 band or the 3072×1536 sphere."""
        return self.sphere if coverage is Coverage.SPHERE else self.band

    def get_sharp_view(self, coverage: Coverage) -> tuple[Image.Image, FieldOfView]:
        """Return the view at the panorama's own resolution, and the angles that it spans."""
        panorama = self.load_panorama()
        if coverage is Coverage.BAND:
            return panorama.to_sharp_view()
        if panorama.sphere_width > SPHERE_SIZE[0]:
            return panorama.to_sphere(panorama.sphere_width), SPHERE_FOV
        return self.sphere, SPHERE_FOV

    def get_known_mask(self, coverage: Coverage) -> Image.Image:
        """Return a mask of `get_view(coverage)`: 255 at the panorama's own pixels, 0 at filled gaps."""
        if coverage not in self._known_masks:
            create_mask = (
                Panorama.create_sphere_mask if coverage is Coverage.SPHERE else Panorama.create_band_mask
            )
            self._known_masks[coverage] = create_mask(self.load_panorama())
        return self._known_masks[coverage]

    @cached_property
    def sphere(self) -> Image.Image:
        """The 3072×1536 equirectangular image."""
        return self.load_panorama().to_sphere(SPHERE_SIZE[0])

    @cached_property
    def half_sphere(self) -> Image.Image:
        """The sphere at 1536×768, which has about as many pixels as a band."""
        return self.sphere.reduce(2)

    @cached_property
    def sphere_preview(self) -> Image.Image:
        """The sphere at the angular resolution of a step's preview."""
        return self.sphere.reduce(BAND_SIZE[0] // PREVIEW_SHAPE[1])

    @cached_property
    def small_sphere_log_rgb(self) -> Tensor:
        """The sphere at the angular resolution of `small_log_rgb`: [3, 72, 144]."""
        return F.adaptive_avg_pool2d(
            image_to_log_rgb(self.sphere_preview), (3 * LATENT_SHAPE[0], 6 * LATENT_SHAPE[0])
        )


class Previewer(Protocol):
    """Renders live frames from a source image. It is cheap enough to run on the server's own CPU."""

    def render_preview(self, recipe: Recipe, source: SourceImage) -> Frame:
        """Return a fast approximation of the final of `recipe`, which starts from `source`."""


@lru_cache(FLOAT_BAND_CACHE_SIZE)
def _convert_band(source: SourceImage) -> Tensor:
    return image_to_log_rgb(source.band)


def get_generated_source_key(recipe: Recipe) -> Hashable:
    """Return the fields that determine a generated or outpainted source image, as a cache key."""
    origin = None if recipe.image else recipe.origin
    return (
        recipe.scene,
        recipe.seed,
        recipe.image,
        recipe.projection_override,
        origin,
        origin and recipe.steered,
    )


class SourceImageCache:
    """Loads and caches the sources that need no generation: built-in scenes and the user's images."""

    def __init__(self, load_image: ImageLoader) -> None:
        self._get_cached = lru_cache(SOURCE_CACHE_SIZE)(self._create_source)
        # Decoded once for all seeds.
        self._decode_user_image = lru_cache(1)(
            lambda digest, override: Panorama.from_bytes(load_image(digest), override=override)
        )

    def get(self, recipe: Recipe) -> SourceImage:
        """Return the image or built-in scene of `recipe`, rotated by its seed."""
        coverage = Coverage.SPHERE if recipe.full_sphere or recipe.sharp else Coverage.BAND
        return self._get_cached(
            recipe.scene, recipe.library, recipe.image, recipe.projection_override, recipe.seed, coverage
        )

    def _create_source(
        self,
        scene: str,
        library_version: int,
        digest: str | None,
        override: ProjectionOverride,
        seed: int,
        coverage: Coverage,
    ) -> SourceImage:
        if digest is None:
            name, note = find_closest_scene(scene, library_version)
            load_original = partial(load_scene, name)
        else:
            load_original = partial(self._decode_user_image, digest, override)
            note = USER_IMAGE_NOTES[load_original().kind]

        def load_panorama() -> Panorama:
            panorama = load_original().to_full_view() if coverage is Coverage.SPHERE else load_original()
            return panorama.rotate_to(compute_heading(seed))

        return SourceImage.from_loader(load_panorama, note)
