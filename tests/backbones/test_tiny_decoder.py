"""Loading taef2, whose file has no diffusers configuration."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file

from emospace_server.backbones import tiny_decoder

pytestmark = pytest.mark.backbones


@torch.no_grad()
def test_taef2_loads_from_its_published_layout(tmp_path, monkeypatch):
    autoencoder, path = tiny_decoder.create_taef2(), tmp_path / tiny_decoder.TAEF2_FILE
    weights = autoencoder.state_dict()
    decoder_keys = [key for key in weights if key.startswith("decoder.layers.")]
    assert len(decoder_keys) == 79 and weights["decoder.layers.4.pool.3.weight"].shape == (64, 256, 1, 1)
    save_file(weights, path)
    monkeypatch.setattr(tiny_decoder, "try_to_load_from_cache", lambda _, name: str(tmp_path / name))
    backbone = SimpleNamespace(
        family="klein",
        patch_size=2,
        device=torch.device("cpu"),
        dtype=torch.float32,
        pipe=SimpleNamespace(vae_scale_factor=8),
    )
    latents = torch.randn(1, 128, 1, 2)
    expected = autoencoder.decoder(torch.pixel_shuffle(latents, 2))
    assert torch.allclose(tiny_decoder.load_tiny_decoder(backbone)(latents), expected, atol=1e-5)
    backbone.pipe.vae_scale_factor = 32
    assert tiny_decoder.load_tiny_decoder(backbone) is None
