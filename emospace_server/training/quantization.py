"""Weight-only 8-bit quantization of frozen models. Gradients pass through, and forward hooks still apply."""

import re

import torch
from torch import Tensor, nn

from emospace_server.backbones.quantized_layers import QuantizedLinear

INT8_LIMIT = 127
BLOCK_LAYER_PATTERN = re.compile(r"(block|blocks|layers)\.\d+\.")  # not the embedders or the output layer


class Int8Linear(QuantizedLinear):
    """Its weight has one scale per output channel. It saves memory, but not time.

    Autograd keeps each dequantized weight until the backward pass, so train with gradient checkpointing.
    """

    scale: Tensor

    def __init__(self, layer: nn.Linear, device: torch.device) -> None:
        """Quantize the weight of `layer` on `device`, which holds the result. The bias does not move."""
        weight = layer.weight.detach().to(device)
        scale = (weight.abs().amax(1, keepdim=True) / INT8_LIMIT).clamp(min=torch.finfo(weight.dtype).tiny)
        levels = (weight / scale.float()).round_().clamp_(-INT8_LIMIT, INT8_LIMIT)
        super().__init__(layer, nn.Parameter(levels.to(torch.int8), requires_grad=False), weight.dtype)
        self.bias = layer.bias
        self.register_buffer("scale", scale)

    def dequantize(self, rows: Tensor) -> Tensor:
        return rows * self.scale[: len(rows)]


def quantize_blocks(model: nn.Module, device: torch.device) -> None:
    """Replace each linear layer in the blocks of `model` with an `Int8Linear`, quantized on `device`.

    Layers move one at a time, so `device` never holds the unquantized model.
    """
    linear_names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    for name in filter(BLOCK_LAYER_PATTERN.search, linear_names):
        layer = model.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        model.set_submodule(name, Int8Linear(layer, device))
