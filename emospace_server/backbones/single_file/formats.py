"""Readers of safetensors and GGUF files. They parse the header, and map each tensor only when it is read."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import torch
from diffusers.quantizers.gguf.utils import SUPPORTED_GGUF_QUANT_TYPES
from safetensors import SafetensorError, safe_open
from torch import Tensor

from emospace_server.backbones.quantized_layers import GGUFParameter, dequantize_gguf_tensor
from emospace_server.errors import ModelError

PICKLE_SIGNATURES = (b"PK\x03\x04", b"\x80\x02\x8a")  # torch.save's current and legacy formats
FP8_TYPES = ("F8_E4M3", "F8_E5M2")
GGUF_FLOAT_TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
# ComfyUI's current and legacy names for the scalar that multiplies an fp8 weight.
SCALE_SUFFIXES = (".weight_scale", ".scale_weight")
QUANTIZATION_METADATA_PATTERN = re.compile(
    r"(^|\.)(weight_scale|scale_weight|input_scale|scale_input|scaled_fp8|comfy_quant)$"
)
UNSUPPORTED_QUANTIZATIONS = {
    "bitsandbytes NF4": r"bitsandbytes__nf4$",
    "bitsandbytes FP4": r"bitsandbytes__fp4$",
    "NVFP4": r"\.weight_scale_2$",
    "Nunchaku (SVDQuant) or AWQ": r"\.qweight$",
    "Quanto": r"\.weight\._data$",
    "block-scaled fp8": r"\.weight_scale_inv$",
}
# Matrices that are dequantized on loading: lookup tables, and the layer that a control LoRA widens.
UNPACKED_NAME_PATTERN = re.compile(
    r"(embedding|embed_tokens|embd|shared|attention_bias|rel_b|img_in|x_embedder)(\.weight)?$|text_projection"
)


@dataclass(frozen=True)
class StoredTensor:
    """One tensor of a weights file."""

    shape: tuple[int, ...]
    read: Callable[[], Tensor]  # if `packed_bytes`, it returns fp8 or a `GGUFParameter`
    packed_bytes: int = 0  # the size of a linear layer's weight that stays quantized in memory, else 0
    scale: float = 1.0  # multiplies a packed fp8 weight

    @property
    def loaded_bytes(self) -> int:
        """Its size in a model whose other weights have 16 bits."""
        return self.packed_bytes or 2 * math.prod(self.shape)


@dataclass(frozen=True)
class WeightsFile:
    """The tensors of a file, by name."""

    path: Path
    tensors: dict[str, StoredTensor]
    is_gguf: bool

    @classmethod
    def open(cls, path: Path) -> "WeightsFile":
        """Read the header of `path`, whose format is detected from its contents.

        Raises:
            ModelError: The file is a pickle, is damaged, or has an unsupported quantization.
        """
        with path.open("rb") as file:
            signature = file.read(9)
        if signature.startswith(b"GGUF"):
            return cls(path, _read_gguf_header(path), is_gguf=True)
        if signature.endswith(b"{"):
            return cls(path, _read_safetensors_header(path), is_gguf=False)
        if signature.startswith(PICKLE_SIGNATURES):
            raise ModelError(
                f"{path} is a pickle or a zip archive, and a pickle can run code; use a .safetensors file"
            )
        raise ModelError(f"{path} is neither a safetensors nor a GGUF file; if it is a download, repeat it")

    def select_tensors(self, prefix: str) -> dict[str, StoredTensor]:
        """Return the tensors whose names start with `prefix`, without it."""
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


def _read_safetensors_header(path: Path) -> dict[str, StoredTensor]:
    try:
        file: Any = safe_open(path, "pt")
    except SafetensorError:
        raise ModelError(f"{path} is truncated or damaged; download it again") from None
    names = dict.fromkeys(file.keys())
    for quantization, pattern in UNSUPPORTED_QUANTIZATIONS.items():
        if any(re.search(pattern, name) for name in names):
            raise _create_quantization_error(path, quantization)
    tensors = {}
    for name in names:
        if QUANTIZATION_METADATA_PATTERN.search(name):
            continue
        header = file.get_slice(name)
        shape, dtype, layer = tuple(header.get_shape()), header.get_dtype(), name.removesuffix(".weight")
        if layer != name and dtype in ("I8", "U8"):
            raise _create_quantization_error(path, "INT8 or INT4")
        scale = 1.0
        for scale_name in (layer + suffix for suffix in SCALE_SUFFIXES if layer + suffix in names):
            if math.prod(file.get_slice(scale_name).get_shape()) != 1:
                raise _create_quantization_error(path, "MXFP8 or another fp8 with several scales per layer")
            scale = float(file.get_tensor(scale_name))
        read = partial(file.get_tensor, name)
        if dtype in FP8_TYPES and _can_stay_packed(name, shape):
            tensors[name] = StoredTensor(shape, read, math.prod(shape), scale)
        else:
            tensors[name] = StoredTensor(shape, read if scale == 1 else partial(_read_scaled, read, scale))
    return tensors


def _read_scaled(read: Callable[[], Tensor], scale: float) -> Tensor:
    return read().float() * scale


def _read_gguf_header(path: Path) -> dict[str, StoredTensor]:
    try:
        reader = gguf.GGUFReader(path, "c")  # copy-on-write, because torch has no read-only tensors
    except (ValueError, IndexError, KeyError):
        raise ModelError(f"{path} is truncated or damaged; download it again") from None
    tensors = {}
    for tensor in reader.tensors:
        # ComfyUI-GGUF's converter reshapes SDXL's tensors to rows of 256, and records their own shapes.
        shape_field = reader.get_field(f"comfy.gguf.orig_shape.{tensor.name}")
        shape = tuple(map(int, shape_field.contents() if shape_field else reversed(tensor.shape)))
        is_quantized = tensor.tensor_type.name not in GGUF_FLOAT_TYPES
        if is_quantized and tensor.tensor_type not in SUPPORTED_GGUF_QUANT_TYPES:
            raise _create_quantization_error(path, f"GGUF type {tensor.tensor_type.name}")
        block_size, _ = gguf.GGML_QUANT_SIZES[tensor.tensor_type]
        is_packed = is_quantized and _can_stay_packed(tensor.name, shape) and shape[1] % block_size == 0
        read = partial(_read_gguf_tensor, tensor, shape, is_packed)
        tensors[tensor.name] = StoredTensor(shape, read, int(tensor.n_bytes) if is_packed else 0)
    return tensors


def _read_gguf_tensor(tensor: gguf.ReaderTensor, shape: tuple[int, ...], is_packed: bool) -> Tensor:
    data = torch.from_numpy(tensor.data)
    if dtype := GGUF_FLOAT_TYPES.get(tensor.tensor_type.name):
        return data.view(dtype).reshape(shape)
    rows = data.view(torch.int8).reshape(shape[0], -1) if is_packed else data
    packed: Tensor = GGUFParameter(rows, quant_type=tensor.tensor_type)
    return packed if is_packed else dequantize_gguf_tensor(packed).reshape(shape)


def _can_stay_packed(name: str, shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and not UNPACKED_NAME_PATTERN.search(name)


def _create_quantization_error(path: Path, quantization: str) -> ModelError:
    return ModelError(
        f"{path} is quantized as {quantization}, which is not supported; "
        "use a 16-bit or fp8 safetensors file, or a GGUF file from Q2_K to Q8_0"
    )
