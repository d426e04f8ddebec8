"""Where each family's components are stored, and the conversion of their tensor names to diffusers'.

The denoisers, the VAEs and OpenCLIP go through the converters of diffusers' single-file loader.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gguf
from diffusers.loaders import single_file_utils
from torch import Tensor

from emospace_server.backbones.single_file.detection import DENOISER_PREFIX

StateDict = dict[str, Tensor]
Converter = Callable[[Any, StateDict], StateDict]  # (empty model, a file's tensors) -> the model's tensors
converters: Any = single_file_utils

TEXT_ENCODER_DIRECTORIES = ("text_encoders", "clip")
FLUX_VAE_PATTERN = r"^ae(?![a-z])|flux.*(vae|(?<![a-z])ae(?![a-z]))|vae.*flux"


@dataclass(frozen=True)
class ComponentLayout:
    """How one component of a pipeline is stored."""

    label: str  # for messages
    convert: Converter
    prefixes: tuple[str, ...]  # of its tensor names in an all-in-one checkpoint
    directories: tuple[str, ...] = ()  # those of a ComfyUI models directory that hold it as a separate file
    # Matches that file's name. Shapes are not enough: SD 1.5's VAE has SDXL's, and SD 3's has FLUX.1's.
    file_pattern: str = ""


def _convert_flux(model: Any, tensors: StateDict) -> StateDict:
    if "x_embedder.weight" in tensors:
        return tensors
    # ComfyUI saves the scales of RMS norms under the name "weight".
    renamed = {re.sub(r"_norm\.weight$", "_norm.scale", name): tensor for name, tensor in tensors.items()}
    converted: StateDict = converters.convert_flux_transformer_checkpoint_to_diffusers(renamed)
    return converted


def _convert_klein(model: Any, tensors: StateDict) -> StateDict:
    if "x_embedder.weight" in tensors:
        return tensors
    converted: StateDict = converters.convert_flux2_transformer_checkpoint_to_diffusers(tensors)
    return converted


def _convert_unet(model: Any, tensors: StateDict) -> StateDict:
    if "conv_in.weight" in tensors:
        return tensors
    prefixed = {DENOISER_PREFIX + name: tensor for name, tensor in tensors.items()}
    converted: StateDict = converters.convert_ldm_unet_checkpoint(prefixed, model.config)
    return converted


def _convert_vae(model: Any, tensors: StateDict) -> StateDict:
    if "decoder.conv_norm_out.weight" in tensors:
        return tensors
    # FLUX.2's VAE nests its quantization convolutions, and adds the batch norm of its latents.
    renamed = {re.sub(r"^\w+\.(?=\w*quant_conv)", "", name): tensor for name, tensor in tensors.items()}
    converted: StateDict = converters.convert_ldm_vae_checkpoint(renamed, model.config)
    return converted | {name: tensor for name, tensor in tensors.items() if name.startswith("bn.")}


def _convert_clip(model: Any, tensors: StateDict) -> StateDict:
    if "positional_embedding" in tensors:  # OpenCLIP's names
        converted: StateDict = converters.convert_open_clip_checkpoint(model, tensors, prefix="")
        return tensors | converted
    prefix = "text_model." if hasattr(model, "text_model") else ""  # only the model with a projection has one
    return tensors | {prefix + name.removeprefix("text_model."): tensor for name, tensor in tensors.items()}


def _convert_t5(model: Any, tensors: StateDict) -> StateDict:
    tensors = _rename_from_llama_cpp(model, tensors, gguf.MODEL_ARCH.T5ENCODER)
    return tensors | {"encoder.embed_tokens.weight": tensors["shared.weight"]}


def _convert_qwen(model: Any, tensors: StateDict) -> StateDict:
    tensors = _rename_from_llama_cpp(model, tensors, gguf.MODEL_ARCH.QWEN3)
    return tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]}  # klein reads no logits


def _rename_from_llama_cpp(model: Any, tensors: StateDict, architecture: gguf.MODEL_ARCH) -> StateDict:
    name_map = gguf.get_tensor_name_map(architecture, model.config.num_hidden_layers)
    gguf_names = {name: name_map.get_name(name, try_suffixes=[".weight"]) for name in model.state_dict()}
    return tensors | {name: tensors[source] for name, source in gguf_names.items() if source in tensors}


def _create_denoiser_layout(convert: Converter) -> ComponentLayout:
    return ComponentLayout("denoiser", convert, (DENOISER_PREFIX, ""))


def _create_vae_layout(file_pattern: str) -> ComponentLayout:
    return ComponentLayout("VAE", _convert_vae, ("vae.", "first_stage_model."), ("vae",), file_pattern)


CLIP_L_LAYOUT = ComponentLayout(
    "CLIP-L",
    _convert_clip,
    ("text_encoders.clip_l.transformer.", "conditioner.embedders.0.transformer."),
    TEXT_ENCODER_DIRECTORIES,
    r"^clip.?l(?![a-z])|^clip.vit.large.patch14",
)

# By family, and then by the component's name in the pipeline. The denoiser is first.
COMPONENT_LAYOUTS = {
    "klein": {
        "transformer": _create_denoiser_layout(_convert_klein),
        "text_encoder": ComponentLayout(
            "Qwen3",
            _convert_qwen,
            ("text_encoders.qwen3_4b.transformer.", "text_encoders.qwen3_8b.transformer."),
            TEXT_ENCODER_DIRECTORIES,
            r"qwen.?3.?\db(?!.*(base|instruct|thinking))",  # those are other weights of the same shapes
        ),
        "vae": _create_vae_layout(FLUX_VAE_PATTERN),
    },
    "flux": {
        "transformer": _create_denoiser_layout(_convert_flux),
        "text_encoder": CLIP_L_LAYOUT,
        "text_encoder_2": ComponentLayout(
            "T5-XXL",
            _convert_t5,
            ("text_encoders.t5xxl.transformer.",),
            TEXT_ENCODER_DIRECTORIES,
            r"^(google.)?t5.?(v1.1.)?xxl",
        ),
        "vae": _create_vae_layout(FLUX_VAE_PATTERN),
    },
    "sdxl": {
        "unet": _create_denoiser_layout(_convert_unet),
        "text_encoder": CLIP_L_LAYOUT,
        "text_encoder_2": ComponentLayout(
            "CLIP-G",
            _convert_clip,
            ("conditioner.embedders.1.model.",),
            TEXT_ENCODER_DIRECTORIES,
            r"^clip.?g(?![a-z])",
        ),
        "vae": _create_vae_layout(r"xl.*vae|vae.*xl"),
    },
}
