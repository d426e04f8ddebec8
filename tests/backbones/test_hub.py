"""Tests of model download with the real Hub client and an in-process mock transport."""

import json
import shutil

import diffusers
import huggingface_hub
import pytest
import torch

from emospace_server.backbones import hub, loading, previews
from emospace_server.backbones.memory import DeviceInfo
from emospace_server.backbones.registry import PRETRAINED_MODELS, TINY_DECODERS
from emospace_server.backbones.tiny_decoder import TinyDecoder
from emospace_server.cli import doctor, options
from emospace_server.core.config import RenderConfig
from emospace_server.engine import selection
from emospace_server.errors import ModelError
from emospace_server.pipelines.diffusion.loading import load_diffusion_pipeline
from tests import tiny

pytestmark = pytest.mark.backbones

CPU, GPU = torch.device("cpu"), DeviceInfo("cuda", 23, 30)
GPU_8_GB, MAC_16_GB = DeviceInfo("cuda", 7.5, 12), DeviceInfo("mps", 11.4, 9)
KLEIN = PRETRAINED_MODELS["klein"].repo


def test_downloads_only_required_files_then_loads_offline(mock_hub):
    unused_files = ["flux-2-klein-4b.safetensors", "transformer/diffusion_pytorch_model.bin", "sample.jpg"]
    mock_hub.publish(KLEIN, tiny.get_model_directory("klein"), unused_files)
    assert loading.load_backbone("klein", CPU).name == tiny.get_shared_backbone("klein").name
    assert mock_hub.fetched and not set(mock_hub.fetched) & set(unused_files)
    mock_hub.request_count = 0
    assert loading.load_backbone(KLEIN, CPU).kind == "klein" and mock_hub.request_count == 0


def test_download_prefers_fp16_and_includes_tiny_decoder(mock_hub, tmp_path):
    pipe = tiny.load_backbone("sdxl").pipe
    pipe.save_pretrained(tmp_path / "both")
    pipe.to(dtype=torch.float16).save_pretrained(tmp_path / "both", variant="fp16")
    mock_hub.publish("someone/tune", tmp_path / "both")
    widths = {"decoder_block_out_channels": (4,) * 6, "num_decoder_blocks": (1,) * 6}
    decoder = diffusers.AutoencoderTiny(**widths)
    decoder.save_pretrained(tmp_path / "decoder")
    mock_hub.publish(TINY_DECODERS["sdxl"], tmp_path / "decoder")
    backbone = loading.load_backbone("someone/tune", CPU)
    weights = [name for name in mock_hub.fetched if "/" in name and name.endswith(".safetensors")]
    assert len(weights) == 4 and all(".fp16." in name for name in weights)
    assert backbone.name == tiny.get_shared_backbone("sdxl").name
    latents = torch.randn(1, 4, 2, 4)
    unscaled = TinyDecoder(decoder, 1).remove_last_upsampling()(latents)
    assert unscaled.shape[2:] == (32, 64) and torch.equal(
        previews.create_preview_decoder(backbone)(latents), unscaled
    )


@torch.no_grad()
def test_preview_equals_downscaled_tiny_decoder_output():
    """The match is exact when a single convolution follows the last upsampling layer."""
    decoder = diffusers.AutoencoderTiny(decoder_block_out_channels=(4, 4), num_decoder_blocks=(1, 0))
    del decoder.decoder.layers[-2]
    latents = torch.randn(1, 4, 6, 8)
    downscaled = torch.nn.functional.avg_pool2d(decoder.decode(latents).sample, 2)
    assert torch.allclose(TinyDecoder(decoder, 1).remove_last_upsampling()(latents), downscaled, atol=1e-5)


def test_config_only_cache_is_incomplete(mock_hub):
    mock_hub.publish(KLEIN, tiny.get_model_directory("klein"))
    huggingface_hub.hf_hub_download(KLEIN, hub.MODEL_INDEX_FILE)
    assert hub.find_cached_model(KLEIN) is None


def test_interrupted_download_resumes(mock_hub):
    mock_hub.publish(KLEIN, tiny.get_model_directory("klein"))
    (weights,) = hub.resolve_model_directory("klein").glob("transformer/*.safetensors")
    weights.resolve().unlink()
    weights.unlink(missing_ok=True)
    assert hub.find_cached_model(KLEIN) is None
    mock_hub.fetched.clear()
    assert hub.resolve_model_directory("klein") == hub.find_cached_model(KLEIN)
    assert mock_hub.fetched == ["transformer/diffusion_pytorch_model.safetensors"]


