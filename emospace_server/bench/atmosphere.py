"""The `atmosphere` and `startup` rows: the atmosphere model against pocket, each in its own server."""

import time
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from emospace_server.bench.server_process import run_server_process, sample_pad_point
from emospace_server.bench.timing import BenchmarkResult, time_interleaved
from emospace_server.client import Client

WEATHER_SCENE = "a mountain lake in rain and mist"  # the words add to each mood's own weather
FREE_TEXT_MOOD = "the hush after a storm"  # it needs the text encoder
DRAG_FRAME_COUNT = 10


def measure_atmosphere_frame(round_count: int = 20) -> BenchmarkResult:
    """Return the median time from a sculpt message to its frame. The servers take turns with short drags."""
    with (
        run_server_process("atmosphere") as server,
        run_server_process("pocket") as pocket_server,
        server.connect_author() as client,
        pocket_server.connect_author() as pocket_client,
    ):
        latencies_ms: dict[Client, list[float]] = {client: [], pocket_client: []}
        for author in latencies_ms:
            author.render(FREE_TEXT_MOOD, scene=WEATHER_SCENE)  # no loading remains for the background
        for round_index in range(round_count):
            for author, samples in latencies_ms.items():
                first_index = round_index * DRAG_FRAME_COUNT
                samples += (time_sculpt(author, first_index + index) for index in range(DRAG_FRAME_COUNT))
    details: dict[str, float | str] = {"p95_ms": round(quantiles(latencies_ms[client], n=20)[-1], 1)}
    return BenchmarkResult(median(latencies_ms[client]), median(latencies_ms[pocket_client]), "ms", details)


def measure_startup(round_count: int = 3) -> BenchmarkResult:
    """Return the median time from starting `emospace serve` to receiving its first final."""
    atmosphere_ms, pocket_ms = time_interleaved(
        lambda _: _receive_first_final("atmosphere"), lambda _: _receive_first_final("pocket"), round_count
    )
    with TemporaryDirectory(ignore_cleanup_errors=True) as empty_cache_directory:
        start_time = time.perf_counter()
        _receive_first_final("atmosphere", NUMBA_CACHE_DIR=empty_cache_directory)
        details: dict[str, float | str] = {"first_ever_ms": round(1000 * (time.perf_counter() - start_time))}
    return BenchmarkResult(atmosphere_ms, pocket_ms, "ms", details)


def time_sculpt(client: Client, point_index: int) -> float:
    """Request the live frame of a pad point, and return the time until it has arrived, in ms."""
    point, start_time = sample_pad_point(point_index), time.perf_counter()
    client.sculpt(point)
    return 1000 * (time.perf_counter() - start_time)


def _receive_first_final(model: str, **environment: str) -> None:
    with run_server_process(model, **environment) as server:
        server.connect_author().close()
