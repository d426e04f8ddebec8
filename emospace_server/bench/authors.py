"""The `authors` row: the CPU time of a live frame with sixteen authors on different scenes, against four."""

import time
from itertools import cycle, islice
from statistics import median

import psutil

from emospace_server.bench.server_process import sample_pad_point
from emospace_server.bench.timing import BenchmarkResult
from emospace_server.core.config import RenderConfig
from emospace_server.engine.factory import create_renderer
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.recipe import Recipe

AUTHOR_COUNTS = (16, 4)


def measure_author_scaling(round_count: int = 3, frame_count: int = 48) -> BenchmarkResult:
    """Render new moods round-robin, as the scheduler does. Each author has their own scene or seed."""
    renderer, frame_index = create_renderer(RenderConfig("atmosphere"), lambda _: b""), 0
    titles = islice(cycle(scene["title"] for scene in SCENES.values()), max(AUTHOR_COUNTS))
    recipes = [Recipe(scene=title, mood="awe", seed=seed) for seed, title in enumerate(titles)]

    def measure_frame_ms(author_count: int, frame_count: int) -> float:
        nonlocal frame_index
        start = time.process_time()
        for recipe in islice(cycle(recipes[:author_count]), frame_count):
            frame_index += 1
            next(renderer.render(recipe.with_changes(mood=sample_pad_point(frame_index)), "live"))
        return 1000 * (time.process_time() - start) / frame_count

    renderer.reserve_cache(recipes)
    renderer.preload()
    measure_frame_ms(len(recipes), len(recipes))  # loads each scene
    rounds = [[measure_frame_ms(count, frame_count) for count in AUTHOR_COUNTS] for _ in range(round_count)]
    many_ms, few_ms = map(median, zip(*rounds, strict=True))
    return BenchmarkResult(many_ms, few_ms, "ms", {"rss_mb": round(psutil.Process().memory_info().rss / 1e6)})
