"""Tests of the training loop: resume, error handling, batch order and multi-process training."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from emospace_server.errors import InputError, ModelError
from emospace_server.training.loop import TrainingRun, get_batch_indices
from tests import tiny

pytestmark = pytest.mark.backbones


def fit_linear_model(run, interrupt_after=None, data_id="the same", scale=1.0):
    """Fit a line to noisy points in two phases. Return the weights and the batch indices used."""
    run.reseed("start")
    model, batch_indices = torch.nn.Linear(2, 1), []

    def compute_loss(index):
        if len(batch_indices) == interrupt_after:
            raise KeyboardInterrupt
        batch_indices.append(index)
        return nullcontext(scale * (model(torch.randn(4, 2)) - run.rng.random()).square().mean())

    for phase in ("first", "second"):
        run.train_phase(
            phase, model, compute_loss, [torch.optim.AdamW(model.parameters())], 6, metadata={"data": data_id}
        )
    run.finish(lambda: None)
    return model.weight, batch_indices


@pytest.mark.parametrize(("interrupt_after", "remaining_steps"), [(1, 12), (5, 8), (6, 6), (9, 4)])
def test_interrupted_run_resumes_exactly_in_either_phase(tmp_path, interrupt_after, remaining_steps):
    expected, _ = fit_linear_model(TrainingRun(tmp_path / "out"))
    with pytest.raises(KeyboardInterrupt):
        fit_linear_model(TrainingRun(tmp_path / "out", save_every=2), interrupt_after)
    resumed, batch_indices = fit_linear_model(TrainingRun(tmp_path / "out", save_every=2))
    assert resumed.equal(expected) and len(batch_indices) == remaining_steps and not list(tmp_path.iterdir())


def test_mismatched_checkpoint_is_rejected_and_preserved(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit_linear_model(TrainingRun(tmp_path / "out", save_every=2), interrupt_after=3)
    with pytest.raises(InputError, match="differs in its data and seed"):
        fit_linear_model(TrainingRun(tmp_path / "out", seed=1), data_id="other")
    (checkpoint,) = tmp_path.iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:900])
    with pytest.raises(InputError, match="is corrupt"):
        fit_linear_model(TrainingRun(tmp_path / "out"))


def test_non_finite_gradient_raises_before_checkpoint(tmp_path):
    with pytest.raises(ModelError, match="not finite at step 1"):
        fit_linear_model(TrainingRun(tmp_path / "out", save_every=1), scale=torch.nan)
    assert not list(tmp_path.iterdir())


def test_out_of_memory_error_suggests_smaller_batch(tmp_path):
    model = torch.nn.Linear(2, 1)

    def run_step(compute_loss):
        TrainingRun(tmp_path / "out").train_phase(
            "any", model, compute_loss, [torch.optim.AdamW(model.parameters())], 1, metadata={}
        )

    with pytest.raises(ModelError, match="ran out of memory; use a smaller --batch"):
        run_step(lambda _: torch.empty(2**58))
    with pytest.raises(RuntimeError, match="size"):
        run_step(lambda _: torch.ones(2) + torch.ones(3))


def test_each_epoch_is_new_permutation():
    indices = [index for batch_index in range(5) for index in get_batch_indices(10, batch_index, 4, seed=0)]
    assert sorted(indices[:10]) == sorted(indices[10:]) == list(range(10)) and indices[:10] != indices[10:]


@pytest.mark.skipif(sys.platform != "linux", reason="accelerate's launcher for CPUs forks")
@pytest.mark.slow
def test_two_process_and_resumed_runs_match_single_process(emoset, clip, tmp_path):
    stages = {
        "space": ["--encoders", clip, "--epochs", 2, "--batch", 2, "--accumulate", 2],
        "steering": [
            "--model",
            tiny.get_model_directory("flux-schnell"),
            "--steps",
            4,
            "--width",
            128,
            "--height",
            128,
        ],
    }

    def build_args(stage, mode):
        common_args = ["--captions", "annotations", "--rate", 0.01, "--save-every", 2, "--limit", 8]
        common_args += ["--cache", tmp_path / ("shared" if mode == "two" else "own")]
        return list(
            map(str, [stage, emoset, "-o", tmp_path / f"{stage}.{mode}", *common_args, *stages[stage]])
        )

    outputs = {"one": "one", "two": "two", "killed": "killed", "resumed": "killed"}
    jobs = [(mode, build_args(stage, output)) for stage in stages for mode, output in outputs.items()]
    command = [sys.executable, Path(__file__).with_name("launch.py"), json.dumps(jobs)]
    stdout = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    for stage in stages:
        single_process, two_process, resumed = (
            load_file(tmp_path / f"{stage}.{mode}") for mode in ("one", "two", "killed")
        )
        assert f"{stage}: resuming from step 2" in stdout
        assert_close(resumed, single_process, rtol=0, atol=0)
        # Summation order differs, and weights are saved in 16 bits.
        assert_close(two_process, single_process, rtol=1e-3, atol=1e-5)
        logs = {(tmp_path / f"{stage}.{mode}.log.jsonl").read_text() for mode in ("one", "killed")}
        assert len(logs) == 1
    assert stdout.count("process 1 took 4 batches") == stdout.count("process 1 took 8 batches") == 1
