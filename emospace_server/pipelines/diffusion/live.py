"""Generative live frames: one or two steps of a few-step backbone, at half the width and height."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from time import perf_counter

import torch
from PIL import Image
from torch import Tensor

from emospace_server.backbones.compilation import BackgroundCompiler
from emospace_server.backbones.previews import PreviewDecoder
from emospace_server.errors import format_error
from emospace_server.pipelines.diffusion.generator import PanoramaGenerator, compute_strength
from emospace_server.pipelines.diffusion.sampler import SamplingParams, tensor_to_image
from emospace_server.pipelines.sampling import sample_euler
from emospace_server.pipelines.sources import SOURCE_CACHE_SIZE, Coverage, SourceImage
from emospace_server.recipe import Recipe

MAX_MODEL_STEPS = 8  # one step of a model with a longer schedule is a blur
# The longest frame time for each step count. A second step is taken only at 30 frames a second. Beyond 0.1 s,
# pocket's draft follows a control better.
MAX_FRAME_TIMES_S = {2: 1 / 30, 1: 0.1}
CALIBRATION_FRAME_COUNT = 3  # the first ones capture the CUDA graph and encode the prompts


class LiveGenerator:
    """Renders live frames with the backbone, if its measured frame time is short enough.

    The time is measured at the first frame, and again once compilation has ended.

    Attributes:
        step_count: The steps of a frame, or 0 if the backbone is too slow.
        notes: After a failure, its cause. No further frame is rendered.
    """

    def __init__(self, generator: PanoramaGenerator, compiler: BackgroundCompiler | None) -> None:
        self.step_count = 0
        self.notes: tuple[str, ...] = ()
        self._generator, self._compiler = generator, compiler
        self._is_calibrated = self._is_calibration_final = False
        self._prepare_latents = lru_cache(SOURCE_CACHE_SIZE)(self._create_latents)

    def render_image(self, recipe: Recipe, source: SourceImage) -> Image.Image | None:
        """Return the live frame of `recipe`, or None if pocket's draft must take its place."""
        if self.notes or not self._supports_recipe(recipe):
            return None
        sample_image = partial(self._sample_image, recipe, source)
        try:
            if not self._is_calibrated or (self._is_compiler_idle() and not self._is_calibration_final):
                self._calibrate_step_count(sample_image)
            return sample_image(self.step_count) if self.step_count else None
        except RuntimeError as error:
            self.notes = (
                f"The model's live frames failed, so these are drafts: {format_error(error)[:200]}",
            )
            return None

    def _supports_recipe(self, recipe: Recipe) -> bool:
        generator, backbone = self._generator, self._generator.sampler.backbone
        return (
            backbone.steps <= MAX_MODEL_STEPS
            and backbone.guidance_scale <= 1
            and generator.control is None
            and generator.get_coverage(recipe) is Coverage.BAND
            and recipe.has_own_source
            and not recipe.is_at_origin  # the draft is then the final itself
        )

    def _is_compiler_idle(self) -> bool:
        return self._compiler is None or self._compiler.is_idle

    def _calibrate_step_count(self, sample_image: Callable[[int], object]) -> None:
        def is_fast_enough(step_count: int) -> bool:
            for _ in range(CALIBRATION_FRAME_COUNT):
                start_time = perf_counter()
                sample_image(step_count)
                if perf_counter() - start_time <= MAX_FRAME_TIMES_S[step_count]:
                    return True
            return False

        self.step_count = (2 if is_fast_enough(2) else 1) if is_fast_enough(1) else 0
        self._is_calibrated, self._is_calibration_final = True, self._is_compiler_idle()

    @cached_property
    def _decode_latents(self) -> PreviewDecoder:
        """The family's tiny decoder if it is cached, else the backbone's VAE."""
        sampler = self._generator.sampler
        decoder = sampler.load_tiny_decoder(sampler.backbone)
        if decoder and self._compiler:
            self._compiler.register_module(decoder)
        return decoder or sampler.backbone.decode_latents

    def _create_latents(self, source: SourceImage, seed: int) -> tuple[Tensor, Tensor]:
        """Return the latents of the reduced source, and the noise that every frame of it shares."""
        sampler = self._generator.sampler
        cell_size = sampler.backbone.cell_size
        width, height = (max(side // 2 // cell_size, 1) * cell_size for side in sampler.backbone.band_size)
        return (
            sampler.encode_image(SamplingParams((width, height), seed), source.band),
            sampler.backbone.sample_noise(width, height, torch.Generator().manual_seed(seed + 1)),
        )

    @torch.no_grad()
    def _sample_image(self, recipe: Recipe, source: SourceImage, step_count: int) -> Image.Image:
        """Denoise from the noise level at which the final starts."""
        sampler = self._generator.sampler
        if recipe.steered:  # without a refined prompt, each descriptor is encoded once for a scene
            recipe = recipe.with_changes(prompt=None)
        steering = self._generator.create_steering(recipe, conditioned=True)
        source_latents, noise = self._prepare_latents(source, recipe.seed)
        final_params = SamplingParams(sampler.backbone.band_size, 0, strength=compute_strength(recipe))
        start_sigma, *later_sigmas = sampler.get_schedule(final_params)
        middle_sigmas = later_sigmas[-2:-1] if step_count > 1 else []  # the final's last step

        def predict_clean(noisy: Tensor, sigma: float) -> Tensor:
            with steering.at(sigma) as prompt_embeddings:
                return sampler.backbone.predict(noisy, torch.tensor([sigma]), prompt_embeddings)

        latents = source_latents.lerp(noise, start_sigma)
        *_, clean = sample_euler(predict_clean, latents, [start_sigma, *middle_sigmas, 0])
        return tensor_to_image(self._decode_latents(clean))
