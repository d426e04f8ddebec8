"""Identification of the model in a weights file, from its tensors' names and shapes."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from diffusers.loaders import single_file_utils

from emospace_server.backbones.registry import PRETRAINED_MODELS
from emospace_server.backbones.single_file.formats import StoredTensor, WeightsFile
from emospace_server.errors import ModelError

DENOISER_PREFIX = "model.diffusion_model."
KLEIN_9B_REPO, KLEIN_9B_TEXT_WIDTH = "black-forest-labs/FLUX.2-klein-9B", 3 * 4096
KLEIN_9B_LICENSE_NOTICE = "FLUX.2 klein 9B and its fine-tunes are licensed for non-commercial use only"
SDXL_REFINER_LABEL_WIDTH = 2560
UNDISTILLED_NAME_PATTERN = re.compile(r"(?<![a-z])base(?![a-z])", re.I)

# Patterns match tensor names without DENOISER_PREFIX, in the original layout or in diffusers'.
FAMILY_PATTERNS = {
    "klein": r"^single_stream_modulation\.lin",
    "flux": r"^(vector_in|time_text_embed\.text_embedder)\.",
    "sdxl": r"^(label_emb\.0\.0|add_embedding\.linear_1)\.",
}
GUIDANCE_PATTERN = r"^guidance_in\.|\.guidance_embedder\."
# Files that can contain a family's tensor names. Each entry completes "FILE is ...".
UNSUPPORTED_PATTERNS = {
    "a LoRA; give it with --lora, and its base model with --model": r"lora[._]|\.lokr_|\.hada_",
    "a ControlNet": r"^(control_model|controlnet_\w+|input_hint_block|zero_convs)\.",
    "Playground 2.5 or CosXL, whose EDM schedule is not supported": r"^edm_(mean|vpred)",
    "HunyuanVideo": r"^txt_in\.individual_token_refiner\.",
    "Stable Diffusion 3": r"^(joint_blocks|pos_embed)\.",
    "Qwen-Image": r"^transformer_blocks\.0\.img_mod\.",
}
# Files without a denoiser.
COMPONENT_PATTERNS = {
    "a VAE": r"^decoder\.conv_in\.",
    "a text encoder": r"^(text_model|encoder\.block|enc\.blk|model\.layers|blk|transformer\.resblocks)\.",
}
# The names that users know, for those of `infer_diffusers_model_type`.
MODEL_TYPE_NAMES = {
    "v2": "Stable Diffusion 2",
    "inpainting_v2": "Stable Diffusion 2 inpainting",
    "inpainting": "a Stable Diffusion inpainting model",
    "chroma": "Chroma",
    "z-image-turbo": "Z-Image",
}


@dataclass(frozen=True)
class DetectedModel:
    """The family of a file's denoiser, and how it differs from the family's published pipeline."""

    family: str
    repo: str  # the Hub id of that pipeline
    denoiser_config: dict[str, Any] = field(default_factory=dict)
    scheduler_config: dict[str, Any] = field(default_factory=dict)
    pipeline_config: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def detect_model(file: WeightsFile) -> DetectedModel:
    """Identify the denoiser in `file`. Raises a ModelError that names any other content."""
    tensors = {name.removeprefix(DENOISER_PREFIX): tensor for name, tensor in file.tensors.items()}
    family = _find_match(FAMILY_PATTERNS, tensors)
    description = _find_match(UNSUPPORTED_PATTERNS, tensors) or _describe_variant(family, tensors)
    if description or not family:
        raise ModelError(
            f"cannot run {file.path} as a FLUX.1, FLUX.2 klein or SDXL model: "
            f"it is {description or _describe_other_model(tensors)}"
        )
    if family == "sdxl":
        return DetectedModel(family, PRETRAINED_MODELS["sdxl"].repo, scheduler_config=_read_schedule(tensors))
    block_counts = {  # pruned fine-tunes have fewer blocks
        "num_layers": _count_blocks(tensors, "double_blocks|transformer_blocks"),
        "num_single_layers": _count_blocks(tensors, "single_blocks|single_transformer_blocks"),
    }
    if family == "flux":
        kind = "flux-dev" if _has_match(GUIDANCE_PATTERN, tensors) else "flux-schnell"
        return DetectedModel(family, PRETRAINED_MODELS[kind].repo, block_counts)
    repo, notes = PRETRAINED_MODELS["klein"].repo, []
    if _get_input_width(tensors, "txt_in", "context_embedder") == KLEIN_9B_TEXT_WIDTH:
        repo, notes = KLEIN_9B_REPO, [KLEIN_9B_LICENSE_NOTICE]
    if is_undistilled := bool(UNDISTILLED_NAME_PATTERN.search(file.path.name)):
        notes.append("By its name, it is an undistilled klein")
    return DetectedModel(family, repo, block_counts, {}, {"is_distilled": not is_undistilled}, tuple(notes))


def _describe_variant(family: str | None, tensors: dict[str, StoredTensor]) -> str | None:
    """Name a model that shares the tensor names of `family`, but not its inputs."""
    if family == "klein" and _has_match(GUIDANCE_PATTERN, tensors):
        return "FLUX.2-dev"
    if family == "flux":
        width = _get_input_width(tensors, "img_in", "x_embedder")
        return {384: "FLUX.1 Fill", 128: "FLUX.1 Depth or Canny; use their LoRA form"}.get(width)
    if family == "sdxl" and _get_input_width(tensors, "input_blocks.0.0", "conv_in") > 4:
        return "an SDXL inpainting or editing model"
    if _get_input_width(tensors, "label_emb.0.0", "add_embedding.linear_1") == SDXL_REFINER_LABEL_WIDTH:
        return "the SDXL refiner"
    return None


def _describe_other_model(tensors: dict[str, StoredTensor]) -> str:
    if component := _find_match(COMPONENT_PATTERNS, tensors):
        return f"{component}; name the file in checkpoints, diffusion_models or unet"
    headers = {
        prefix + name: torch.empty(tensor.shape, device="meta")
        for name, tensor in tensors.items()
        for prefix in ("", DENOISER_PREFIX)
    }
    with suppress(KeyError, IndexError, ValueError, RuntimeError, UnboundLocalError):  # on unknown variants
        model_type: str = single_file_utils.infer_diffusers_model_type(headers)
        if model_type != "v1":  # which is also its answer for an unknown file
            return MODEL_TYPE_NAMES.get(model_type, model_type)
    if _has_match(r"^(input_blocks|down_blocks)\.", tensors):
        return "Stable Diffusion 1.5"
    return f"of an unknown layout, with tensors such as {next(iter(tensors), 'none')!r:.80}"


def _read_schedule(tensors: dict[str, StoredTensor]) -> dict[str, Any]:
    """Return the scheduler settings that an SDXL checkpoint declares with empty marker tensors."""
    config: dict[str, Any] = {"prediction_type": "v_prediction"} if "v_pred" in tensors else {}
    if "ztsnr" in tensors:
        config |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    return config


def _has_match(pattern: str, tensors: dict[str, StoredTensor]) -> bool:
    return any(re.search(pattern, name) for name in tensors)


def _find_match(patterns: dict[str, str], tensors: dict[str, StoredTensor]) -> str | None:
    return next((label for label, pattern in patterns.items() if _has_match(pattern, tensors)), None)


def _count_blocks(tensors: dict[str, StoredTensor], list_names: str) -> int:
    return len({match[2] for name in tensors if (match := re.match(rf"({list_names})\.(\d+)\.", name))})


def _get_input_width(tensors: dict[str, StoredTensor], *layer_names: str) -> int:
    """Return the input channel count of the first of `layer_names` that exists, or 0."""
    shapes = [tensors[f"{name}.weight"].shape for name in layer_names if f"{name}.weight" in tensors]
    return next((shape[1] for shape in shapes if len(shape) > 1), 0)
