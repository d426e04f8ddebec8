"""Steering checkpoints: safetensors files that record the backbone and emotion space used in training."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as to_bytes

from emospace_server.errors import ModelError, format_error
from emospace_server.steering.injector import EXPERT_COUNT
from emospace_server.steering.trained import TrainedSteering
from emospace_server.utils.files import write_file_atomic

FILE_NAME = "steering.safetensors"
CHECKPOINT_FORMAT = "emospace-steering-2"
FORMAT_WITHOUT_AGM = "emospace-steering-1"


def save_steering(steering: TrainedSteering, path: Path, *, backbone: str, space: str) -> None:
    """Write `steering` to `path` in float16, with the `backbone` model id and the `space` fingerprint."""
    tensors = {name: tensor.cpu().half().contiguous() for name, tensor in steering.state_dict().items()}
    write_file_atomic(
        path, to_bytes(tensors, {"format": CHECKPOINT_FORMAT, "backbone": backbone, "space": space})
    )


def load_steering(steering: TrainedSteering, path: Path, *, backbone: str, space: str) -> TrainedSteering:
    """Load the weights at `path` into `steering`, freeze it and return it.

    Args:
        steering: A module for the checkpoint's backbone and space. Its experts take the checkpoint's rank.
        path: The checkpoint file.
        backbone: The model id that the checkpoint must record.
        space: The emotion space fingerprint that the checkpoint must record.

    Raises:
        ModelError: The file is unreadable, or its format, metadata or shapes do not match.
    """
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (OSError, SafetensorError) as error:
        raise ModelError(
            f"cannot read the steering checkpoint {path} ({error}); create one with `emospace train steering`"
        ) from None
    if metadata.get("format") not in (CHECKPOINT_FORMAT, FORMAT_WITHOUT_AGM):
        raise ModelError(f"{path} is not a steering checkpoint in the format {CHECKPOINT_FORMAT}")
    for key, expected in {"backbone": backbone, "space": space}.items():
        if metadata.get(key) != expected:
            raise ModelError(
                f"{path} was trained with the {key} {metadata.get(key)}, not {expected}; "
                "run `emospace train steering` again"
            )
    tensors = load_file(path)
    if metadata["format"] == FORMAT_WITHOUT_AGM:  # zero AGM weights make every scale exactly 1
        tensors |= {name: 0 * values for name, values in steering.agm.state_dict(prefix="agm.").items()}
    if (projection := tensors.get("experts.0.down.weight")) is not None:
        with torch.random.fork_rng(devices=[]):  # layer initialization would advance the caller's RNG
            steering.resize_experts(len(projection) // EXPERT_COUNT)
    try:
        steering.load_state_dict(tensors)
    except RuntimeError as error:
        raise ModelError(f"{path} does not fit {backbone}: {format_error(error)[:200]}") from None
    return steering.requires_grad_(False)
