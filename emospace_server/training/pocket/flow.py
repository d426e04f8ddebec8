"""Pocket's flow-matching loss, optimizers and learning rate schedule."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from emospace_server.backbones.memory import has_bfloat16
from emospace_server.training.loop import create_cpu_autocast


def compute_flow_loss(predict: Callable[[Tensor, Tensor], Tensor], clean: Tensor) -> Tensor:
    """Return the error of the predicted clean latent, mostly at high noise, where lighting is determined.

    Args:
        predict: Maps noisy latents [n, 3, h, w] and σ [n] to predicted clean latents.
        clean: Target latents [n, 3, h, w].
    """
    sigma = (1.35 * torch.rand(len(clean)) ** 0.4).clamp(max=1)  # about half of the samples are pure noise
    noisy = clean.lerp(torch.randn_like(clean), sigma.view(-1, 1, 1, 1))
    # The math kernel has the fastest backward pass on CPU.
    with create_cpu_autocast(), sdpa_kernel(SDPBackend.MATH):
        predicted = predict(noisy, sigma)
    # Huber loss, so that the few photos with inaccurate captions do not dominate.
    return F.smooth_l1_loss(predicted.float(), clean, beta=0.15)


class _Float32Mode(TorchFunctionMode):
    """Makes `Tensor.bfloat16` return a float32 copy."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.bfloat16:
            return args[0].to(torch.float32, copy=True)
        return function(*args, **kwargs or {})


class Float32Muon(torch.optim.Muon):
    """Muon for a CPU without native bfloat16, in which torch's own always orthogonalizes its updates."""

    def step(self, closure: Any = None) -> Any:
        with _Float32Mode():
            return super().step(closure)  # type: ignore[no-untyped-call]


def create_optimizers(model: nn.Module, matrices: Sequence[Tensor]) -> list[torch.optim.Optimizer]:
    """Return Muon for `matrices` and AdamW for the other parameters of `model`."""
    other_parameters = [
        parameter for parameter in model.parameters() if not any(parameter is matrix for matrix in matrices)
    ]
    muon_class = torch.optim.Muon if has_bfloat16() else Float32Muon
    return [
        muon_class(matrices, lr=2e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(other_parameters, lr=1e-3, betas=(0.9, 0.98), weight_decay=0.02, fused=True),
    ]


def compute_trapezoid_lr_factor(step: int, steps: int) -> float:
    """Return the learning rate multiplier: warmup for 2% of `steps`, constant, decay for the last 60%."""
    return min((step + 1) / (0.02 * steps), 1, (steps - step) / (0.6 * steps))
