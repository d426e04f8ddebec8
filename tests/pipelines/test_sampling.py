import math

import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from hypothesis import given
from hypothesis import strategies as st

from emospace_server.pipelines.sampling import (
    sample_euler,
    sample_extrapolated,
    select_computed_steps,
    truncate_schedule,
)


def test_euler_sampler_matches_diffusers():
    def compute_velocity(latent, sigma):
        return torch.sin(3 * latent) + sigma

    scheduler = FlowMatchEulerDiscreteScheduler()
    scheduler.set_timesteps(sigmas=[1, 0.9, 0.6, 0.2])
    reference = noise = torch.linspace(-2, 2, 9)
    for timestep, sigma in zip(scheduler.timesteps, scheduler.sigmas, strict=False):
        reference = scheduler.step(compute_velocity(reference, sigma), timestep, reference).prev_sample
    *_, actual = sample_euler(
        lambda x, sigma: x - sigma * compute_velocity(x, sigma), noise, scheduler.sigmas.tolist()
    )
    assert torch.allclose(actual, reference, atol=1e-5)


SIGMAS = [1 / (1 + (28 / remaining - 1) / math.exp(1.15)) for remaining in range(28, 0, -1)] + [
    0.0
]  # FLUX.1-dev's


def test_new_scene_computes_12_steps_and_edit_7():
    assert [
        len(select_computed_steps(truncate_schedule(SIGMAS, strength))) for strength in (1, 0.475, 0.25)
    ] == [12, 7, 5]


@given(st.floats(0.01, 1))
def test_extrapolation_is_exact_for_velocity_linear_in_sigma(strength):
    sigmas, noise, called_sigmas = truncate_schedule(SIGMAS, strength), torch.linspace(-2, 2, 9), []

    def predict_clean(latent, sigma):
        called_sigmas.append(sigma)
        return latent - sigma * (noise + sigma * noise.cos())

    *previews, actual = sample_extrapolated(predict_clean, noise, sigmas)
    assert (
        called_sigmas == [sigmas[step] for step in select_computed_steps(sigmas)]
        and len(previews) == len(called_sigmas) - 1
    )
    assert called_sigmas[-2:] == sigmas[-3:-1], (
        "the last two steps are computed, so the result needs no correction"
    )
    assert torch.allclose(actual, [*sample_euler(predict_clean, noise, sigmas)][-1], atol=1e-5)


@pytest.mark.parametrize("strength", [1, 0.475])
def test_extrapolation_beats_euler_with_equal_step_count(strength):
    """Uses the ideal denoiser for photo-like coefficients: heavy-tailed, and decaying with frequency."""
    frequency = torch.cartesian_prod(torch.arange(48.0), torch.arange(48.0)).norm(dim=1) + 1
    variance = (10 * torch.tensor([0.2, 0.7, 2.2]) / frequency[:, None]) ** 2
    mixture_weights = torch.tensor([0.5, 0.35, 0.15])

    def predict_clean(latent, sigma):
        total = (1 - sigma) ** 2 * variance + sigma**2
        posterior = torch.softmax(
            mixture_weights.log() - total.log() / 2 - latent[:, None] ** 2 / total / 2, dim=1
        )
        return (posterior * (1 - sigma) * variance / total).sum(1) * latent

    sigmas = truncate_schedule(SIGMAS, strength)
    noise = sigmas[0] * torch.randn(len(frequency), generator=torch.Generator().manual_seed(0))
    coarse_sigmas = [*(sigmas[step] for step in select_computed_steps(sigmas)), 0]
    reference, actual, coarse = (
        [*sampler(predict_clean, noise, schedule)][-1]
        for sampler, schedule in (
            (sample_euler, sigmas),
            (sample_extrapolated, sigmas),
            (sample_euler, coarse_sigmas),
        )
    )
    assert actual.dist(reference) < coarse.dist(reference) / 10
