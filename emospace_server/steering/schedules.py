"""Temporal blending schedules: the weight of the experts' residual as a function of the noise level σ."""

import math


def get_constant_weight(sigma: float) -> float:
    """Return 1.

    This is the default for text-to-image and for training, because Eq. 14 is 0 on all of klein's steps.
    """
    return 1.0


def compute_generation_weight(sigma: float, start: float = 0.6, end: float = 0.2) -> float:
    """Eq. 14, for text-to-image: a cosine ramp from 0 at σ = `start` to 1 at σ = `end`."""
    progress = min(max((start - sigma) / (start - end), 0), 1)
    return (1 - math.cos(math.pi * progress)) / 2


def compute_conditioned_weight(sigma: float, center: float = 0.5, std: float = 0.35) -> float:
    """Eq. 15, for image-conditioned generation: a Gaussian in 1 − σ with a peak of 1 at `center`."""
    return math.exp(-(((1 - sigma - center) / std) ** 2) / 2)
