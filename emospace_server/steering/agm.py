"""Affect-Grounded Modulation (AGM, Eqs. 19-23). The paper's z is `vad`: valence, arousal and dominance."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm

from emospace_server.steering.targets import HookHandles, register_output_hook

RHO, ALPHA_LIMIT, BETA = 0.2, 0.1, 0.5
EPSILON = 1e-6


class AffectModulation(nn.Module):
    """Learned scales for the pathways and blocks.

    All scales are initially 1, as they are for a checkpoint that has no AGM weights.
    """

    def __init__(self, feature_dim: int, block_count: int) -> None:
        super().__init__()
        self.to_pathways = nn.Linear(3, 3)
        nn.init.zeros_(self.to_pathways.weight)
        nn.init.zeros_(self.to_pathways.bias)
        self.to_terms = nn.Linear(feature_dim, block_count * 3)
        self.alphas = nn.Parameter(torch.zeros(block_count, 3))

    def compute_pathway_scales(self, vad: Tensor) -> Tensor:
        """Eq. 19: map `vad` [n, 3] to the scales γ [n, 3] of the tokens, the pooled offset and the blocks."""
        return 1 + RHO * torch.tanh(self.to_pathways(vad))

    def compute_block_scales(self, feature: Tensor, vad: Tensor) -> Tensor:
        """Return the bracketed factor of Eq. 20, [n, blocks], for `feature` [n, d] and `vad` [n, 3]."""
        terms = torch.tanh(self.to_terms(feature)).unflatten(1, (-1, 3))
        return 1 + torch.sum(ALPHA_LIMIT * self.alphas.tanh() * vad[:, None] * terms, dim=-1)


def compute_sample_norms(values: Tensor) -> Tensor:
    """Eq. 21: return the L2 norm [n, 1, 1] of each sample in `values` [n, ...]."""
    norms: Tensor = vector_norm(values.flatten(1), dim=1, dtype=torch.float32)
    return norms[:, None, None]


def compute_gain(emotion_norm: Tensor, lora_norm: Tensor) -> Tensor:
    """Eq. 22: return the gain for the norms of the emotion residual and the user LoRAs' residual."""
    return 1 + BETA * lora_norm / (emotion_norm + lora_norm + EPSILON)


def register_base_output_hook(layer: Any, captured: dict[str, Tensor]) -> HookHandles:
    """If `layer` is a peft layer, register a hook that stores its base layer's output in `captured["base"]`.

    The layer's output minus that value is the sum of its LoRA residuals.
    """
    if hasattr(layer, "base_layer"):
        yield register_output_hook(layer.base_layer, partial(_store_base_output, captured))


def _store_base_output(captured: dict[str, Tensor], output: Tensor) -> None:
    captured["base"] = output


class LoraInterferenceMeter:
    """Measures Eq. 21's e for untrained steering, which has no per-layer residual to compare with.

    For each peft layer, e is the norm of the LoRA residual divided by the norm of the base output.
    """

    def __init__(self, denoiser: nn.Module) -> None:
        self.layers: list[tuple[nn.Module, dict[str, Tensor]]] = [
            (layer, {}) for layer in denoiser.modules() if hasattr(layer, "base_layer")
        ]

    def register_hooks(self) -> HookHandles:
        """Register the measuring hooks and yield their handles."""
        for layer, captured in self.layers:
            yield from register_base_output_hook(layer, captured)
            yield register_output_hook(layer, partial(_store_residual_ratio, captured))

    def get_residual_ratios(self) -> Iterator[Tensor]:
        """Yield the scalar ratio of each peft layer that has run."""
        return (captured["ratio"] for _, captured in self.layers if "ratio" in captured)


def _store_residual_ratio(captured: dict[str, Tensor], output: Tensor) -> None:
    base_output = captured.pop("base")
    captured["ratio"] = (
        compute_sample_norms(output - base_output) / (compute_sample_norms(base_output) + EPSILON)
    ).mean()
