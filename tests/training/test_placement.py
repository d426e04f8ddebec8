"""Tests of 8-bit frozen weights, and of their selection by free memory."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from emospace_server.backbones.memory import DeviceInfo
from emospace_server.bench.random_models import create_flux_pipeline, use_device_and_dtype
from emospace_server.emotion.reader import Reader
from emospace_server.steering.trained import TrainedSteering
from emospace_server.training import placement
from emospace_server.training.encoding import get_text_encoders
from emospace_server.training.quantization import BLOCK_LAYER_PATTERN, Int8Linear, quantize_blocks
from emospace_server.training.steering import compute_denoising_loss
from tests import tiny
from tests.steering.helpers import randomize_parameters
from tests.training.factories import create_steering_options

pytestmark = pytest.mark.backbones
CPU, META = torch.device("cpu"), torch.device("meta")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_int8_weight_error_is_at_most_half_a_level_in_each_row(dtype):
    torch.manual_seed(0)
    layer = nn.Linear(64, 4, dtype=dtype).requires_grad_(False)
    layer.weight *= torch.tensor([[0], [1e-4], [1], [1e3]])
    quantized = Int8Linear(layer, CPU)
    error = (quantized.weight * quantized.scale.double() - layer.weight).abs().amax(1)
    assert quantized.weight.dtype == torch.int8 and not quantized.weight[0].any()
    assert (error <= 1.01 * layer.weight.abs().amax(1).double() / 254).all()


@pytest.mark.parametrize("model", ["flux-dev", "klein", "sdxl"])
def test_int8_gradients_match_full_precision(model):
    backbone, reader = tiny.load_backbone(model), Reader.load()
    backbone.denoiser.enable_gradient_checkpointing()
    torch.manual_seed(0)
    clean, prompt = backbone.encode_images(torch.rand(1, 3, 128, 128)), backbone.encode_prompts(["a lake"])
    steering = randomize_parameters(TrainedSteering.create_for_training(reader, backbone.denoiser), 0.1)
    steering.requires_grad_(True)
    noise, gradients = torch.randn_like(clean), []
    for is_quantized in (False, True):
        if is_quantized:
            quantize_blocks(backbone.denoiser, CPU)
        with steering.applied(backbone.denoiser, steering([reader.read("awe")])):
            loss = compute_denoising_loss(backbone, clean, noise, torch.tensor([0.6]), prompt)
            gradient = torch.autograd.grad(loss, list(steering.parameters()))
        gradients.append(nn.utils.parameters_to_vector(map(torch.flatten, gradient)))
    assert 0 < (gradients[1] - gradients[0]).norm() / gradients[0].norm() < 0.05


@pytest.fixture(scope="module")
def full_size_components():
    with use_device_and_dtype("meta", torch.bfloat16):
        return create_flux_pipeline().components


@pytest.mark.parametrize("name", ["transformer", "text_encoder_2"])
def test_quantized_layers_hold_nearly_all_weights(name, full_size_components):
    counts = {path: weight.numel() for path, weight in full_size_components[name].named_parameters()}
    matched_count = sum(count for path, count in counts.items() if BLOCK_LAYER_PATTERN.search(path))
    assert matched_count > 0.99 * sum(counts.values())


@pytest.mark.parametrize(
    ("free_gb", "changes", "expected_names"),
    [
        (24, {}, {"transformer"}),
        (24, {"use_cache": False}, {"transformer", "text_encoder", "text_encoder_2"}),
        (24, {"use_int8": False}, set()),
        (48, {}, set()),
        (48, {"use_cache": False}, set()),
        (48, {"batch_size": 16}, {"transformer"}),
    ],
)
def test_flux_precision_follows_free_memory(
    free_gb, changes, expected_names, full_size_components, monkeypatch
):
    def remove_encoders(*_):
        for name in get_text_encoders(backbone):
            del components[name]

    components, quantized = dict(full_size_components), []
    backbone = SimpleNamespace(
        denoiser=components["transformer"], pipe=SimpleNamespace(components=components, vae=components["vae"])
    )
    monkeypatch.setattr(DeviceInfo, "detect", lambda: DeviceInfo("cuda", free_gb, 64))
    monkeypatch.setattr(placement, "CachedBatchEncoder", remove_encoders)
    monkeypatch.setattr(placement, "quantize_blocks", lambda model, _: quantized.append(model))
    placement.prepare_backbone(backbone, META, [], create_steering_options(**changes))
    assert {name for name, model in components.items() if model in quantized} == expected_names
