"""The shared training loop: data parallelism, progress, validation, checkpoints and exact resume.

A batch depends only on its index and the seed. Any process can therefore compute it, and a checkpoint needs
only the weights, the optimizer states and the step.
"""

import io
import json
import pickle
import random
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, reduce
from rich import get_console
from rich.progress import Progress
from torch import Tensor, nn
from torch.optim import Optimizer

from emospace_server.backbones.memory import has_bfloat16
from emospace_server.errors import InputError, ModelError, is_out_of_memory
from emospace_server.utils import progress
from emospace_server.utils.files import write_file_atomic

PROCESS_GROUP_TIMEOUT = timedelta(days=1)  # processes wait this long while another fills a cache
LOSS_SMOOTHING_STEPS = 100  # window of the displayed loss's moving average
WARMUP_STEPS = 30

# Maps a batch index to a context that yields the loss. The backward pass runs inside the context, because
# gradient checkpointing recomputes activations and needs the steering's hooks.
LossFunction = Callable[[int], AbstractContextManager[Tensor]]
TrainingMetrics = dict[str, float]


def get_distributed_state() -> PartialState:
    """Return this process's rank and device under `accelerate launch`, or as a single process."""
    return PartialState(cpu=not torch.accelerator.is_available(), timeout=PROCESS_GROUP_TIMEOUT)


def print_status(line: str) -> None:
    """Print `line` once per machine."""
    get_distributed_state().print(line, flush=True)


def create_training_progress_bar() -> Progress:
    """Return a transient progress bar, shown only by the main process and only on a terminal."""
    return progress.create_progress_bar(
        get_distributed_state().is_main_process and get_console().is_terminal, transient=True
    )


def create_cpu_autocast() -> torch.autocast:
    """Return a bfloat16 autocast context, enabled only with native CPU support (otherwise it is slower)."""
    warnings.filterwarnings("ignore", "Mismatch dtype")  # RMSNorm is not fused under autocast
    return torch.autocast("cpu", enabled=has_bfloat16())


def get_batch_indices(example_count: int, batch_index: int, batch_size: int, seed: int) -> list[int]:
    """Return the example indices of one batch. The examples are reshuffled in each epoch."""
    offsets = (
        divmod(offset, example_count)
        for offset in range(batch_index * batch_size, (batch_index + 1) * batch_size)
    )
    return [_get_epoch_permutation(example_count, epoch, seed)[offset] for epoch, offset in offsets]


@lru_cache(maxsize=16)
def _get_epoch_permutation(example_count: int, epoch: int, seed: int) -> list[int]:
    return random.Random(f"{seed} {epoch}").sample(range(example_count), example_count)


def compute_linear_lr_factor(step: int, steps: int) -> float:
    """Return the learning rate multiplier at `step` (from 0): a short warmup, then linear decay to zero."""
    return min((step + 1) / WARMUP_STEPS, 1 - step / steps)


