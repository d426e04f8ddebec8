"""The `ack` benchmark: latency from an answer to its ack, with the renderer busy and with it idle."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from statistics import median, quantiles
from threading import Event

from emospace_server.bench.server_process import run_server_process, sample_pad_point
from emospace_server.bench.timing import BenchmarkResult
from emospace_server.client import Client
from emospace_server.protocol import Ping, Pong

ANSWER_WINDOW_S = 0.8  # each client answers once per round, at a random time in this window
PANEL_DELAY_S = 0.2


def measure_ack_latency(round_count: int = 20, client_count: int = 16) -> BenchmarkResult:
    """Return the 95th-percentile latency in ms under render load, with the idle latency as the baseline.

    Every answer is new, so each ack waits for a disk write.

    Args:
        round_count: Answers per client in each of the two conditions.
        client_count: Clients that answer. Two additional clients generate the render load.
    """
    latencies_ms: dict[bool, list[float]] = {True: [], False: []}
    rng = random.Random(0)
    with (
        run_server_process("pocket") as server,
        ExitStack() as stack,
        ThreadPoolExecutor(client_count) as pool,
    ):
        clients = [stack.enter_context(server.connect_author()) for _ in range(2 + client_count)]
        render_load, rating_clients = _RenderLoad(clients[:2]), clients[2:]
        for round_index in range(round_count):
            for is_busy in (True, False) if round_index % 2 else (False, True):
                question_ids = [client.ask("rate") for client in rating_clients]
                _drain_panel_messages(rating_clients)
                delays = [rng.uniform(0, ANSWER_WINDOW_S) for _ in rating_clients]
                with render_load.activate() if is_busy else nullcontext():
                    latencies_ms[is_busy] += pool.map(_time_answer, rating_clients, question_ids, delays)
    busy_ms, idle_ms = (quantiles(latencies_ms[is_busy], n=20)[-1] for is_busy in (True, False))
    details: dict[str, float | str] = {
        "busy_median_ms": round(median(latencies_ms[True]), 1),
        "idle_median_ms": round(median(latencies_ms[False]), 1),
        "frames": len(render_load.frame_sequences),
    }
    return BenchmarkResult(busy_ms, idle_ms, "ms", details)


def _drain_panel_messages(clients: list[Client]) -> None:
    """Receive the panels that follow the questions, so that drawing them inflates neither measurement."""
    time.sleep(PANEL_DELAY_S)
    for client in clients:
        client.send(Ping())
        client.wait(Pong)


def _time_answer(client: Client, question_id: str, delay_s: float) -> float:
    """Sleep for `delay_s`, answer the question, and return the time until its ack in ms."""
    time.sleep(delay_s)
    start_time = time.perf_counter()
    client.answer(question_id, 4)
    return 1000 * (time.perf_counter() - start_time)


class _RenderLoad:
    """Keeps the renderer busy with two clients: one's job is queued while the other's runs."""

    def __init__(self, clients: list[Client]) -> None:
        self.clients = clients
        self.frame_sequences: list[int] = []  # of every frame received, over all activations

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Send sculpt requests continuously within the context."""
        stop_event = Event()

        def send_sculpt_requests(client: Client, index_offset: int) -> None:
            while not stop_event.is_set():
                point = sample_pad_point(2 * len(self.frame_sequences) + index_offset)
                self.frame_sequences.append(client.sculpt(point).seq)

        with ThreadPoolExecutor(2) as pool:
            results = pool.map(send_sculpt_requests, self.clients, (0, 1))
            try:
                yield
            finally:
                stop_event.set()
            list(results)  # re-raises a thread's exception
