"""Flow-matching samplers. Each is a generator of steps, so previews and cancellation need no callbacks."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

PredictFunction = Callable[[Tensor, float], Tensor]  # (noisy latent, σ) -> clean latent
SampleFunction = Callable[[PredictFunction, Tensor, Sequence[float]], Iterator[Tensor]]

# The steps that `sample_extrapolated` computes out of 28, as offsets from the last step. They are dense at
# the start, which decides the layout, and at the end, where σ falls fastest.
COMPUTED_STEP_OFFSETS = (27, 26, 25, 23, 19, 15, 11, 8, 5, 3, 1, 0)


def sample_euler(predict: PredictFunction, latent: Tensor, sigmas: Sequence[float]) -> Iterator[Tensor]:
    """Yield the predicted clean latent at each Euler step. The last prediction is the result.

    Args:
        predict: The denoiser.
        latent: The noisy latent at `sigmas[0]`, of any shape.
        sigmas: Decreasing noise levels that end with 0.
    """
    for sigma, next_sigma in pairwise(sigmas):
        clean = predict(latent, sigma)
        yield clean
        latent = clean.lerp(latent, next_sigma / sigma)


def sample_extrapolated(
    predict: PredictFunction, latent: Tensor, sigmas: Sequence[float]
) -> Iterator[Tensor]:
    """Approximate `sample_euler`, calling `predict` only at `select_computed_steps(sigmas)`.

    Velocity is modelled as linear in σ between computed steps. Skipped steps are extrapolated, as in
    TaylorSeer, and corrected once the next computed step gives the actual slope.
    """
    slope, slope_weight, previous = torch.zeros_like(latent), 0.0, None
    for start, end in pairwise([*select_computed_steps(sigmas), len(sigmas) - 1]):
        sigma = sigmas[start]
        velocity = (latent - predict(latent, sigma)) / sigma
        if previous:
            previous_velocity, previous_sigma = previous
            assumed_slope, slope = slope, (velocity - previous_velocity) / (sigma - previous_sigma)
            latent = latent + slope_weight * (slope - assumed_slope)
        yield latent - sigma * velocity
        # The difference between the Euler steps from `start` to `end` and one long step, per unit of slope.
        slope_weight = sum((low - high) * (high - sigma) for high, low in pairwise(sigmas[start : end + 1]))
        latent = latent + (sigmas[end] - sigma) * velocity + slope_weight * slope
        previous = velocity, sigma


def select_computed_steps(sigmas: Sequence[float]) -> list[int]:
    """Return the step indices that `sample_extrapolated` computes: 0, and the offsets that follow it."""
    last_index = len(sigmas) - 2
    return [0, *(last_index - offset for offset in COMPUTED_STEP_OFFSETS if offset < last_index)]


def truncate_schedule(sigmas: Sequence[float], strength: float) -> list[float]:
    """Return the last `strength` (0 to 1) of a noise schedule.

    The first σ is interpolated between steps, so `strength` is continuous even on a four-step model.
    """
    start_index = round((len(sigmas) - 1) * (1 - strength), 6)
    start_sigma = float(np.interp(start_index, range(len(sigmas)), sigmas))
    return [start_sigma, *sigmas[int(start_index) + 1 :]]
