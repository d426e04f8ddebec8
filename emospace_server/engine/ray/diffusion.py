"""A backbone on a Ray cluster. Its source images are copied here, so that live frames need no worker."""

from collections.abc import Generator, Hashable
from threading import Lock
from typing import Any

from cachetools import LRUCache

from emospace_server.core.renderer import Frame, ImageLoader
from emospace_server.engine.ray.pool import WorkerPool, wait_for_result
from emospace_server.engine.ray.renderer import RayPipeline
from emospace_server.engine.ray.worker import ImageRefs
from emospace_server.pipelines.sources import (
    SOURCE_CACHE_SIZE,
    Previewer,
    SourceImage,
    SourceImageCache,
    get_generated_source_key,
)
from emospace_server.recipe import Recipe


class RayDiffusionPipeline(RayPipeline):
    """A proxy for the workers' `DiffusionPipeline`."""

    def __init__(self, pool: WorkerPool, load_image: ImageLoader, previewer: Previewer) -> None:
        super().__init__(pool, load_image)
        self._previewer, self._sources = previewer, SourceImageCache(load_image)
        self._generated_sources = LRUCache[Hashable, SourceImage](SOURCE_CACHE_SIZE)
        self._cache_lock = Lock()

    def render_live(self, recipe: Recipe) -> Frame:
        return self._previewer.render_preview(recipe, self._get_source(recipe))

    def _get_source(self, recipe: Recipe) -> SourceImage:
        """Only a generated source that is not cached here needs a worker."""
        if not recipe.has_own_source:
            return self._sources.get(recipe)
        if source := self._get_cached_source(recipe):
            return source

        def fetch_source(worker: Any, image_refs: ImageRefs) -> Generator[SourceImage]:
            yield self._fetch_source(recipe, worker, image_refs)

        (source,) = self._run_with_retries(recipe, fetch_source)
        return source

    def _stream_frames(self, recipe: Recipe, worker: Any, image_refs: ImageRefs) -> Generator[Frame]:
        for frame in super()._stream_frames(recipe, worker, image_refs):
            if frame.is_last:  # prefetch, so that the first live frame needs no worker
                next_recipe = recipe.with_changes(model=self.pool.info.model_id).remix()
                if not self._get_cached_source(next_recipe):
                    self._fetch_source(next_recipe, worker, image_refs)
            yield frame

    def _get_cached_source(self, recipe: Recipe) -> SourceImage | None:
        with self._cache_lock:
            return self._generated_sources.get(_get_view_key(recipe))

    def _fetch_source(self, recipe: Recipe, worker: Any, image_refs: ImageRefs) -> SourceImage:
        source = SourceImage.from_image(*wait_for_result(worker.get_source_view.remote(recipe, image_refs)))
        with self._cache_lock:
            return self._generated_sources.setdefault(_get_view_key(recipe), source)


def _get_view_key(recipe: Recipe) -> Hashable:
    return get_generated_source_key(recipe), recipe.full_sphere
