"""Diagnostics for a backbone's real weights (`emospace check`). They measure color and edges, not emotion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
import torch
from PIL.Image import Image

from emospace_server.backbones.base import to_tokens
from emospace_server.backbones.flux import FluxBackbone
from emospace_server.backbones.sdxl import SdxlBackbone
from emospace_server.core.renderer import render_final_frame
from emospace_server.engine.local import LocalRenderer
from emospace_server.evaluation.image_metrics import (
    compute_color_difference,
    compute_edge_correlation,
    convert_to_lab,
)
from emospace_server.panorama.contact_sheets import create_contact_sheet
from emospace_server.pipelines.diffusion.generator import PanoramaGenerator
from emospace_server.pipelines.diffusion.pipeline import DiffusionPipeline
from emospace_server.pipelines.diffusion.sampler import SamplingParams
from emospace_server.recipe import Recipe

INTENSITIES = (0, 0.5, 1, 1.5)
KEEP_LAYOUT_VALUES = (0, 0.7, 1)
IMAGE_COUNT = 12  # the number of `on_image` calls
MAX_STOCK_DIFFERENCE = 3.0  # CIEDE2000, with a margin for half precision
MIN_EXTRAPOLATION_PSNR_DB = 25.0
MIN_EDGE_CORRELATION = 0.5  # at 1/8 resolution, for the default keep_layout


@dataclass(frozen=True)
class WeightsCheck:
    """The outcome of one diagnostic."""

    name: str
    passed: bool
    summary: str


def run_diagnostics(
    renderer: LocalRenderer, scene: str, moods: tuple[str, str], seed: int, on_image: Callable[[], None]
) -> tuple[list[WeightsCheck], Image]:
    """Render `scene` in two dissimilar `moods`, and return the results with a contact sheet of the images.

    `renderer` must have a `DiffusionPipeline`. `on_image` reports progress.
    """
    pipeline = renderer.pipeline
    assert isinstance(pipeline, DiffusionPipeline)
    first_mood, second_mood = moods
    first = Recipe(scene=scene, mood=first_mood, seed=seed, prompt="")

    def render_variant(**changes: object) -> Image:
        image = render_final_frame(renderer, first.with_changes(**changes)).image
        on_image()
        return image

    sweep = [render_variant(intensity=intensity) for intensity in INTENSITIES]
    sweep_distances = [_compute_color_distance(sweep[0], image) for image in sweep]
    source = render_variant()
    edits = [
        render_variant(mood=second_mood, origin=first.to_origin(), keep_layout=value)
        for value in KEEP_LAYOUT_VALUES
    ]
    correlations = [compute_edge_correlation(source.reduce(8), edit.reduce(8)) for edit in edits]
    pairs = [render_variant(mood=mood, steered=steered) for steered in (True, False) for mood in moods]
    steered, prompted = _compute_color_distance(*pairs[:2]), _compute_color_distance(*pairs[2:])
    sweep_summary = _format_series(sweep_distances[1:], INTENSITIES[1:], ".1f")
    layout_summary = _format_series(correlations, KEEP_LAYOUT_VALUES, ".2f")
    results = [
        WeightsCheck(
            "intensity",
            all(lower < higher for lower, higher in pairwise(sweep_distances)),
            f"colour distance from intensity 0: {sweep_summary}; it should rise",
        ),
        WeightsCheck(
            "layout",
            correlations[0] < correlations[1] and correlations[1] >= MIN_EDGE_CORRELATION,
            f"edges kept: {layout_summary}; {MIN_EDGE_CORRELATION} is the aim at 0.7",
        ),
        WeightsCheck(
            "steering",
            steered > prompted,
            f"colour distance between the moods: {steered:.1f} steered, {prompted:.1f} by the prompt alone",
        ),
    ]
    captions = [
        *(f"{first_mood}, intensity {intensity}" for intensity in INTENSITIES),
        f"first picture: {first_mood}",
        *(f"{second_mood} from it, keeping {value}" for value in KEEP_LAYOUT_VALUES),
        *(f"{mood}, {method}" for method in ("steered", "prompt only") for mood in moods),
    ]
    cells = list(zip([*sweep, source, *edits, *pairs], captions, strict=True))
    generator = pipeline.generator
    if not generator.control:
        actual, reference = _render_with_both_samplers(generator, first)
        distance = _compute_color_distance(actual, reference)
        summary = f"colour distance from diffusers' own pipeline: {distance:.2f}"
        results.append(WeightsCheck("loop", distance < MAX_STOCK_DIFFERENCE, summary))
        cells += [(actual, "unsteered, our loop"), (reference, "diffusers' pipeline")]
    if generator.sampler.extrapolates:
        edit = first.with_changes(mood=second_mood, origin=first.to_origin())
        exact_generator = replace(generator, sampler=replace(generator.sampler, extrapolates=False))
        exact_renderer = replace(renderer, pipeline=replace(pipeline, generator=exact_generator))
        exact = [render_final_frame(exact_renderer, recipe).image for recipe in (first, edit)]
        results.append(
            _check_extrapolation(exact, [source, edits[KEEP_LAYOUT_VALUES.index(edit.keep_layout)]])
        )
        cells += zip(exact, ("first picture, every step", f"{second_mood} from it, every step"), strict=True)
    return results, create_contact_sheet(cells, len(INTENSITIES), title=f"{renderer.info.model_id}: {scene}")


def _check_extrapolation(exact: list[Image], extrapolated: list[Image]) -> WeightsCheck:
    """Each list holds a new scene and an edit of it."""
    new_psnr, edit_psnr = (
        cv2.PSNR(np.asarray(reference), np.asarray(actual))
        for reference, actual in zip(exact, extrapolated, strict=True)
    )
    summary = (
        f"PSNR against every step: {new_psnr:.1f} dB new, {edit_psnr:.1f} edited; "
        f"below {MIN_EXTRAPOLATION_PSNR_DB:g}, omit --fast"
    )
    return WeightsCheck("forecast", min(new_psnr, edit_psnr) >= MIN_EXTRAPOLATION_PSNR_DB, summary)


@torch.no_grad()
def _render_with_both_samplers(generator: PanoramaGenerator, recipe: Recipe) -> tuple[Image, Image]:
    """Render the unsteered scene from the same noise, with `DiffusionSampler` and with diffusers."""
    sampler, backbone = generator.sampler, generator.sampler.backbone
    params = SamplingParams(backbone.band_size, recipe.seed)
    steering = generator.guide.towards(generator.reader.read(recipe.mood), 0, recipe.scene)
    *_, clean = sampler.denoise_latents(params, steering, sampler.get_schedule(params))
    noise = backbone.sample_noise(*params.size, torch.Generator().manual_seed(recipe.seed)).to(backbone.dtype)
    options: dict[str, object] = {"latents": noise, "guidance_scale": backbone.guidance_scale}
    if isinstance(backbone, FluxBackbone):  # FluxPipeline takes packed latents and an embedded guidance scale
        length = backbone.token_limits[1].max_tokens
        options = {
            "latents": to_tokens(noise),
            "guidance_scale": backbone.embedded_guidance,
            "max_sequence_length": length,
        }
        if backbone.guidance_scale > 1:
            options |= {"true_cfg_scale": backbone.guidance_scale, "negative_prompt": ""}
    elif isinstance(backbone, SdxlBackbone):
        backbone.pipe.scheduler = backbone.create_scheduler(backbone.steps)
    else:  # a distilled klein's pipeline ignores `guidance_scale`
        backbone.pipe.register_to_config(is_distilled=backbone.guidance_scale <= 1)
    backbone.pipe.set_progress_bar_config(disable=True)
    width, height = params.size
    output = backbone.pipe(
        prompt=recipe.scene, width=width, height=height, num_inference_steps=backbone.steps, **options
    )
    return sampler.decode_latents(params, clean), output.images[0]


def _compute_color_distance(first: Image, second: Image) -> float:
    return compute_color_difference(convert_to_lab(first, 8), convert_to_lab(second, 8))


def _format_series(values: list[float], settings: tuple[float, ...], format_spec: str) -> str:
    pairs = zip(values, settings, strict=True)
    return ", ".join(f"{value:{format_spec}} at {setting}" for value, setting in pairs)
