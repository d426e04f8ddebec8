"""Estimating a mood's lighting: steered pocket, run on a 96×24 copy of the source image."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from emospace_server.backbones import pocket
from emospace_server.backbones.lora import load_loras
from emospace_server.backbones.memory import has_bfloat16
from emospace_server.backbones.pocket import PocketModel
from emospace_server.core.config import RenderConfig
from emospace_server.emotion.normalization import join_phrases
from emospace_server.emotion.reader import EmotionEmbedding, Reader
from emospace_server.errors import InputError
from emospace_server.pipelines.sampling import sample_euler
from emospace_server.recipe import Recipe
from emospace_server.steering import checkpoint
from emospace_server.steering.guide import Guide, format_variant_suffix
from emospace_server.steering.trained import TrainedSteering
from emospace_server.utils.files import compute_fingerprint

ONE_STEP_SIGMAS = (1.0, 0.0)  # lighting is decided at high noise, so one step approximates the full schedule
LIGHTING_CACHE_SIZE = 48  # 28 kB each; 16 authors, with up to three moods per draft


@dataclass(frozen=True, eq=False)
class LightingEstimator:
    """Predicts how a reduced image looks in the lighting of a mood."""

    model_id: str
    backbone: PocketModel
    guide: Guide
    reader: Reader  # the reader that the steering was trained with
    sigmas: tuple[float, ...]

    @classmethod
    def load(cls, config: RenderConfig, reader: Reader) -> "LightingEstimator":
        """Load the pocket model, steering and LoRAs that `config` names."""
        directory = pocket.resolve_pocket_directory(config.model)
        steering_path = config.steering or directory / checkpoint.FILE_NAME
        backbone, backbone_id = PocketModel.load(directory), pocket.compute_model_id(directory)
        guide = Guide.load(
            backbone.transformer,
            pocket.PocketPromptEncoder(),
            reader,
            backbone=backbone_id,
            checkpoint=steering_path,
            paper=config.paper,
            without=config.without,
        )
        if "training" in config.without:
            model_id = "pocket" if directory == pocket.BUNDLED_PATH else backbone_id
            if config.space:
                model_id += f"+space:{reader.fingerprint}"
        elif steering_path == pocket.BUNDLED_PATH / checkpoint.FILE_NAME:
            model_id = "pocket"
        else:  # a checkpoint records its backbone and space, so its fingerprint identifies all three
            model_id = f"pocket:{compute_fingerprint(steering_path)}"
        if config.loras:
            loras = load_loras(backbone.create_pipeline(), config.loras)
            if loras.has_control:
                raise InputError(
                    "pocket takes no control LoRA: it is already conditioned on its source image"
                )
            model_id += loras.name
        return cls(
            model_id + format_variant_suffix(config.paper, config.without),
            backbone,
            guide,
            reader,
            backbone.sigmas,
        )

    @property
    def step_count(self) -> int:
        """The number of denoiser calls in an estimate."""
        return len(self.sigmas) - 1

    @cached_property
    def one_step(self) -> "LightingEstimator":
        """The same model with a single sampling step, for live frames."""
        return replace(self, sigmas=ONE_STEP_SIGMAS)

    @cached_property
    def low_precision(self) -> "LightingEstimator":
        """The one-step estimator in bfloat16 if the CPU supports it, else in float32.

        Use it for previews only: its output depends on the CPU.
        """
        if not has_bfloat16():
            return self.one_step
        transformer, steering = deepcopy(self.backbone.transformer).bfloat16(), self.guide.steering
        if isinstance(steering, TrainedSteering):
            steering = deepcopy(steering)
            steering.experts.bfloat16()
        guide = replace(self.guide, denoiser=transformer, steering=steering)
        return replace(self.one_step, backbone=PocketModel(transformer), guide=guide)

    @torch.no_grad()
    def estimate_steps(self, log_rgb: Tensor, recipe: Recipe) -> Iterator[Tensor]:
        """Yield each step's prediction of `log_rgb` [3, 24, 96] in the mood's lighting, in the same shape.

        Steering always runs at full strength, and `recipe.intensity` scales the transfer afterwards. Without
        steering, pocket would predict an average lighting instead of the source's own.
        """
        embedding = self.reader.read(recipe.mood)
        caption = build_caption(recipe, embedding)
        steering = self.guide.towards(
            embedding, 1.0, "", caption, conditioned=self.guide.paper, steered=recipe.steered
        )

        def predict_clean(noisy: Tensor, sigma: float) -> Tensor:
            # A single step uses the steering weight of the full schedule's last step, which sets the result.
            with steering.at(sigma if self.step_count > 1 else self.backbone.sigmas[-2]) as prompt_embeddings:
                return self.backbone.predict(noisy, torch.tensor([sigma]), log_rgb[None], *prompt_embeddings)

        noise = torch.randn(1, *log_rgb.shape, generator=torch.Generator().manual_seed(recipe.seed))
        for clean in sample_euler(predict_clean, noise, self.sigmas):
            yield pocket.decode_latents(clean[0])

    def estimate_lighting(self, log_rgb: Tensor, recipe: Recipe) -> Tensor:
        """Return the last of `estimate_steps`. It is cached, so a change of intensity runs no model."""
        return _estimate_cached(self, log_rgb, recipe.with_changes(intensity=1))


@lru_cache(LIGHTING_CACHE_SIZE)
@torch.inference_mode()
def _estimate_cached(estimator: LightingEstimator, log_rgb: Tensor, recipe: Recipe) -> Tensor:
    *_, lighting = estimator.estimate_steps(log_rgb, recipe)
    return lighting


def build_caption(recipe: Recipe, embedding: EmotionEmbedding) -> str:
    """Return pocket's prompt: the first phrases after the scene, which the source image already shows."""
    return join_phrases(*pocket.split_phrases(recipe.get_prompt_suffix(embedding.name)))
