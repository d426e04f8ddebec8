"""The pocket pipeline: estimate a mood's lighting at low resolution, and transfer it to the source image."""

from collections.abc import Generator
from dataclasses import dataclass

import torch
from PIL.Image import Image
from torch import Tensor

from emospace_server.backbones.memory import translate_oom_errors
from emospace_server.core.config import RenderConfig
from emospace_server.core.geometry import BAND_FOV, SPHERE_FOV, FieldOfView
from emospace_server.core.renderer import Frame, RendererInfo
from emospace_server.emotion.reader import Reader
from emospace_server.errors import InputError
from emospace_server.panorama.projection import blend_seam
from emospace_server.pipelines.atmosphere.words.weather_words import find_weather_words
from emospace_server.pipelines.base import Pipeline
from emospace_server.pipelines.image_notes import collect_image_notes
from emospace_server.pipelines.relight.estimator import LightingEstimator
from emospace_server.pipelines.relight.sphere import extend_lighting_to_sphere, relight_in_strips
from emospace_server.pipelines.relight.transfer import fit_lighting_maps, relight_image
from emospace_server.pipelines.sources import Coverage, SourceImage, SourceImageCache
from emospace_server.recipe import Recipe

WEATHER_WORDS_NOTE = "Pocket cannot change the time or the weather ({}); --model atmosphere can."


@dataclass(frozen=True)
class RelightPipeline(Pipeline):
    """Relights a built-in scene or the user's image, on the CPU."""

    estimator: LightingEstimator
    sources: SourceImageCache
    description: str

    @classmethod
    def load(cls, config: RenderConfig, reader: Reader, sources: SourceImageCache) -> "RelightPipeline":
        """Load the bundled pocket model, or the pocket directory that `config.model` names."""
        if config.control:
            raise InputError(f"pocket takes no --control ({config.control}); pass FLUX.1 or klein as --model")
        description = f"pocket from {config.model}"
        if config.model == "pocket":
            description = "pocket, the built-in relighter, on the CPU"
        return cls(LightingEstimator.load(config, reader), sources, description)

    @property
    def info(self) -> RendererInfo:
        return RendererInfo(self.estimator.model_id, self.description)

    def get_source(self, recipe: Recipe) -> SourceImage:
        """Return the built-in scene or the user's image that every mood of `recipe` starts from."""
        return self.sources.get(recipe)

    @translate_oom_errors()
    def render_live(self, recipe: Recipe) -> Frame:
        source = self.get_source(recipe)
        lighting = self.estimator.low_precision.estimate_lighting(source.small_log_rgb, recipe)
        view, fov = (source.half_sphere, SPHERE_FOV) if recipe.full_sphere else _select_view(source, recipe)
        image = relight_view(source, view, fov, lighting, recipe)
        return Frame(
            image,
            1,
            1,
            self.estimator.reader.summarize_mood(recipe.mood),
            self.estimator.reader.read_notes(recipe.mood) + _collect_notes(source, recipe),
            fov,
        )

    def render_final(self, recipe: Recipe) -> Generator[Frame]:
        with translate_oom_errors():
            mood, source = self.estimator.reader.summarize_mood(recipe.mood), self.get_source(recipe)
            step_count = self.estimator.step_count
            notes = self.estimator.reader.read_notes(recipe.mood) + _collect_notes(source, recipe)
            for step, lighting in enumerate(self.estimator.estimate_steps(source.small_log_rgb, recipe), 1):
                if step == step_count:
                    view, fov = _select_view(source, recipe)
                    image = relight_view(source, view, fov, lighting, recipe)
                elif recipe.full_sphere:
                    image, fov = (
                        relight_view(source, source.sphere_preview, SPHERE_FOV, lighting, recipe),
                        SPHERE_FOV,
                    )
                else:
                    maps = fit_lighting_maps(source.small_log_rgb, lighting)
                    image, fov = relight_image(source.preview_log_rgb, maps, recipe.intensity), BAND_FOV
                yield Frame(image, step, step_count, mood, notes, fov)


@torch.no_grad()
def relight_view(
    source: SourceImage, view: Image, fov: FieldOfView, lighting: Tensor, recipe: Recipe
) -> Image:
    """Transfer an estimated lighting to one view of `source`.

    Args:
        source: The source image.
        view: Its band or sphere, at any resolution.
        fov: The angles that `view` spans.
        lighting: `source.small_log_rgb` in the new lighting, [3, 24, 96].
        recipe: Gives the intensity, and whether `view` is a sphere with a seam to close.
    """
    if view is source.band:
        maps = fit_lighting_maps(source.small_log_rgb, lighting)
        return relight_image(source.band_log_rgb, maps, recipe.intensity)
    maps = extend_lighting_to_sphere(source.small_sphere_log_rgb, source.small_log_rgb, lighting)
    image = relight_in_strips(view, fov, maps, recipe.intensity)
    if recipe.full_sphere and recipe.intensity:
        blend_seam(image)
    return image


def _select_view(source: SourceImage, recipe: Recipe) -> tuple[Image, FieldOfView]:
    coverage = Coverage.from_recipe(recipe)
    return source.get_sharp_view(coverage) if recipe.sharp else (source.get_view(coverage), coverage.fov)


def _collect_notes(source: SourceImage, recipe: Recipe) -> tuple[str, ...]:
    notes = collect_image_notes(recipe, source.kind, source.note, source.import_notes)
    words = find_weather_words(recipe.scene, recipe.mood if isinstance(recipe.mood, str) else "")
    return (*notes, WEATHER_WORDS_NOTE.format(", ".join(words))) if words else notes
