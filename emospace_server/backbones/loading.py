"""Loading a backbone from a diffusers directory, a single file or the Hub."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import diffusers
import torch
import transformers
from safetensors import SafetensorError, safe_open

from emospace_server.backbones import hub
from emospace_server.backbones.base import Backbone
from emospace_server.backbones.memory import (
    DeviceInfo,
    OffloadPlan,
    plan_offload,
    translate_oom_errors,
)
from emospace_server.backbones.registry import (
    BACKBONE_SPECS,
    BYTES_PER_GB,
    MODEL_INDEX_FILE,
    PRETRAINED_MODELS,
    WeightSizes,
)
from emospace_server.errors import ModelError, format_error


@dataclass(frozen=True)
class LoadedModel:
    """A backbone in main memory, with the plan to apply after loading any LoRAs."""

    backbone: Backbone
    offload_plan: OffloadPlan
    id_suffix: str = ""  # identifies the weights of all components that came from single files
    notes: tuple[str, ...] = ()  # sentences for the user
    is_gguf: bool = False  # whether the denoiser is, so that its fingerprint is not its original's


def load_backbone(model: str, device: torch.device, dtype: torch.dtype | None = None) -> Backbone:
    """Load `model` (a name, directory or Hub id) entirely onto `device`, as training needs it.

    `dtype` defaults to float32 on the CPU, and to bfloat16 on other devices.
    """
    dtype = dtype or (torch.float32 if device.type == "cpu" else torch.bfloat16)
    backbone = _load_directory(hub.resolve_model_directory(model), dtype)
    with translate_oom_errors():
        backbone.pipe.to(device)
    return backbone


def load_with_offload_plan(model: str, device_info: DeviceInfo, exact: bool = False) -> LoadedModel:
    """Load `model` into main memory, and plan its offloading.

    A registered model or a single file that cannot fit is rejected before any weights are downloaded.

    Args:
        model: A name, weights file, directory or Hub id.
        device_info: The available device and memory.
        exact: Rule out storing 16-bit weights in 8 bits.
    """
    if model in PRETRAINED_MODELS:
        plan_offload(PRETRAINED_MODELS[model].weights, device_info, exact)
    elif (path := Path(model).expanduser().absolute()).is_file():
        return _load_single_file(path, device_info, exact)
    directory = hub.resolve_model_directory(model)
    offload_plan = plan_offload(compute_weight_sizes(directory), device_info, exact)
    return LoadedModel(_load_directory(directory, offload_plan.dtype), offload_plan)


def compute_weight_sizes(directory: Path) -> WeightSizes:
    """Compute the component sizes of a diffusers directory from its safetensors headers."""
    variant = hub.detect_weight_variant(directory.glob("*/*"))

    def measure_gb(pattern: str) -> float:
        parameter_count = 0
        for component in directory.glob(pattern):
            files = list(component.glob("[!.]*.safetensors"))  # macOS adds ._ files on some drives
            variant_files = [file for file in files if hub.detect_weight_variant([file]) == variant]
            parameter_count += sum(map(_count_parameters, variant_files or files))
        return 2 * parameter_count / BYTES_PER_GB

    return WeightSizes(
        measure_gb("transformer") + measure_gb("unet"),
        measure_gb("text_encoder*"),
        measure_gb("vae"),
        BACKBONE_SPECS[hub.read_model_family(directory / MODEL_INDEX_FILE)].fp8_fraction,
    )


def silence_library_logs(pipeline_class: type) -> None:
    """Disable the libraries' loading bars, and their truncation warnings, which EmoSpace reports itself."""
    for library in (diffusers, transformers):
        library.utils.logging.disable_progress_bar()  # download bars are not affected
    for name in (pipeline_class.__module__, transformers.PreTrainedTokenizerBase.__module__):
        logging.getLogger(name).setLevel(logging.ERROR)


def _count_parameters(path: Path) -> int:
    try:
        with safe_open(path, "pt") as tensors:
            return sum(math.prod(tensors.get_slice(key).get_shape()) for key in tensors.offset_keys())
    except SafetensorError:
        raise ModelError(f"{path} is truncated or damaged; download it again") from None


def _load_directory(directory: Path, dtype: torch.dtype) -> Backbone:
    backbone_class = _import_backbone_class(hub.read_model_family(directory / MODEL_INDEX_FILE))
    with _translate_loading_errors(directory):
        pipe = backbone_class.pipeline_class.from_pretrained(
            directory,
            dtype=dtype,
            variant=hub.detect_weight_variant(directory.glob("*/*")),
            use_safetensors=True,
        )
    backbone = backbone_class(pipe)
    backbone.denoiser.requires_grad_(False)
    return backbone


def _load_single_file(path: Path, device_info: DeviceInfo, exact: bool) -> LoadedModel:
    from emospace_server.backbones.single_file.checkpoint import SingleFileCheckpoint

    with _translate_loading_errors(path):
        checkpoint = SingleFileCheckpoint.open(path)
        offload_plan = plan_offload(checkpoint.weights, device_info, exact)
        backbone_class = _import_backbone_class(checkpoint.detected.family)
        pipe, fingerprint = checkpoint.load_pipeline(backbone_class.pipeline_class, offload_plan.dtype)
    notes = tuple(filter(None, [checkpoint.describe_sources(), *checkpoint.detected.notes]))
    return LoadedModel(
        backbone_class(pipe), offload_plan, f"+file:{fingerprint}", notes, checkpoint.denoiser.is_gguf
    )


def _import_backbone_class(family: str) -> type[Backbone]:
    backbone_class: type[Backbone] = resolve_name(BACKBONE_SPECS[family].backbone_class)
    silence_library_logs(backbone_class.pipeline_class)
    return backbone_class


@contextmanager
def _translate_loading_errors(path: Path) -> Iterator[None]:
    try:
        with translate_oom_errors():
            yield
    except (OSError, ValueError, SafetensorError) as error:
        raise ModelError(f"cannot load {path}: {format_error(error)}") from None