def test_download_errors_state_cause_and_remedy(mock_hub):
    def get_load_error(model):
        with pytest.raises(ModelError) as error:
            loading.load_backbone(model, CPU)
        return str(error.value)

    mock_hub.publish(KLEIN, tiny.get_model_directory("klein"))
    mock_hub.repos["someone/other"] = {
        hub.MODEL_INDEX_FILE: b'{"_class_name": "UnheardOfPipeline"}',
        "vae/a.safetensors": b"x",
    }
    mock_hub.repos["someone/text"] = {"config.json": b"{}"}
    assert "no FLUX.1, FLUX.2 klein or SDXL" in get_load_error("someone/other") and mock_hub.fetched == [
        hub.MODEL_INDEX_FILE
    ]
    assert "no FLUX.1, FLUX.2 klein or SDXL" in get_load_error("someone/other"), "with its index in the cache"
    assert "not a diffusers pipeline" in get_load_error("someone/text")
    assert "no directory or Hub model" in get_load_error("someone/nothing")
    mock_hub.gated = True
    assert "accept its licence" in get_load_error("klein")
    mock_hub.online = False
    assert "go online" in get_load_error("klein")


def test_locally_detectable_errors_make_no_hub_request(mock_hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(ModelError, match="too little memory for 34 GB"):
        loading.load_with_offload_plan("flux-dev", DeviceInfo("mps", 11, 8))
    with pytest.raises(ModelError, match="cannot run the model"):
        loading.load_with_offload_plan("models/mine", GPU)
    with pytest.raises(ModelError, match="does not exist"):
        load_diffusion_pipeline(RenderConfig("klein", loras=("missing.safetensors",)), None, None, None)
    assert mock_hub.request_count == 0


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-99]), "truncated"),
        (lambda file: file.rename(file.with_suffix(".bin")), "safetensors"),
        (lambda file: (file.parents[1] / hub.MODEL_INDEX_FILE).write_text(json.dumps([])), "names no FLUX.1"),
    ],
)
def test_corrupt_directory_or_pickle_is_rejected(tmp_path, corrupt, message):
    directory = shutil.copytree(tiny.get_model_directory("klein"), tmp_path / "model")
    corrupt(directory / "transformer" / "diffusion_pytorch_model.safetensors")
    with pytest.raises(ModelError, match=message):
        loading.load_with_offload_plan(str(directory), GPU)


@pytest.fixture
def set_device(monkeypatch):
    def replace_device(device_info):
        monkeypatch.setattr(selection, "explain_missing_gpu", lambda _: None)
        monkeypatch.setattr(DeviceInfo, "detect", lambda: device_info)

    return replace_device


def test_auto_takes_best_cached_family_that_fits(mock_hub, set_device):
    def select_model(device_info, **options):
        set_device(device_info)
        config, reason = selection.resolve_auto_model(RenderConfig(**options))
        if not options:
            assert doctor.check_auto_selection().message.startswith(f"takes {config.model}, because ")
        return config.model, reason

    for model in selection.GPU_MODELS:
        mock_hub.publish(PRETRAINED_MODELS[model].repo, tiny.get_model_directory(model))
    assert select_model(GPU)[1].startswith("no backbone is downloaded")
    assert mock_hub.request_count == 0
    hub.resolve_model_directory("sdxl")
    assert select_model(GPU) == (
        "sdxl",
        "klein fits the GPU but is not downloaded (--model klein downloads it)",
    )
    hub.resolve_model_directory("klein")
    for device_info in (GPU, DeviceInfo("cuda", 11.8, 24), GPU_8_GB, DeviceInfo("mps", 22.9, 20)):
        assert select_model(device_info) == ("klein", "the GPU can hold it")
    assert select_model(GPU, paper=True)[0] == "klein"
    assert select_model(MAC_16_GB) == (
        "sdxl",
        "klein does not fit the free memory: 11 GB on the GPU, 9 GB main",
    )
    assert select_model(DeviceInfo("cpu", 99, 99)) == ("atmosphere", "there is no GPU")
    assert select_model(GPU, features={"atmosphere"}) == ("atmosphere", "atmosphere parameters are set")
    assert select_model(DeviceInfo("cuda", 3, 30)) == (
        "atmosphere",
        "no backbone fits the free memory: 3 GB on the GPU, 30 GB main",
    )


@pytest.mark.parametrize(
    ("device_info", "is_terminal", "accepted_offer", "model"),
    [
        (GPU, True, "16 GB", "klein"),
        (GPU_8_GB, True, "16 GB", "klein"),
        (MAC_16_GB, True, "7 GB", "sdxl"),
        (GPU, True, "nothing", "auto"),
        (GPU, False, "16 GB", "auto"),
    ],
)
def test_auto_offers_best_family_only_on_terminal(
    mock_hub, monkeypatch, set_device, device_info, is_terminal, accepted_offer, model
):
    set_device(device_info)
    monkeypatch.setattr("sys.stdin.isatty", lambda: is_terminal)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr("typer.confirm", lambda question, **_: accepted_offer in question)
    assert options.prompt_for_model(RenderConfig()).model == model
    assert options.prompt_for_model(RenderConfig("flux-dev")).model == "flux-dev"
