"""Linear layers that keep a file's quantized weights in memory, and dequantize them for each call.

They store int8, the only integer type to which T5's feed-forward layer does not cast its activations. An
integer type also stops `Module.to` and peft from treating the storage type as the compute type.
"""

from typing import Any

import torch
import torch.nn.functional as F
from diffusers.quantizers.gguf import utils as gguf_utils
from torch import Tensor, nn

from emospace_server.utils.files import compute_digest

FINGERPRINT_LENGTH = 4096  # values of each parameter
GGUFParameter: Any = gguf_utils.GGUFParameter
dequantize_gguf_tensor: Any = gguf_utils.dequantize_gguf_tensor


class QuantizedLinear(nn.Linear):
    """A frozen linear layer with int8 storage. It is an `nn.Linear`, so LoRAs and steering can target it."""

    def __init__(self, layer: nn.Linear, weight: nn.Parameter, compute_dtype: torch.dtype) -> None:
        """Replace `layer`. The bias is left on the meta device, for the caller to assign."""
        super().__init__(layer.in_features, layer.out_features, layer.bias is not None, device="meta")
        self.weight, self.compute_dtype = weight, compute_dtype

    def dequantize(self, rows: Tensor) -> Tensor:
        """Return the values [n, in_features] of n `rows` of `weight`."""
        raise NotImplementedError

    def forward(self, input: Tensor) -> Tensor:
        dtype = self.compute_dtype
        return F.linear(input.to(dtype), self.dequantize(self.weight).to(dtype), self.bias)


class GgufLinear(QuantizedLinear):
    """Its weight is a `GGUFParameter`, which diffusers' LoRA loaders recognize."""

    def dequantize(self, rows: Tensor) -> Tensor:
        values: Tensor = dequantize_gguf_tensor(rows)
        return values


class Fp8Linear(QuantizedLinear):
    """Its weight holds fp8 codes, which index a table of values. MPS and older GPUs cannot cast from fp8."""

    code_values: Tensor

    def __init__(self, layer: nn.Linear, weight: Tensor, scale: float, compute_dtype: torch.dtype) -> None:
        super().__init__(layer, nn.Parameter(weight.view(torch.int8), requires_grad=False), compute_dtype)
        values = torch.arange(256, dtype=torch.uint8).view(weight.dtype).float() * scale
        self.register_buffer("code_values", values.to(compute_dtype), persistent=False)

    def dequantize(self, rows: Tensor) -> Tensor:
        return self.code_values[rows.view(torch.uint8).int()]


def compute_sign_fingerprint(model: nn.Module) -> str:
    """Hash the signs of each parameter's first values. They distinguish fine-tunes, but not float types."""
    quantized_layers = {
        id(layer.weight): layer for layer in model.modules() if isinstance(layer, QuantizedLinear)
    }

    def read_signs(weight: Tensor) -> Tensor:
        if layer := quantized_layers.get(id(weight)):
            weight = layer.dequantize(weight[: FINGERPRINT_LENGTH // layer.in_features + 1])
        return weight.flatten()[:FINGERPRINT_LENGTH].signbit()

    signs = torch.cat([read_signs(weight) for weight in model.parameters()])
    return compute_digest(signs.cpu().numpy().tobytes())[:16]
