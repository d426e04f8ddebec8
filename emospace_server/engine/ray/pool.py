"""A pool of Ray workers. Each is acquired by one job at a time, and a lost worker is replaced."""

import gc
import time
from collections.abc import Hashable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from importlib.metadata import version
from threading import Condition, Event
from typing import Any, Literal

import ray
from ray.exceptions import RayError, RayTaskError

from emospace_server.core.renderer import RendererInfo
from emospace_server.engine.ray.worker import RendererFactory, RenderWorker, WorkerPayload
from emospace_server.errors import EmoSpaceError, ModelError

WorkerDevice = Literal["cpu", "gpu", "any"]  # what a model runs best on; "any" adapts to the worker

CPU_WORKER_MEMORY_BYTES = 1.5e9
START_TIMEOUT_S = 300  # for a worker's process to start, excluding model loading
REPLACEMENT_TIMEOUT_S = 600  # for a replacement worker, once none is left
RELEASE_TIMEOUT_S = 10  # for Ray to free the resources of a previous pool
POLL_INTERVAL_S = 0.2


class WorkerLostError(Exception):
    """A worker's process or machine has died."""


class WorkerPool:
    """One worker per free GPU or core. The constructor returns once all have loaded the model."""

    def __init__(
        self, payload: WorkerPayload, create_renderer: RendererFactory, device: WorkerDevice
    ) -> None:
        self.size, actor_options = allocate_workers(_get_free_resources(), device)
        self._actor_class: Any = ray.remote(RenderWorker).options(**actor_options)
        self._load_arguments = ray.put(payload), create_renderer
        workers: list[Any] = [self._actor_class.remote() for _ in range(self.size)]
        try:
            versions = ray.get([worker.get_version.remote() for worker in workers], timeout=START_TIMEOUT_S)
            if mismatched := set(versions) - {version("emospace")}:
                raise ModelError(
                    f"a Ray worker has EmoSpace {mismatched.pop()}, but this one has {version('emospace')}"
                )
            calls = [worker.load_model.remote(*self._load_arguments) for worker in workers]
            infos: list[RendererInfo] = [wait_for_result(call) for call in calls]
        except (RayError, WorkerLostError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise ModelError(
                f"a Ray worker did not start; each machine needs EmoSpace and Ray: {cause}"
            ) from None
        if len(model_ids := sorted({info.model_id for info in infos})) > 1:
            raise ModelError(f"the Ray workers loaded different models: {' and '.join(model_ids)}")
        self.info = infos[0]
        self._idle_workers: dict[Any, Hashable] = dict.fromkeys(workers)  # each with its last scene key
        self._alive_count, self._starting_count, self._condition = self.size, 0, Condition()

    @contextmanager
    def acquire_worker(self, scene_key: Hashable) -> Iterator[Any]:
        """Wait for an idle worker, preferring one whose last job had `scene_key` and so caches its source."""
        with self._condition:
            while not self._idle_workers:
                if not (self._alive_count or self._starting_count):
                    raise ModelError("every Ray worker is lost, and no replacement could load the model")
                if not (self._condition.wait(REPLACEMENT_TIMEOUT_S) or self._alive_count):
                    raise ModelError(
                        f"every Ray worker is lost, and no replacement started in {REPLACEMENT_TIMEOUT_S} s"
                    )
            worker = max(reversed(self._idle_workers), key=lambda idle: self._idle_workers[idle] == scene_key)
            del self._idle_workers[worker]
        try:
            yield worker
        except WorkerLostError:
            self._replace_worker(worker)
            worker = None
            raise
        finally:
            if worker:
                self._release_worker(worker, scene_key)

    def _release_worker(self, worker: Any, scene_key: Hashable) -> None:
        with self._condition:
            self._idle_workers[worker] = scene_key
            self._condition.notify_all()

    def _replace_worker(self, lost_worker: Any) -> None:
        """Start a worker that joins the pool once the cluster has room, if it loads the same model."""
        ray.kill(lost_worker)
        worker = self._actor_class.remote()

        def register_worker(loading: Future[RendererInfo]) -> None:
            with self._condition:
                self._starting_count -= 1
                if not loading.exception() and loading.result().model_id == self.info.model_id:
                    self._alive_count += 1
                    self._idle_workers[worker] = None
                self._condition.notify_all()

        with self._condition:
            self._alive_count -= 1
            self._starting_count += 1
        worker.load_model.remote(*self._load_arguments).future().add_done_callback(register_worker)


def _get_free_resources() -> dict[str, float]:
    """Workers exit when their pool is collected, but Ray reports their resources as free only later."""
    gc.collect()
    deadline, total = time.monotonic() + RELEASE_TIMEOUT_S, ray.cluster_resources()
    while (free := ray.available_resources()).get("CPU") != total.get("CPU") and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_S)
    return dict(free)


def allocate_workers(free_resources: dict[str, float], device: WorkerDevice) -> tuple[int, dict[str, Any]]:
    """Return the number of workers that fit in `free_resources`, and the Ray actor options of each."""
    core_count, gpu_count = int(free_resources.get("CPU", 0)), int(free_resources.get("GPU", 0))
    if gpu_count and device != "cpu":
        return gpu_count, {"num_gpus": 1, "num_cpus": min(core_count // gpu_count, 1)}
    if not core_count:
        raise ModelError("the Ray cluster has no free core or GPU; `ray status` shows what holds them")
    if device == "gpu":  # several copies of a GPU model could exhaust a machine's main memory
        return 1, {"num_cpus": 1}
    memory_limit = int(free_resources.get("memory", 0) / CPU_WORKER_MEMORY_BYTES)
    return max(min(core_count, memory_limit), 1), {"num_cpus": 1}


def wait_for_result(call: Any, stop: Event | None = None) -> Any:
    """Return the value of the remote `call`, or re-raise its error.

    Raises:
        CancelledError: If `stop` is set first.
        WorkerLostError: If the worker has died.
    """
    while stop and not ray.wait([call], timeout=POLL_INTERVAL_S)[0]:
        if stop.is_set():
            raise CancelledError
    try:
        return ray.get(call)
    except RayTaskError as error:
        if isinstance(error.cause, EmoSpaceError | MemoryError):
            raise error.cause from None
        raise
    except RayError as error:
        raise WorkerLostError(str(error)) from None
