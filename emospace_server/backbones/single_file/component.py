"""One pipeline component in a weights file: its validation from the header, its size, and its loading.

diffusers' `from_single_file` is not called, because it ignores fp8 scales, widens fp8 weights to 16 bits, and
loads neither klein's VAE nor a text encoder from a separate file.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from emospace_server.backbones.quantized_layers import Fp8Linear, GgufLinear, GGUFParameter
from emospace_server.backbones.single_file.formats import StoredTensor, WeightsFile
from emospace_server.backbones.single_file.layouts import ComponentLayout, StateDict
from emospace_server.errors import ModelError, format_error

# Output heads, a second copy of T5's embedding, and CLIP's image tower.
UNUSED_NAME_PATTERN = re.compile(r"(lm_head|output|encoder\.embed_tokens|vision_model|visual_projection)\.")
FP8_DTYPES = (torch.float8_e4m3fn, torch.float8_e5m2)
SAMPLED_BYTE_COUNT = 1024  # of each tensor, for the digest


@dataclass(frozen=True)
class StoredComponent:
    """The tensors of a file that fill `model`, which stays on the meta device until `load`."""

    path: Path
    is_gguf: bool
    layout: ComponentLayout
    model: Any
    tensors: dict[str, StoredTensor]

    @classmethod
    def from_file(
        cls, file: WeightsFile, prefix: str, layout: ComponentLayout, model: Any
    ) -> "StoredComponent":
        """Select the tensors under `prefix`. Raises ModelError unless they give every weight of `model`."""
        tensors = file.select_tensors(prefix)
        used = {name: tensor for name, tensor in tensors.items() if not UNUSED_NAME_PATTERN.match(name)}
        component = cls(file.path, file.is_gguf, layout, model, used)
        try:
            component._validate_shapes()
        except (KeyError, IndexError, ValueError, RuntimeError) as error:  # diffusers' converters raise each
            cause = f"it has no tensor {error}" if isinstance(error, KeyError) else format_error(error)[:200]
            raise ModelError(
                f"the {layout.label} in {file.path} has an unsupported layout: {cause}"
            ) from None
        return component

    @property
    def loaded_bytes(self) -> int:
        """Its size in memory, when the weights that are not quantized have 16 bits."""
        return sum(tensor.loaded_bytes for tensor in self.tensors.values())

    @property
    def is_quantized(self) -> bool:
        """Whether some weights stay quantized in memory."""
        return any(tensor.packed_bytes for tensor in self.tensors.values())

    def load(self, dtype: torch.dtype) -> bytes:
        """Fill `model` with the weights, which compute in `dtype`.

        Returns:
            A digest of the start of every tensor. It does not depend on `dtype` or on the file's name.
        """
        stored = {name: self.tensors[name].read() for name in sorted(self.tensors)}
        digest = hashlib.sha256(b"".join(map(_sample_bytes, stored.values()))).digest()
        weights, scales = self.layout.convert(self.model, stored), self._convert_scales()
        float32_modules = set(self.model._keep_in_fp32_modules or ()) if dtype == torch.float16 else set()
        parameters: dict[int, nn.Parameter] = {}  # by the tensor's id, so that tied weights stay tied
        for name, empty in self._get_empty_tensors().items():
            layer_name, _, attribute = name.rpartition(".")
            layer, weight = self.model.get_submodule(layer_name), weights[name]
            layer_dtype = torch.float32 if float32_modules & set(name.split(".")) else dtype
            if isinstance(weight, GGUFParameter):
                self.model.set_submodule(layer_name, GgufLinear(layer, weight, layer_dtype))
            elif weight.dtype in FP8_DTYPES and name in scales:
                self.model.set_submodule(layer_name, Fp8Linear(layer, weight, scales[name], layer_dtype))
            elif isinstance(empty, nn.Parameter):
                if id(weight) not in parameters:
                    values = weight.to(layer_dtype).reshape(empty.shape).contiguous()
                    parameters[id(weight)] = nn.Parameter(values, requires_grad=False)
                setattr(layer, attribute, parameters[id(weight)])
            else:
                setattr(layer, attribute, weight.to(layer_dtype))
        self.model.eval()
        return digest

    def _get_empty_tensors(self) -> StateDict:
        tensors: StateDict = self.model.state_dict(keep_vars=True)
        return {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}

    def _validate_shapes(self) -> None:
        headers = {name: torch.empty(tensor.shape, device="meta") for name, tensor in self.tensors.items()}
        converted = self.layout.convert(self.model, headers)
        for name, expected in self._get_empty_tensors().items():
            if converted[name].squeeze().shape != expected.squeeze().shape:  # GGUF can omit sizes of 1
                raise ValueError(
                    f"{name} has the shape {list(converted[name].shape)}, not {list(expected.shape)}"
                )

    def _convert_scales(self) -> dict[str, float]:
        """Return the scale of each packed weight, by its name in `model`.

        A converter renames tensors and splits their rows, so it is run on one column of scales per tensor.
        """
        columns = {
            name: torch.full((*tensor.shape[:1], 1), tensor.scale if tensor.packed_bytes else torch.nan)
            for name, tensor in self.tensors.items()
        }
        converted = self.layout.convert(self.model, columns)
        return {name: float(column.max()) for name, column in converted.items() if column.isfinite().any()}


def _sample_bytes(tensor: Tensor) -> bytes:
    data = tensor.as_subclass(Tensor).flatten().view(torch.uint8)
    return data[:SAMPLED_BYTE_COUNT].numpy().tobytes()
