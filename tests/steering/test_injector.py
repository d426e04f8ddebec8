"""Tests of the signal injector, experts and schedules against the paper's equations."""

import pytest
import torch

from emospace_server.steering.experts import RoutedExperts
from emospace_server.steering.injector import SignalInjector, apply_perturbation
from emospace_server.steering.schedules import compute_conditioned_weight, compute_generation_weight
from tests.steering.helpers import randomize_parameters

pytestmark = pytest.mark.backbones

FEATURE_DIM, PROTOTYPE_COUNT, WIDTH, POOLED_WIDTH, BLOCK_COUNT = 16, 5, 8, 6, 3


def compute_rms(values):
    return values.square().mean().sqrt()


@pytest.fixture
def injector():
    return randomize_parameters(
        SignalInjector(FEATURE_DIM, PROTOTYPE_COUNT, WIDTH, POOLED_WIDTH, BLOCK_COUNT, WIDTH)
    )


@pytest.fixture
def emotion():
    torch.manual_seed(1)
    return torch.randn(1, FEATURE_DIM), torch.randn(1, PROTOTYPE_COUNT).softmax(-1), torch.tensor([0.6])


def test_initial_injector_outputs_zeros_and_routes_by_valence(emotion):
    signals = SignalInjector(FEATURE_DIM, PROTOTYPE_COUNT, WIDTH, POOLED_WIDTH, BLOCK_COUNT, WIDTH)(*emotion)
    assert not signals.tokens.any() and not signals.pooled.any() and not signals.perturbation.any()
    assert torch.allclose(signals.routes, torch.tensor([0.6, -0.6]).softmax(0).expand(1, BLOCK_COUNT, 2))


def test_eqs_9_and_17_gate_perturb_and_clamp_tokens(injector, emotion):
    feature, weights = emotion[0][0], emotion[1][0]
    gated = (torch.sigmoid(injector.token_gate(feature)) * injector.to_tokens(feature)).reshape(4, WIDTH)
    delta = 3.0 * sum(
        weight * perturbation
        for weight, perturbation in zip(weights, injector.token_perturbations, strict=True)
    )
    expected = gated + delta * min(1, 0.2 * compute_rms(gated) / compute_rms(delta))
    assert expected.abs().max() > 1.5
    assert torch.allclose(injector(*emotion).tokens[0], expected.clamp(-1.5, 1.5), atol=1e-5)


def test_eq_10_scales_pooled_offset(injector, emotion):
    first, _, second = injector.to_pooled
    assert torch.allclose(injector(*emotion).pooled, 0.5 * second(torch.nn.SiLU()(first(emotion[0]))))


def test_eqs_11_and_12_compute_routes(injector, emotion):
    heads = injector.to_routes(emotion[0][0]).reshape(BLOCK_COUNT, 5)
    for routes, head in zip(injector(*emotion).routes[0], heads, strict=True):
        weight = torch.softmax(head[:2] + torch.tensor([0.6, -0.6]), 0)
        effective = torch.softmax(torch.log(weight + 1e-9) + 0.1 * torch.tanh(head[2:4]), 0)
        assert torch.allclose(routes, (1 + 0.1 * torch.tanh(head[4])) * effective, atol=1e-6)


def test_eq_13_single_pass_equals_two_experts():
    experts, states, routes = (
        randomize_parameters(RoutedExperts(6, 7)),
        torch.randn(2, 3, 6),
        torch.rand(2, 2),
    )
    pairs = zip(experts.down.weight.chunk(2), experts.up.weight.chunk(2, dim=1), strict=True)
    expert_outputs = [8 / 32 * states @ down.T @ up.T for down, up in pairs]
    expected = sum(routes[:, index, None, None] * expert_outputs[index] for index in range(2))
    assert torch.allclose(experts(states, routes), expected, atol=1e-6)


@pytest.mark.parametrize(("magnitude", "expected_magnitude"), [(0.05, 0.05), (0.2, 0.2), (9.0, 0.2)])
def test_eq_17_caps_perturbation_at_20_percent(magnitude, expected_magnitude):
    signal = torch.ones(1, 4, 8)
    assert torch.allclose(apply_perturbation(signal, magnitude * signal), (1 + expected_magnitude) * signal)


def test_eq_14_matches_reference_values():
    weights = [compute_generation_weight(sigma) for sigma in (1, 0.6, 0.5, 0.4, 0.2, 0)]
    assert weights == pytest.approx([0, 0, 0.146447, 0.5, 1, 1], abs=1e-6)


def test_eq_15_matches_reference_values():
    weights = [compute_conditioned_weight(sigma) for sigma in (0.5, 0.85, 0.15, 1)]
    assert weights == pytest.approx([1, 0.606531, 0.606531, 0.360448], abs=1e-6)
