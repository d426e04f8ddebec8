"""Tests of Affect-Grounded Modulation (Eqs. 19-23)."""

import math

import pytest
import torch

from emospace_server.steering.targets import get_steering_targets
from emospace_server.steering.trained import TrainedSteering
from tests import tiny
from tests.steering.helpers import (
    SCENE,
    add_lora,
    create_guide,
    create_random_steering,
    predict_latents,
    predict_steered,
    randomize_parameters,
    tensors_differ,
)

pytestmark = pytest.mark.backbones


def test_eqs_19_and_20_scale_all_pathways(backbone, reader, awe):
    steering = create_random_steering(backbone, reader)
    agm, vad, feature = (
        randomize_parameters(steering.agm, 1),
        awe.vad,
        awe.feature * math.sqrt(len(awe.feature)),
    )
    unmodulated, modulated = steering([awe], {"agm"}), steering([awe])
    token_scale, pooled_scale, block_scale = 1 + 0.2 * torch.tanh(
        agm.to_pathways.weight @ vad + agm.to_pathways.bias
    )
    assert torch.allclose(modulated.tokens, token_scale * unmodulated.tokens)
    assert torch.allclose(modulated.pooled, pooled_scale * unmodulated.pooled)
    for block, terms in enumerate(agm.to_terms(feature).reshape(-1, 3)):
        bracket = 1 + sum(
            0.1 * math.tanh(agm.alphas[block, axis]) * vad[axis] * math.tanh(terms[axis]) for axis in range(3)
        )
        assert torch.allclose(
            modulated.routes[0, block], block_scale * bracket * unmodulated.routes[0, block]
        )
    assert tensors_differ(modulated.routes, block_scale * unmodulated.routes)


def test_initial_modulation_is_identity_and_has_gradients(reader, awe):
    backbone = tiny.get_shared_backbone("flux-dev")
    steering = TrainedSteering.create_for_training(reader, backbone.denoiser)
    randomize_parameters(steering.injector, 0.1), randomize_parameters(steering.experts, 0.1)
    assert torch.equal(steering([awe]).routes, steering([awe], {"agm"}).routes)
    with steering.applied(backbone.denoiser, steering([awe])):
        predict_latents(backbone).square().sum().backward()
    assert steering.agm.alphas.grad.all() and steering.agm.to_pathways.weight.grad.all()


@pytest.mark.parametrize("model", ["flux-dev", "klein", "sdxl"])
def test_eqs_21_to_23_compensate_for_two_loras(model, reader):
    backbone = tiny.load_backbone(model)
    steering, denoiser = create_random_steering(backbone, reader), backbone.denoiser
    add_lora(denoiser, "style"), add_lora(denoiser, "panorama")
    denoiser.set_adapters(["style", "panorama"], [0.5, 2.0])
    signals = steering(reader.read_many(["awe", "fear"]))
    _, _, layer = next(get_steering_targets(denoiser).iter_layers())
    inputs = torch.randn(2, 5, layer.in_features)
    emotion_residual = steering.experts[0](inputs, signals.routes[:, 0])
    lora_residual = sum(
        scale * layer.lora_B[adapter](layer.lora_A[adapter](inputs))
        for adapter, scale in [("style", 0.5), ("panorama", 2.0)]
    )
    with steering.applied(denoiser, signals, blend=0.5):
        compensated = layer(inputs)
    with steering.applied(denoiser, signals, blend=0.5, without={"agm"}):
        assert torch.allclose(
            layer(inputs), layer.base_layer(inputs) + lora_residual + 0.5 * emotion_residual, atol=1e-5
        )
    for index in range(2):
        emotion_norm, lora_norm = emotion_residual[index].norm(), lora_residual[index].norm()
        gain = 1 + 0.5 * lora_norm / (emotion_norm + lora_norm + 1e-6)
        assert 1.05 < gain < 1.5
        expected = (
            layer.base_layer(inputs[index]) + lora_residual[index] + 0.5 * gain * emotion_residual[index]
        )
        assert torch.allclose(compensated[index], expected, atol=1e-5)


@pytest.mark.parametrize("model", ["flux-dev", "klein", "sdxl"])
def test_untrained_gain_applies_from_second_step(model, reader, awe):
    backbone = tiny.load_backbone(model)
    guide, guide_without_agm = (
        create_guide(backbone, reader, without=frozenset(ablations)) for ablations in ((), {"agm"})
    )
    context_without_lora = guide.towards(awe, 0.6, SCENE)
    assert torch.equal(
        predict_steered(backbone, context_without_lora), predict_steered(backbone, context_without_lora)
    )

    add_lora(backbone.denoiser, layers=["to_k"])
    ratios = []

    def record_residual_ratio(layer, inputs, output):
        base = layer.base_layer.forward(*inputs)
        ratios.append((output - base).norm() / base.norm())

    lora_layers = [layer for layer in backbone.denoiser.modules() if hasattr(layer, "base_layer")]
    handles = [layer.register_forward_hook(record_residual_ratio) for layer in lora_layers]
    first = predict_steered(backbone, guide_without_agm.towards(awe, 0.6, SCENE))
    for handle in handles:
        handle.remove()
    with (
        guide_without_agm.towards(awe, 0.5, SCENE).at(1) as half,
        guide_without_agm.towards(awe, 1.0, SCENE).at(1) as full,
    ):
        offset = 2 * (full.tokens - half.tokens)
    emotion_norm, lora_norm = offset.norm() / (full.tokens - offset).norm(), sum(ratios) / len(ratios)
    gain = float(1 + 0.5 * lora_norm / (emotion_norm + lora_norm + 1e-6))

    context = guide.towards(awe, 0.6, SCENE)
    assert torch.equal(predict_steered(backbone, context), first)
    second = predict_steered(backbone, context)
    assert tensors_differ(second, first) and not tensors_differ(
        second, predict_steered(backbone, guide_without_agm.towards(awe, 0.6 * gain, SCENE))
    )
    assert torch.equal(predict_steered(backbone, context), second)
