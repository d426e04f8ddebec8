"""The `scale` row: a batch of stimuli on two single-core Ray workers, against one such worker."""

from pathlib import Path
from tempfile import TemporaryDirectory

from emospace_server.bench.timing import BenchmarkResult, time_interleaved
from emospace_server.core.config import RenderConfig
from emospace_server.engine.batch import run_batch
from emospace_server.engine.factory import create_ray_renderer
from emospace_server.engine.ray.local_cluster import start_local_cluster
from emospace_server.errors import InputError
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.recipe import Recipe

MOODS = ("awe", "contentment", "fear", "sadness")


def measure_cluster_scaling(round_count: int = 5, scene_count: int = 4) -> BenchmarkResult:
    """Measure the row. As in a study, each item is a steered image and its baseline, written as PNG files."""
    with start_local_cluster(2) as address, TemporaryDirectory() as output_directory:
        renderer = create_ray_renderer(RenderConfig("pocket", exact=True, ray=address), lambda _: b"")
        if renderer.info.max_concurrency < 2:
            raise InputError("two workers need 3 GB of free memory")
        recipes = [
            Recipe(scene=scene["phrases"][0], mood=mood, seed=seed, steered=steered)
            for scene in list(SCENES.values())[:scene_count]
            for seed, mood in enumerate(MOODS)
            for steered in (True, False)
        ]

        def render_batch(name: str) -> None:
            files = {
                Path(output_directory, name, f"{index}.png"): recipe for index, recipe in enumerate(recipes)
            }
            run_batch(renderer, files, progress=False)

        def render_on_one_worker(round_index: int) -> None:
            with renderer.pipeline.pool.acquire_worker(None):  # keeps the other worker idle
                render_batch(f"one-{round_index}")

        two_workers_ms, one_worker_ms = time_interleaved(
            lambda round_index: render_batch(f"two-{round_index}"),
            render_on_one_worker,
            round_count,
            warmup_rounds=2,
        )
    return BenchmarkResult(two_workers_ms / 1000, one_worker_ms / 1000, "s", {"pictures": len(recipes)})
