import asyncio
import threading
import time
from concurrent.futures import Future

import pytest
from PIL import Image

from emospace_server.core.renderer import Frame, RendererInfo
from emospace_server.engine import scheduler
from emospace_server.engine.scheduler import RenderJob, RenderScheduler
from emospace_server.recipe import Recipe


class SchedulerHarness:
    """A scheduler with a renderer that takes one step for each permit that the test releases."""

    def __init__(self, **capabilities):
        self.info = RendererInfo("harness", "", **capabilities)
        self.started, self.frames, self.closed, self.core_usage = [], [], [], []
        self.frames_at_preload, self.source_requests = [], {}
        self.scheduler, self.step_permits = RenderScheduler(self.core_usage.append), threading.Semaphore(0)

    def reserve_cache(self, recipes):
        self.reserved_moods = sorted(recipe.mood for recipe in recipes)

    def request_source(self, recipe):
        return self.source_requests.get(recipe.mood)

    def preload(self):
        self.frames_at_preload.append(list(self.frames))

    def render(self, recipe, tier):
        self.started.append(recipe.mood)
        try:
            for step in range(1, (step_count := 1 if tier == "live" else 3) + 1):
                assert self.step_permits.acquire(timeout=60)
                if recipe.mood == "fail":
                    raise MemoryError
                yield Frame(Image.new("RGB", (8, 2)), step, step_count, None)
        finally:
            self.closed.append(recipe.mood)

    def submit_job(self, author, mood, tier="live"):
        def on_frame(recipe, frame, jpeg):
            self.frames.append(f"{recipe.mood} by {recipe.model}" if mood == "named" else recipe.mood)

        job = RenderJob(
            author, Recipe(mood=mood), tier, on_frame, lambda error: self.frames.append(type(error))
        )
        self.scheduler.submit(job)

    async def start_job(self, author, mood, tier="live"):
        self.submit_job(author, mood, tier)
        await self.wait_until(lambda: mood in self.started)

    async def wait_until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.001)

    async def drain_queue(self):
        """Finish all jobs, and return every delivered frame."""
        self.step_permits.release(100)
        await self.wait_until(lambda: not self.scheduler._running and not self.scheduler._waiting)
        return self.frames


@pytest.fixture
async def harness():
    harness = SchedulerHarness()
    await harness.scheduler.load(lambda: harness)
    task = asyncio.create_task(harness.scheduler.run())
    yield harness
    task.cancel()


async def test_running_live_frame_finishes_and_only_newest_request_follows(harness):
    await harness.start_job("ann", "first")
    for mood in ("second", "third", "last"):
        harness.submit_job("ann", mood)
    assert await harness.drain_queue() == ["first", "last"]


async def test_new_request_cancels_same_authors_final(harness):
    await harness.start_job("ann", "old", "final")
    harness.submit_job("ann", "new")
    assert await harness.drain_queue() == ["new"]
    assert harness.closed == ["old", "new"]


async def test_authors_are_served_round_robin(harness):
    await harness.start_job("ann", "a1")
    for author, mood in [("ann", "a2"), ("bo", "b1"), ("cy", "c1"), ("bo", "b2")]:
        harness.submit_job(author, mood)
    assert await harness.drain_queue() == ["a1", "b2", "a2", "c1"]


async def test_cancelling_waiting_job_does_not_affect_running_job(harness):
    await harness.start_job("ann", "running", "final")
    harness.submit_job("bo", "waiting", "final")
    harness.scheduler.cancel("bo")
    harness.scheduler.cancel("an author with no job")
    assert await harness.drain_queue() == ["running"] * 3


async def test_no_frame_is_delivered_after_cancel(harness):
    await harness.start_job("ann", "running", "final")
    harness.step_permits.release()
    await harness.wait_until(lambda: harness.frames)
    harness.scheduler.cancel("ann")
    assert await harness.drain_queue() == harness.closed == ["running"]


async def test_failure_is_reported_to_its_author_and_queue_continues(harness):
    harness.submit_job("ann", "fail")
    harness.submit_job("bo", "named")
    assert await harness.drain_queue() == [MemoryError, "named by harness"]


async def test_remote_finals_run_concurrently_and_do_not_block_live_frames():
    harness = SchedulerHarness(max_concurrency=2, has_remote_finals=True)
    await harness.scheduler.load(lambda: harness)
    task = asyncio.create_task(harness.scheduler.run())
    for author in ("ann", "bo"):
        await harness.start_job(author, author, "final")
    harness.submit_job("cy", "third", "final")
    await harness.start_job("di", "drag")
    harness.submit_job("di", "release", "final")
    assert harness.started == ["ann", "bo", "drag"]
    frames = await harness.drain_queue()
    assert sorted(frames) == sorted(["drag", *3 * ["ann", "bo", "third", "release"]])
    assert frames.index("drag") < frames.index("release")
    task.cancel()


async def test_core_usage_is_set_for_each_job(harness):
    harness.scheduler.submit(
        RenderJob("ann", Recipe(mood="first"), "live", lambda *_: None, pytest.fail, uses_all_cores=True)
    )
    harness.submit_job("bob", "second", "final")
    await harness.drain_queue()
    assert harness.core_usage == [True, False]


async def test_preload_starts_once_after_first_picture(harness, monkeypatch):
    monkeypatch.setattr(scheduler, "PRELOAD_IDLE_S", 0.001)
    await harness.start_job("ann", "first")
    await asyncio.sleep(0.02)
    assert not harness.frames_at_preload
    await harness.drain_queue()
    await harness.wait_until(lambda: harness.frames_at_preload)
    harness.submit_job("ann", "second")
    await harness.drain_queue()
    await asyncio.sleep(0.02)
    assert harness.frames_at_preload == [["first"]]


async def test_cache_is_reserved_for_latest_recipe_of_each_active_author(harness):
    for author, mood in [("ann", "first"), ("bob", "second"), ("ann", "third")]:
        harness.submit_job(author, mood)
        await harness.drain_queue()
    assert harness.reserved_moods == ["second", "third"]
    harness.scheduler._active_recipes.expire(time.monotonic() + scheduler.ACTIVE_AUTHOR_S)
    harness.submit_job("bob", "fourth")
    await harness.drain_queue()
    assert harness.reserved_moods == ["fourth"]


async def test_final_waits_for_its_source_without_occupying_the_render_thread(harness):
    harness.source_requests = requests = {"generated": Future(), "refused": Future()}
    for author, mood in (("ann", "generated"), ("bo", "refused")):
        harness.submit_job(author, mood, "final")
    await harness.start_job("cy", "local", "final")
    assert harness.scheduler.is_awaiting_source("ann") and not harness.scheduler.is_awaiting_source("cy")
    requests["generated"].set_result(None)
    requests["refused"].set_exception(TimeoutError())
    assert await harness.drain_queue() == [*["local"] * 3, *["generated"] * 3, TimeoutError]
    assert harness.started == ["local", "generated"]
