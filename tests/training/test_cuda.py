"""Stage 2 on FLUX.1-dev at true size, with random weights. `pytest -s` prints the peak memory."""

import gc
from types import SimpleNamespace

import pytest
import torch

from emospace_server.bench.flops import FEATURE_DIM
from emospace_server.bench.random_models import create_backbone
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.reader import EmotionEmbedding
from emospace_server.emotion.space import PROTOTYPE_COUNT
from emospace_server.steering.experts import DEFAULT_RANK
from emospace_server.training import steering
from emospace_server.training.dataset import TrainingDataset
from emospace_server.training.labeled_images import read_labeled_images
from emospace_server.training.loop import TrainingRun
from emospace_server.training.placement import prepare_backbone
from tests.training.factories import create_steering_options

pytestmark = [
    pytest.mark.backbones,
    pytest.mark.skipif(
        not torch.cuda.is_available() or torch.cuda.mem_get_info()[1] < 40e9,
        reason="needs a CUDA GPU with 40 GB, on which the random weights are created",
    ),
]
FREE_BYTES = 24 * 10**9  # a 24 GiB card, less the CUDA context and a desktop


@pytest.fixture
def reader(monkeypatch):
    """A reader of one random emotion in the paper's dimensions, because a real one needs a download."""
    feature = torch.randn(FEATURE_DIM) / FEATURE_DIM**0.5
    weights, parents = (torch.rand(count).softmax(0) for count in (PROTOTYPE_COUNT, len(PARENTS)))
    emotion = EmotionEmbedding(feature, feature, weights, parents, torch.rand(3))
    sampler = SimpleNamespace(read_mood=lambda _: emotion, sample_mood=lambda *_: emotion)
    monkeypatch.setattr(steering, "MoodSampler", lambda _: sampler)
    return SimpleNamespace(fingerprint="random", read=sampler.read_mood)


@pytest.mark.parametrize("use_cache", [True, False], ids=["cached", "uncached"])
def test_flux_trains_in_24_gb(use_cache, reader, emoset, tmp_path):
    backbone, device = create_backbone("flux-dev", "cuda"), torch.device("cuda")
    backbone.pipe.to("cpu")
    gc.collect()
    torch.cuda.empty_cache()
    filler = torch.empty(torch.cuda.mem_get_info()[0] - FREE_BYTES, dtype=torch.uint8, device=device)
    torch.cuda.reset_peak_memory_stats()

    dataset = TrainingDataset.from_images(read_labeled_images(emoset), "annotations", tmp_path, 4, 1, 0)
    options = create_steering_options(cache_directory=tmp_path, use_cache=use_cache)
    encoder = prepare_backbone(backbone, device, dataset.samples, options)
    run = TrainingRun(tmp_path / "steering.safetensors", accumulate=2)
    steering.train_backbone_steering(
        encoder, reader, dataset, run, steps=2, batch_size=1, learning_rate=1e-4, rank=DEFAULT_RANK
    )

    allocated = torch.cuda.max_memory_allocated() - filler.nbytes
    reserved = torch.cuda.max_memory_reserved() - filler.nbytes
    print(
        f"Stage 2, cache {use_cache}: peak {allocated / 1e9:.1f} GB allocated, {reserved / 1e9:.1f} reserved"
    )
    assert backbone.denoiser.transformer_blocks[0].attn.to_q.weight.dtype == torch.int8
    assert allocated < (18e9 if use_cache else 23e9) and run.output_path.exists()
