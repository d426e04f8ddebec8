"""The error of step extrapolation, measured on pocket, the only trained FLUX transformer that is bundled."""

from collections.abc import Sequence
from itertools import cycle
from typing import Literal

import cv2
import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from emospace_server.backbones import pocket
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.pipelines.diffusion.generator import compute_strength
from emospace_server.pipelines.relight.estimator import LightingEstimator, build_caption
from emospace_server.pipelines.relight.transfer import fit_lighting_maps, relight_image
from emospace_server.pipelines.sampling import (
    SampleFunction,
    sample_euler,
    sample_extrapolated,
    truncate_schedule,
)
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.pipelines.sources import SourceImage, SourceImageCache
from emospace_server.recipe import Recipe

InitialLatent = Literal["noise", "draft"]  # a new scene, or an edit under Eq. 15


def measure_extrapolation_error(
    estimator: LightingEstimator,
    sigmas: Sequence[float],
    start: InitialLatent,
    moods: Sequence[str] = PARENTS,
) -> dict[str, float]:
    """Compare `sample_extrapolated` with `sample_euler` for each mood, each in another built-in scene.

    Returns:
        The minimum PSNR in dB, and the minimum projection of the extrapolated render's change onto the exact
        render's change, where 1 means that the full change is reproduced.
    """
    psnrs, projections, sources = [], [], SourceImageCache(lambda _: b"")
    for seed, (mood, scene) in enumerate(zip(moods, cycle(SCENES.values()))):
        recipe = Recipe(scene=scene["title"], mood=mood, seed=seed)
        source = sources.get(recipe)
        exact, extrapolated = (
            np.asarray(_render_with_schedule(estimator, source, recipe, sigmas, sample, start))
            for sample in (sample_euler, sample_extrapolated)
        )
        psnrs.append(cv2.PSNR(exact, extrapolated))
        expected, actual = (pixels - np.asarray(source.band, np.float32) for pixels in (exact, extrapolated))
        projections.append(float((expected * actual).sum() / (expected * expected).sum()))
    return {"pocket_psnr_db": round(min(psnrs), 1), "pocket_mood_kept": round(min(projections), 3)}


@torch.no_grad()
def _render_with_schedule(
    estimator: LightingEstimator,
    source: SourceImage,
    recipe: Recipe,
    sigmas: Sequence[float],
    sample: SampleFunction,
    start: InitialLatent,
) -> Image:
    """Run pocket on a backbone's schedule."""
    embedding, log_rgb = estimator.reader.read(recipe.mood), source.small_log_rgb
    caption = build_caption(recipe, embedding)
    steering = estimator.guide.towards(embedding, 1.0, "", caption, conditioned=start == "draft")

    def predict_clean(noisy: Tensor, sigma: float) -> Tensor:
        with steering.at(sigma) as prompt_embeddings:
            return estimator.backbone.predict(noisy, torch.tensor([sigma]), log_rgb[None], *prompt_embeddings)

    latent = torch.randn(1, *log_rgb.shape, generator=torch.Generator().manual_seed(recipe.seed + 1))
    if start == "draft":
        draft = estimator.one_step.estimate_lighting(log_rgb, recipe)
        sigmas = truncate_schedule(sigmas, compute_strength(recipe))
        latent = pocket.encode_log_rgb(draft[None]).lerp(latent, sigmas[0])
    *_, clean = sample(predict_clean, latent, sigmas)
    return relight_image(
        source.band_log_rgb, fit_lighting_maps(log_rgb, pocket.decode_latents(clean[0])), 1.0
    )
