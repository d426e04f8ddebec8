"""The benchmark result type, and interleaved timing of a candidate against its baseline."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter

from emospace_server.errors import EmoSpaceError


class GpuRequiredError(EmoSpaceError):
    """A row that has no meaning in FLOPs cannot run on this machine."""

    def __init__(self) -> None:
        super().__init__("it needs a CUDA GPU with 40 GB of memory")


@dataclass(frozen=True)
class BenchmarkResult:
    """A measurement and its baseline, both in `unit`. The field names are keys of the `--json` output."""

    value: float
    baseline: float
    unit: str
    details: dict[str, float | str] = field(default_factory=dict)  # for example psnr_db, or the device name

    @property
    def ratio(self) -> float:
        """The value divided by the baseline. Lower is better."""
        return self.value / self.baseline


def time_interleaved(
    candidate: Callable[[int], object],
    baseline: Callable[[int], object],
    round_count: int,
    warmup_rounds: int = 1,
) -> tuple[float, float]:
    """Time two functions in alternating order, so that thermal throttling and load affect both equally.

    Args:
        candidate: The function under test. It receives the round index, with which to vary its input.
        baseline: The reference function, called in the same way.
        round_count: Number of measured rounds.
        warmup_rounds: Number of initial rounds that are excluded.

    Returns:
        The median durations of `candidate` and `baseline`, in milliseconds.
    """
    variants: list[tuple[Callable[[int], object], list[float]]] = [(candidate, []), (baseline, [])]
    for round_index in range(warmup_rounds + round_count):
        for operation, durations_ms in reversed(variants) if round_index % 2 else variants:
            start_time = perf_counter()
            operation(round_index)
            durations_ms.append(1000 * (perf_counter() - start_time))
    return median(variants[0][1][warmup_rounds:]), median(variants[1][1][warmup_rounds:])
