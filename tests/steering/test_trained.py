"""Tests of trained steering and its checkpoints on each tiny backbone."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from emospace_server.errors import ModelError
from emospace_server.steering import checkpoint
from emospace_server.steering.targets import get_steering_targets
from emospace_server.steering.trained import TrainedSteering
from tests import tiny
from tests.steering.helpers import SCENE, add_lora, create_random_steering, predict_latents, tensors_differ

pytestmark = pytest.mark.backbones


@pytest.fixture
def steering(backbone, reader):
    return create_random_steering(backbone, reader)


def predict_with_signals(backbone, steering, signals, **options):
    with steering.applied(backbone.denoiser, signals, **options):
        return predict_latents(backbone)


def capture_forward_call(module, run):
    """Return (args, kwargs, output) of the first call of `module` during `run`, after all other hooks."""
    calls = []
    with module.register_forward_hook(lambda _, *call: calls.append(call), with_kwargs=True):
        run()
    return calls[0]


def test_denoiser_is_unmodified_at_zero_intensity_and_after_error(backbone, steering, awe):
    unsteered, signals = predict_latents(backbone), steering([awe])
    assert torch.equal(predict_with_signals(backbone, steering, signals, intensity=0), unsteered)
    with pytest.raises(KeyboardInterrupt), steering.applied(backbone.denoiser, signals):
        assert tensors_differ(predict_latents(backbone), unsteered)
        raise KeyboardInterrupt
    assert torch.equal(predict_latents(backbone), unsteered)


def test_each_signal_changes_output(backbone, steering, awe):
    signals = steering([awe])
    full_output = predict_with_signals(backbone, steering, signals)
    for name, signal in vars(signals).items():
        assert tensors_differ(
            predict_with_signals(backbone, steering, replace(signals, **{name: 0 * signal})), full_output
        ), name


def test_eq_9_prepends_tokens_to_text(backbone, steering, awe):
    signals, targets = steering([awe]), get_steering_targets(backbone.denoiser)
    _, kwargs, _ = capture_forward_call(
        targets.blocks[0], lambda: predict_with_signals(backbone, steering, signals, intensity=0.5)
    )
    pad, text = (targets.project_text(backbone.encode_prompts([prompt]).tokens) for prompt in ("", SCENE))
    expected = torch.cat([pad[:, -1:] + 0.5 * signals.tokens, text], dim=1)
    assert torch.allclose(kwargs["encoder_hidden_states"], expected, atol=1e-6)


@pytest.mark.parametrize("backbone", ["flux-dev", "sdxl"], indirect=True)
def test_eq_10_adds_offset_to_pooled_text(backbone, steering, awe):
    signals, text = steering([awe]), backbone.encode_prompts([SCENE])
    expected = predict_latents(backbone, text._replace(pooled=text.pooled + signals.pooled))
    assert torch.equal(
        predict_with_signals(backbone, steering, signals, without={"tokens", "experts"}), expected
    )


@pytest.mark.parametrize("backbone", ["klein"], indirect=True)
def test_eq_10_adds_offset_to_klein_time_embedding(backbone, steering, awe):
    signals, modulation = steering([awe]), backbone.denoiser.single_stream_modulation
    (unsteered,), *_ = capture_forward_call(modulation, lambda: predict_latents(backbone))
    (offset,), *_ = capture_forward_call(
        modulation, lambda: predict_with_signals(backbone, steering, signals)
    )
    assert torch.equal(offset, unsteered + signals.pooled)


def test_eqs_13_16_and_17_match_layer_output(backbone, steering, awe):
    signals = steering([awe])
    *_, (block, _, layer) = get_steering_targets(backbone.denoiser).iter_layers()
    inputs, experts = torch.randn(1, 5, layer.in_features), steering.experts[-1]
    pairs = zip(experts.down.weight.chunk(2), experts.up.weight.chunk(2, dim=1), strict=True)
    routed = sum(
        weight * inputs @ down.T @ up.T / 4
        for weight, (down, up) in zip(signals.routes[0, block], pairs, strict=True)
    )
    delta = (0.5 * awe.weights @ steering.injector.residual_perturbations[:, block]).expand_as(routed)
    base = layer(inputs)
    conditioned = base + routed + delta * min(1, 0.2 * routed.norm() / delta.norm())
    with steering.applied(backbone.denoiser, signals, blend=0.3):
        assert torch.allclose(layer(inputs), 0.7 * base + 0.3 * conditioned, atol=1e-5)


def test_output_distance_is_monotonic_in_intensity(backbone, steering, awe):
    outputs = [
        predict_with_signals(backbone, steering, steering([awe]), intensity=step / 4) for step in range(1, 7)
    ]
    distances = [(output - outputs[0]).norm() for output in outputs]
    assert distances == sorted(set(distances))


def test_batch_uses_per_sample_mood_and_intensity(backbone, steering, reader):
    emotions, intensities = reader.read_many(["awe", "fear"]), [1.0, 0.5]
    with steering.applied(backbone.denoiser, steering(emotions), torch.tensor(intensities)):
        batch_output = predict_latents(backbone, batch_size=2)
    for row, emotion, intensity in zip(batch_output, emotions, intensities, strict=True):
        assert not tensors_differ(
            row, predict_with_signals(backbone, steering, steering([emotion]), intensity=intensity)
        )


def test_steering_survives_lora_load_and_unload(reader, awe):
    backbone = tiny.load_backbone("flux-dev")
    steering = create_random_steering(backbone, reader)
    before = predict_with_signals(backbone, steering, steering([awe]))
    add_lora(backbone.denoiser)
    assert tensors_differ(predict_with_signals(backbone, steering, steering([awe])), before)
    backbone.denoiser.unload_lora()
    assert torch.equal(predict_with_signals(backbone, steering, steering([awe])), before)


@pytest.mark.parametrize("model", ["flux-dev", "klein", "sdxl"])
def test_fused_projections_are_rejected(model, reader, awe):
    backbone = tiny.load_backbone(model)
    steering = create_random_steering(backbone, reader)
    backbone.denoiser.fuse_qkv_projections()
    with pytest.raises(ModelError, match="fused"):
        predict_with_signals(backbone, steering, steering([awe]))


@pytest.mark.parametrize("model", ["flux-dev", "klein", "sdxl"])
def test_gradient_checkpointing_matches_or_raises_outside_context(model, reader, awe):
    backbone = tiny.load_backbone(model)
    steering = create_random_steering(backbone, reader).requires_grad_()

    def compute_gradients():
        with steering.applied(backbone.denoiser, steering([awe])):
            return torch.autograd.grad(predict_latents(backbone).square().sum(), list(steering.parameters()))

    reference = compute_gradients()
    backbone.denoiser.enable_gradient_checkpointing()
    assert all(
        expected.any() and torch.allclose(expected, actual, atol=1e-6)
        for expected, actual in zip(reference, compute_gradients(), strict=True)
    )
    deferred_loss = predict_with_signals(backbone, steering, steering([awe])).sum()
    with pytest.raises(ModelError, match="backward inside"):
        deferred_loss.backward()


def test_checkpoint_requires_matching_backbone_and_space(backbone, steering, reader, awe, tmp_path):
    path, empty_steering = (
        tmp_path / "steering.safetensors",
        TrainedSteering.create_empty(reader, backbone.denoiser),
    )
    checkpoint.save_steering(steering, path, backbone="one", space="ours")
    loaded = checkpoint.load_steering(empty_steering, path, backbone="one", space="ours")
    outputs = [predict_with_signals(backbone, module, module([awe])) for module in (loaded, steering)]
    assert torch.allclose(*outputs, atol=5e-3)
    with pytest.raises(ModelError, match="backbone one, not another"):
        checkpoint.load_steering(empty_steering, path, backbone="another", space="ours")
    with pytest.raises(ModelError, match="space ours, not theirs"):
        checkpoint.load_steering(empty_steering, path, backbone="one", space="theirs")
    with pytest.raises(ModelError, match="does not fit"):
        checkpoint.load_steering(TrainedSteering(backbone.denoiser, 8, 8), path, backbone="one", space="ours")
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(ModelError, match="cannot read"):
        checkpoint.load_steering(empty_steering, path, backbone="one", space="ours")


@pytest.mark.parametrize("backbone", ["flux-dev"], indirect=True)
def test_checkpoint_without_agm_loads_unmodulated(steering, awe, tmp_path):
    path, metadata = tmp_path / "steering.safetensors", {"backbone": "one", "space": "ours"}
    checkpoint.save_steering(steering, path, **metadata)
    legacy_tensors = {name: tensor for name, tensor in load_file(path).items() if not name.startswith("agm.")}
    save_file(legacy_tensors, tmp_path / "old.safetensors", metadata | {"format": "emospace-steering-1"})
    checkpoint.load_steering(steering, tmp_path / "old.safetensors", **metadata)
    modulated, unmodulated = (vars(steering([awe], without)).values() for without in ((), {"agm"}))
    assert all(map(torch.equal, modulated, unmodulated))