class TrainingRun:
    """Trains one output in one or more phases. Repeating the command resumes from the last checkpoint.

    Args:
        output_path: The output file or directory. Checkpoints and the log are written beside it.
        seed: Determines every random draw.
        accumulate: Batches per optimizer step, shared among the processes.
        save_every: Optimizer steps between checkpoints.
    """

    def __init__(self, output_path: Path, seed: int = 0, accumulate: int = 1, save_every: int = 500) -> None:
        self.output_path, self.seed, self.accumulate, self.save_every = (
            output_path.resolve(),
            seed,
            accumulate,
            save_every,
        )
        self.rng = random.Random()
        self._checkpoint_paths: list[Path] = []
        self.output_path.parent.mkdir(parents=True, exist_ok=True)
        if get_distributed_state().num_processes > accumulate:
            print_status(f"With --accumulate {accumulate}, the other processes share only the encoding.")

    def reseed(self, *stream_key: object) -> None:
        """Seed `rng` and torch's generators from the run's seed and `stream_key` only."""
        self.rng.seed(repr((self.seed, *stream_key)))
        torch.manual_seed(self.rng.getrandbits(63))

    def run_on_main_process(self, write_output: Callable[[], object]) -> None:
        """Call `write_output` on the main process, and make all processes wait for it."""
        if get_distributed_state().is_main_process:
            write_output()
        get_distributed_state().wait_for_everyone()

    def finish(self, write_output: Callable[[], object]) -> None:
        """Call `write_output`, then delete the resume checkpoints."""
        self.run_on_main_process(write_output)
        for path in self._checkpoint_paths:
            self.run_on_main_process(path.unlink)
        print_status(f"Wrote {self.output_path}")

    def train_phase(
        self,
        phase: str,
        model: nn.Module,
        compute_loss: LossFunction,
        optimizers: Sequence[Optimizer],
        steps: int,
        lr_schedule: Callable[[int, int], float] = compute_linear_lr_factor,
        *,
        metadata: Mapping[str, object],
        validate: Callable[[], TrainingMetrics] | None = None,
    ) -> None:
        """Train one phase, resuming from its checkpoint if there is one.

        Args:
            phase: Name used in the checkpoint's file name, the random seeds and status lines.
            model: The module whose state is checkpointed.
            compute_loss: Maps a batch index to a context that yields the scalar loss.
            optimizers: Their current learning rates are the peak rates.
            steps: Total number of optimizer steps.
            lr_schedule: Maps (step, steps) to a learning rate multiplier.
            metadata: Values that must be unchanged for a checkpoint to be resumed.
            validate: Returns validation metrics. Called before the first step and at each checkpoint.
        """
        base_rates = [group["lr"] for group in _get_param_groups(optimizers)]
        metadata = {
            **metadata,
            "steps": steps,
            "rate": base_rates,
            "seed": self.seed,
            "accumulate": self.accumulate,
        }
        checkpoint = _ResumeCheckpoint(self._get_sibling_path(f"{phase}.resume"), metadata, model, optimizers)
        self._checkpoint_paths.append(checkpoint.path)
        history = checkpoint.restore()
        if history:
            print_status(f"{phase}: resuming from step {history[-1]['step']}")
        elif validate:
            history.append(self._report_metrics(phase, {"step": 0}, steps, validate))
        last_metrics = history[-1] if history else {"step": 0}
        start_step, smoothed_loss = int(last_metrics["step"]), last_metrics.get("loss", 0.0)

        with create_training_progress_bar() as progress_display:
            task = progress_display.add_task(phase, total=steps, completed=start_step)
            for step in range(start_step + 1, steps + 1):
                for group, base_rate in zip(_get_param_groups(optimizers), base_rates, strict=True):
                    group["lr"] = base_rate * lr_schedule(step - 1, steps)
                smoothed_loss += (
                    self._run_step(phase, step, compute_loss, optimizers) - smoothed_loss
                ) / min(step, LOSS_SMOOTHING_STEPS)
                progress_display.update(task, advance=1, description=f"{phase}, loss {smoothed_loss:.4f}")
                if step % self.save_every == 0 or step == steps:
                    history.append(
                        self._report_metrics(phase, {"step": step, "loss": smoothed_loss}, steps, validate)
                    )
                    self.run_on_main_process(lambda: checkpoint.save(history))
                    if validate:
                        self.run_on_main_process(lambda: self._write_log(history))

    def _write_log(self, history: list[TrainingMetrics]) -> None:
        write_file_atomic(
            self._get_sibling_path("log.jsonl"), "".join(json.dumps(row) + "\n" for row in history).encode()
        )

    def _get_sibling_path(self, suffix: str) -> Path:
        return self.output_path.with_name(f"{self.output_path.name}.{suffix}")

    def _run_step(
        self, phase: str, step: int, compute_loss: LossFunction, optimizers: Sequence[Optimizer]
    ) -> float:
        state, total_loss = get_distributed_state(), torch.zeros(1)
        parameters = [parameter for group in _get_param_groups(optimizers) for parameter in group["params"]]
        # Use zeros instead of None: every process must contribute a gradient for every parameter to the sum.
        gradients = [
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad.zero_()
            for parameter in parameters
        ]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        for batch_offset in range(state.process_index, self.accumulate, state.num_processes):
            batch_index = (step - 1) * self.accumulate + batch_offset
            self.reseed(phase, batch_index)
            try:
                with compute_loss(batch_index) as loss:
                    (loss / self.accumulate).backward()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                raise ModelError(
                    "a training step ran out of memory; use a smaller --batch or image size, or --int8"
                ) from None
            total_loss += loss.item() / self.accumulate
        if state.num_processes > 1:
            _sum_over_processes([total_loss, *gradients])
        if not nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            raise ModelError(f"the gradient is not finite at step {step}; restart with a lower --rate")
        for optimizer in optimizers:
            optimizer.step()
        return total_loss.item()

    def _report_metrics(
        self, phase: str, metrics: TrainingMetrics, steps: int, validate: Callable[[], TrainingMetrics] | None
    ) -> TrainingMetrics:
        if validate and get_distributed_state().is_main_process:
            # Use the same noise in every validation, so that metrics are comparable.
            self.reseed("validation")
            with torch.no_grad():
                metrics |= validate()
        summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items() if name != "step")
        print_status(f"{phase} {metrics['step']}/{steps}: {summary}")
        return metrics


def _get_param_groups(optimizers: Sequence[Optimizer]) -> list[dict[str, Any]]:
    return [group for optimizer in optimizers for group in optimizer.param_groups]


def _sum_over_processes(tensors: list[Tensor]) -> None:
    """All-reduce `tensors` in place, with a single collective operation."""
    flat = reduce(
        torch.cat([tensor.flatten().to(get_distributed_state().device) for tensor in tensors]), "sum"
    )
    for tensor, summed in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(summed.view_as(tensor))


class _ResumeCheckpoint:
    """The model state, optimizer states and metric history of one phase."""

    def __init__(
        self, path: Path, metadata: Mapping[str, object], model: nn.Module, optimizers: Sequence[Optimizer]
    ) -> None:
        self.path, self.metadata = path, {name: repr(value) for name, value in metadata.items()}
        self.components: list[nn.Module | Optimizer] = [model, *optimizers]

    def save(self, history: list[TrainingMetrics]) -> None:
        buffer, states = io.BytesIO(), [component.state_dict() for component in self.components]
        torch.save({"about": self.metadata, "history": history, "states": states}, buffer)
        write_file_atomic(self.path, buffer.getvalue())

    def restore(self) -> list[TrainingMetrics]:
        """Load the saved states and return the metric history, which is empty if there is no checkpoint.

        Only the main process reads the file, so other machines need no access to its disk.
        """
        should_read = get_distributed_state().is_main_process and self.path.exists()
        (data,) = broadcast_object_list([self.path.read_bytes() if should_read else None])
        if data is None:
            return []
        try:
            saved = torch.load(io.BytesIO(data), "cpu", weights_only=True)
            changed_keys = [
                name for name, value in self.metadata.items() if saved["about"].get(name) != value
            ]
        except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, ValueError) as error:
            raise InputError(f"{self.path} is corrupt; delete it to restart training") from error
        if changed_keys:
            raise InputError(
                f"{self.path} is from a run that differs in its {' and '.join(changed_keys)}; "
                "repeat that run's command, choose another --output, or delete the file to restart training"
            )
        for component, state in zip(self.components, saved["states"], strict=True):
            component.load_state_dict(state)
        history: list[TrainingMetrics] = saved["history"]
        return history
