"""FLOPs at true size: the cost of each component on the meta device, times the calls of a narrow model."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from emospace_server.backbones.base import Backbone
from emospace_server.backbones.tiny_decoder import TinyDecoder
from emospace_server.bench import random_models
from emospace_server.bench.random_models import ModelName
from emospace_server.core.geometry import BAND_SIZE
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.reader import EmotionEmbedding
from emospace_server.emotion.space import PROTOTYPE_COUNT
from emospace_server.steering.trained import TrainedSteering

FEATURE_DIM = 1024  # dimension of the paper's emotion space, from OpenCLIP ViT-H-14
TEXT_LENGTH, CLIP_TEXT_LENGTH = 512, 77
CELL_COUNT = BAND_SIZE[0] * BAND_SIZE[1] // 16**2


@contextmanager
def count_calls(*backbones: Backbone) -> Iterator[Counter[str]]:
    """Count the samples that each component of `backbones` processes, by `count_component_flops`' keys."""
    counts, names = Counter[str](), dict[nn.Module, str]()
    for backbone in backbones:
        pipe = backbone.pipe
        names |= {pipe.vae.encoder: "encode", pipe.vae.decoder: "decode", pipe.transformer.x_embedder: "step"}
        if backbone.family == "klein":
            names |= dict.fromkeys(pipe.text_encoder.model.layers, "text_layer")
            names[pipe.text_encoder.lm_head] = "text_head"
        else:
            names[pipe.text_encoder_2.encoder.final_layer_norm] = "prompt"
    cell_count = backbone.band_size[0] * backbone.band_size[1] // backbone.cell_size**2

    def count_call(module: nn.Module, args: Any) -> None:
        if name := "preview" if isinstance(module, TinyDecoder) else names.get(module):
            has_reference = name == "step" and args[0].shape[1] > cell_count
            counts["reference_step" if has_reference else name] += len(args[0])

    with nn.modules.module.register_module_forward_pre_hook(count_call):
        yield counts


def sum_flops(model: ModelName, call_counts: Mapping[str, float]) -> float:
    """Return the TFLOP of `call_counts` at true size."""
    return sum(count_component_flops(model)[name] * count for name, count in call_counts.items()) / 1e12


@cache
def count_component_flops(model: ModelName) -> dict[str, int]:
    """Return the FLOPs of one call of each component at 2048×512, counted without allocation."""
    with torch.device("meta"):
        pipe = (
            random_models.create_klein_pipeline if model == "klein" else random_models.create_flux_pipeline
        )()
        (width, height), channel_count = BAND_SIZE, pipe.vae.config.latent_channels
        latents = torch.empty(1, channel_count, height // 8, width // 8)
        preview_decoder = random_models.create_tiny_decoder(channel_count).remove_last_upsampling()
        operations: dict[str, Callable[[], object]] = {
            "step": partial(_run_denoiser_step, pipe.transformer, CELL_COUNT),
            "encode": partial(pipe.vae.encoder, torch.empty(1, 3, height, width)),
            "decode": partial(pipe.vae.decoder, latents),
            "preview": partial(preview_decoder, torch.pixel_unshuffle(latents, 2)),
        }
        token_ids = torch.zeros(1, TEXT_LENGTH, dtype=torch.long)
        if model == "klein":
            encoder = pipe.text_encoder.model
            states = encoder.embed_tokens(token_ids)
            rotation = (torch.empty(1, TEXT_LENGTH, encoder.config.head_dim),) * 2
            operations |= {
                "reference_step": partial(_run_denoiser_step, pipe.transformer, 2 * CELL_COUNT),
                "text_layer": partial(encoder.layers[0], states, position_embeddings=rotation),
                "text_head": partial(pipe.text_encoder.lm_head, states),
            }
        else:
            operations["prompt"] = lambda: (
                pipe.text_encoder(token_ids[:, :CLIP_TEXT_LENGTH]),
                pipe.text_encoder_2(token_ids),
            )
        return {name: _count_flops(operation) for name, operation in operations.items()}


def count_steering_flops() -> tuple[int, int, int]:
    """Count the FLOPs of trained steering on FLUX.1-dev.

    Returns:
        The FLOPs of the steering heads (once per job), of a step with inactive experts, and of a step
        with active experts.
    """
    with torch.device("meta"):
        denoiser = random_models.create_flux_pipeline().transformer
        steering = TrainedSteering(denoiser, FEATURE_DIM, PROTOTYPE_COUNT)
        feature = torch.empty(FEATURE_DIM)
        embedding = EmotionEmbedding(
            feature, feature, torch.empty(PROTOTYPE_COUNT), torch.empty(len(PARENTS)), torch.empty(3)
        )

        def count_step_flops(blend: float) -> int:
            with steering.applied(denoiser, steering([embedding]), blend=blend):
                return _count_flops(partial(_run_denoiser_step, denoiser, CELL_COUNT))

        return _count_flops(partial(steering, [embedding])), count_step_flops(0), count_step_flops(1)


def _run_denoiser_step(denoiser: Any, image_token_count: int) -> None:
    """Run one forward pass of `denoiser` on uninitialized inputs."""
    config = denoiser.config
    axis_count = len(config.axes_dims_rope)
    flux_inputs = {"pooled_projections": torch.empty(1, 768), "guidance": torch.empty(1)}
    denoiser(
        hidden_states=torch.empty(1, image_token_count, config.in_channels),
        encoder_hidden_states=torch.empty(1, TEXT_LENGTH, config.joint_attention_dim),
        timestep=torch.empty(1),
        img_ids=torch.empty(image_token_count, axis_count),
        txt_ids=torch.empty(TEXT_LENGTH, axis_count),
        **(flux_inputs if config.guidance_embeds else {}),
    )


@torch.no_grad()
def _count_flops(operation: Callable[[], object]) -> int:
    """Call `operation` and return its FLOP count."""
    with FlopCounterMode(display=False) as counter:
        operation()
    return int(counter.get_total_flops())
