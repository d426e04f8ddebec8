"""Drafts: pocket's relighting of a generated scene, used as its live frame and as the start of its final."""

from dataclasses import dataclass

from torch import Tensor

from emospace_server.backbones.memory import translate_oom_errors
from emospace_server.core.config import RenderConfig
from emospace_server.core.renderer import Frame
from emospace_server.emotion.reader import Reader
from emospace_server.pipelines.relight.estimator import LightingEstimator
from emospace_server.pipelines.relight.pipeline import relight_view
from emospace_server.pipelines.sources import Coverage, Previewer, SourceImage
from emospace_server.recipe import Origin, Point, Recipe

NEUTRAL_MOOD = Point(valence=0, arousal=0)
FADE_DISTANCE = 1.0  # RMS in log RGB: the typical distance between the lightings of two dissimilar moods


@dataclass(frozen=True)
class DraftPreviewer(Previewer):
    """Renders drafts in float32, so that a final that starts from one does not depend on the CPU."""

    estimator: LightingEstimator
    reader: Reader  # the backbone's reader, which may use another emotion space than `estimator`

    @classmethod
    def load(cls, config: RenderConfig, reader: Reader) -> "DraftPreviewer":
        """Load the bundled pocket model. The steering, LoRAs and space in `config` are the backbone's."""
        pocket_reader = Reader.load(paper=config.paper) if config.space else reader
        return cls(LightingEstimator.load(RenderConfig("pocket", paper=config.paper), pocket_reader), reader)

    @translate_oom_errors()
    def render_preview(self, recipe: Recipe, source: SourceImage) -> Frame:
        if recipe.steered:  # a live frame has no refined prompt, and the final must start from that frame
            recipe = recipe.with_changes(prompt=None)
        estimator, log_rgb = self.estimator.one_step, source.small_log_rgb
        if recipe.origin and not recipe.image:
            lighting = estimate_relative_lighting(estimator, log_rgb, recipe, recipe.origin)
            recipe = recipe.with_changes(intensity=1)  # `lighting` already includes the intensity
        else:
            lighting = estimator.estimate_lighting(log_rgb, recipe)
        coverage = Coverage.from_recipe(recipe)
        image = relight_view(source, source.get_view(coverage), coverage.fov, lighting, recipe)
        mood = self.reader.summarize_mood(recipe.mood)
        notes = (*self.reader.read_notes(recipe.mood), *source.outpainting_notes, source.note)
        return Frame(image, 1, 1, mood, notes, coverage.fov)


def estimate_relative_lighting(
    estimator: LightingEstimator, log_rgb: Tensor, recipe: Recipe, origin: Origin
) -> Tensor:
    """Estimate the lighting of an image [3, 24, 96] that was generated in the mood of `origin`.

    The result equals `log_rgb` at the origin's mood and intensity, and approaches pocket's own estimate far
    from them. Plain relighting would apply the origin's mood twice, and be discontinuous at the origin.
    """
    neutral, at_origin, at_target = (
        estimator.estimate_lighting(log_rgb, Recipe(mood=mood, seed=recipe.seed, steered=recipe.steered))
        for mood in (NEUTRAL_MOOD, origin.mood, recipe.mood)
    )
    start, target = neutral.lerp(at_origin, origin.intensity), neutral.lerp(at_target, recipe.intensity)
    residual_weight = (1 - (target - start).square().mean() / FADE_DISTANCE**2).clamp(min=0)
    return target + residual_weight * (log_rgb - start)
