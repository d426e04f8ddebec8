"""Tests of each private API wrapper against the installed torch and diffusers."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import diffusers
import pytest
import torch
from torch import nn

from emospace_server.utils import torch_compat

pytestmark = pytest.mark.backbones
CHANNELS, WIDTH = 4, 8


@pytest.fixture
def pipe():
    """A minimal FLUX.1 pipeline with a transformer and a VAE."""
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=CHANNELS,
        num_layers=2,
        num_single_layers=1,
        attention_head_dim=WIDTH,
        num_attention_heads=1,
        joint_attention_dim=WIDTH,
        pooled_projection_dim=WIDTH,
        axes_dims_rope=(2, 2, 4),
    )
    vae = diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=1)
    return diffusers.FluxPipeline(None, vae, None, None, None, None, transformer)


def create_input_lora(in_features):
    return {
        "transformer.x_embedder.lora_A.weight": torch.ones(2, in_features),
        "transformer.x_embedder.lora_B.weight": torch.ones(WIDTH, 2),
    }


def test_has_avx512_bf16_matches_cpu_flags():
    supported = torch_compat.has_avx512_bf16()
    assert isinstance(supported, bool)
    if (cpu_info := Path("/proc/cpuinfo")).exists():
        assert supported == ("avx512_bf16" in cpu_info.read_text(encoding="utf-8").split())


def test_unwrap_compiled_returns_original_module():
    module = nn.Linear(2, 2)
    compiled = torch.compile(module, backend="eager")
    assert compiled is not module
    assert torch_compat.unwrap_compiled(compiled) is module
    assert torch_compat.unwrap_compiled(module) is module


def test_hook_guards_apply_late_hooks_in_other_threads():
    torch_compat.enable_compile_hook_guards()
    model = nn.Sequential(nn.Linear(2, 2)).requires_grad_(False)
    compiled = torch.compile(lambda inputs: model(inputs), backend="eager", fullgraph=True)
    inputs = torch.ones(2)
    with ThreadPoolExecutor(1) as executor:
        unhooked = executor.submit(compiled, inputs).result()
        with model[0].register_forward_hook(lambda _module, _inputs, output: output + 1):
            hooked = executor.submit(compiled, inputs).result()
    assert torch.equal(hooked, unhooked + 1)


@pytest.mark.parametrize(("excluded", "is_offloaded"), [([], True), (["vae"], False)])
def test_excluded_component_gets_no_offload_hook(pipe, excluded, is_offloaded):
    pipe.model_cpu_offload_seq = "transformer"
    torch_compat.exclude_from_cpu_offload(pipe, excluded)
    pipe.enable_model_cpu_offload(device="cpu")
    assert torch_compat.has_offload_hook(pipe.transformer)
    assert hasattr(pipe.vae, "_hf_hook") == is_offloaded


@torch.no_grad()
def test_reset_step_cache_forces_recomputation(pipe):
    denoiser, calls = pipe.transformer, []
    denoiser.enable_cache(diffusers.FirstBlockCacheConfig(threshold=1e9))  # every later call is a cache hit
    denoiser.transformer_blocks[1].attn.register_forward_hook(lambda *_: calls.append(1))

    def run_step():
        with denoiser.cache_context("cond"):
            denoiser(
                hidden_states=torch.ones(1, 2, CHANNELS),
                encoder_hidden_states=torch.ones(1, 2, WIDTH),
                pooled_projections=torch.ones(1, WIDTH),
                timestep=torch.ones(1),
                img_ids=torch.zeros(2, 3),
                txt_ids=torch.zeros(2, 3),
            )

    run_step()
    run_step()
    assert len(calls) == 1
    torch_compat.reset_step_cache(denoiser)
    run_step()
    assert len(calls) == 2


def test_unload_lora_weights_restores_input_layer(pipe):
    denoiser = pipe.transformer
    original_weight = denoiser.x_embedder.weight.detach().clone()
    for in_features in (2 * CHANNELS, CHANNELS):  # a control LoRA, then an ordinary LoRA
        pipe.load_lora_weights(create_input_lora(in_features))
        assert denoiser.config.in_channels == in_features
        torch_compat.unload_lora_weights(pipe, denoiser)
        assert denoiser.config.in_channels == CHANNELS
        assert type(denoiser.x_embedder) is nn.Linear
        assert torch.equal(denoiser.x_embedder.weight, original_weight)
