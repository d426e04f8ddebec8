"""The landscape of a recipe, and the part of it that the recipe shows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import itemgetter

from cachetools import LRUCache

from emospace_server.core.geometry import BAND_FOV, SPHERE_FOV, SPHERE_SIZE, FieldOfView
from emospace_server.core.renderer import ImageLoader
from emospace_server.panorama.projection import Panorama
from emospace_server.pipelines.atmosphere.layers import LandLayers, Landscape
from emospace_server.pipelines.atmosphere.photo.landscape import PhotoLandscape, load_photo_landscape
from emospace_server.pipelines.atmosphere.resolution import select_scene
from emospace_server.pipelines.atmosphere.scene_layers import load_scene_landscape
from emospace_server.pipelines.atmosphere.view import View
from emospace_server.pipelines.base import compute_heading
from emospace_server.pipelines.image_notes import USER_IMAGE_NOTES, collect_image_notes
from emospace_server.recipe import PROJECTION_FIELDS, ProjectionOverride, Recipe

SHARP_SPHERE_WIDTH = 4096  # the resolution at which the built-in scenes are baked
PHOTO_CACHE_PIXELS = 70_000_000  # 210 MB; the latest photo is kept even if it is larger
ANALYSIS_PIXELS = 25_000_000  # a photo's analysis takes about as much memory as this many pixels
FRAMING_CACHE_SIZE = 64  # a few views for each of 16 authors
FRAMING_FIELDS = ("image", *PROJECTION_FIELDS, "seed", "full_sphere", "sharp")


@dataclass(frozen=True)
class Framing:
    """A view of a landscape, with the angles that it spans and the notes that describe it to the user."""

    landscape: Landscape
    view: View
    fov: FieldOfView
    notes: tuple[str, ...]


def frame_scene(recipe: Recipe) -> Framing:
    """Return the built-in scene that is closest to `recipe.scene`, turned by the seed."""
    name, note = select_scene(recipe)
    fov = SPHERE_FOV if recipe.full_sphere else BAND_FOV
    sphere_width = SHARP_SPHERE_WIDTH if recipe.sharp else SPHERE_SIZE[0]
    view = View.from_fov(fov, sphere_width, compute_heading(recipe.seed))
    return Framing(load_scene_landscape(name), view, fov, (note,))


@dataclass(frozen=True)
class PhotoReference:
    """A photo's `Landscape`, by digest, so that the compositor's cache does not keep the photo in memory."""

    load_photo: Callable[[str, ProjectionOverride], PhotoLandscape]
    digest: str
    override: ProjectionOverride

    def get_layers(self, view: View) -> LandLayers:
        """Return the layers in `view`, analyzing the photo again if it has left the cache."""
        return self.load_photo(self.digest, self.override).get_layers(view)


class PhotoFramer:
    """Frames the user's images. Once a view has been rendered, its next frames do not need the photo."""

    def __init__(self, load_image: ImageLoader) -> None:
        self._load_image = load_image
        self._photos = LRUCache[Hashable, tuple[PhotoLandscape, int]](PHOTO_CACHE_PIXELS, itemgetter(1))
        self._framings = LRUCache[Hashable, Framing](FRAMING_CACHE_SIZE)

    def frame_photo(self, recipe: Recipe) -> Framing:
        """Return `recipe.image`, turned by the seed if it is a sphere."""
        key = tuple(getattr(recipe, name) for name in FRAMING_FIELDS)
        if key not in self._framings:
            self._framings[key] = self._create_framing(recipe)
        return self._framings[key]

    def _create_framing(self, recipe: Recipe) -> Framing:
        assert recipe.image
        photo = self._load_photo(recipe.image, recipe.projection_override)
        view, fov = photo.select_view(compute_heading(recipe.seed), recipe.full_sphere, recipe.sharp)
        notes = collect_image_notes(recipe, photo.kind, USER_IMAGE_NOTES[photo.kind], photo.import_notes)
        reference = PhotoReference(self._load_photo, recipe.image, recipe.projection_override)
        return Framing(reference, view, fov, notes + photo.notes)

    def _load_photo(self, digest: str, override: ProjectionOverride) -> PhotoLandscape:
        if (digest, override) not in self._photos:
            panorama = Panorama.from_bytes(self._load_image(digest), override=override)
            cost = min(panorama.image.width * panorama.image.height + ANALYSIS_PIXELS, PHOTO_CACHE_PIXELS)
            self._photos[digest, override] = load_photo_landscape(panorama), cost
        return self._photos[digest, override][0]
