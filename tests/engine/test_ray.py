"""The Ray renderer, on a real two-core cluster on loopback."""

import asyncio
import io
import json
import shutil
import socket
from contextlib import closing
from ipaddress import ip_address

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from emospace_server.backbones.pocket import BUNDLED_PATH
from emospace_server.core.config import RenderConfig
from emospace_server.core.renderer import render_final_frame
from emospace_server.engine.batch import run_batch
from emospace_server.engine.factory import create_renderer, list_portable_model_files
from emospace_server.engine.ray.address import connect_to_cluster
from emospace_server.engine.ray.local_cluster import start_local_cluster
from emospace_server.engine.scheduler import RenderJob, RenderScheduler
from emospace_server.errors import InputError, ModelError
from emospace_server.panorama.encoding import read_embedded_recipe, to_jpeg
from emospace_server.pipelines.relight.estimator import LightingEstimator
from emospace_server.recipe import Recipe
from emospace_server.utils.files import compute_digest
from tests import tiny
from tests.servers import wait_until

PHOTO = to_jpeg(Image.effect_mandelbrot((800, 200), (-2, -1, 1, 1), 30).convert("RGB"))
load_image = {compute_digest(PHOTO): PHOTO}.__getitem__


def write_lora(path, input_width=768, output_width=192):
    """Write a LoRA for a FLUX feed-forward layer. The default widths are pocket's."""
    generator = torch.Generator().manual_seed(0)
    key = "transformer.transformer_blocks.0.ff.net.2.lora_{}.weight"
    down, up = torch.randn(4, input_width, generator=generator), torch.ones(output_width, 4).triu() / 9
    save_file({key.format("A"): down, key.format("B"): up}, path)
    return f"{path}:0.5"


def is_within_rounding(actual, expected):
    """A worker uses another thread count, so its rounding can differ by one level."""
    return np.abs(np.asarray(actual, np.int16) - np.asarray(expected, np.int16)).max() <= 1


def list_child_processes():
    return psutil.Process().children(recursive=True)


def render_live_image(renderer, recipe):
    return next(renderer.render(recipe, "live")).image


async def render_through_scheduler(renderer, recipes):
    """Submit each recipe as a separate author, and return their last frames."""
    scheduler, futures = RenderScheduler(), [asyncio.Future() for _ in recipes]
    await scheduler.load(lambda: renderer)
    task = asyncio.create_task(scheduler.run())
    for recipe, future in zip(recipes, futures, strict=True):

        def on_frame(_recipe, frame, _jpeg, future=future):
            future.set_result(frame)

        scheduler.submit(RenderJob(future, recipe, "final", on_frame, future.set_exception))
    frames = await asyncio.gather(*futures)
    task.cancel()
    return frames


@pytest.mark.slow
def test_cluster_matches_local_renderer_and_survives_worker_loss(tmp_path):
    """A single test, because a cluster takes seconds to start. Only its last worker imports torch."""
    with start_local_cluster(2) as address:
        local, remote = (
            create_renderer(RenderConfig("atmosphere", ray=ray), load_image) for ray in (None, address)
        )
        info, pool = remote.info, remote.pipeline.pool
        assert (info.model_id, info.max_concurrency, info.generates_scenes) == (local.info.model_id, 2, False)
        ray_processes = [child for child in list_child_processes() if "ray" in str(child.cmdline())]
        peers = [connection.raddr for child in ray_processes for connection in child.net_connections()]
        hosts = [ip_address(peer.ip.removeprefix("::ffff:")) for peer in peers if peer]
        assert hosts and all(host.is_loopback for host in hosts)
        assert not any(
            "--modules-to-load=UsageStatsHead" in child.cmdline() for child in list_child_processes()
        )

        rain_recipe = Recipe(mood="awe", scene="a mountain lake", atmosphere={"rain": 1})
        recipes = {
            tmp_path / f"{number}.png": rain_recipe.with_changes(intensity=number / 2) for number in (1, 2, 3)
        }
        for result in run_batch(remote, recipes, progress=False):
            assert (
                read_embedded_recipe(result.path)
                == result.recipe
                == recipes[result.path].with_changes(model=info.model_id)
            )
            image = Image.open(io.BytesIO(result.path.read_bytes()))
            assert is_within_rounding(image, render_final_frame(local, result.recipe).image)

        with pytest.raises(InputError, match="mix"):  # raised on a worker
            run_batch(remote, {tmp_path / "invalid.png": Recipe(mood="awe:0, fear:0")}, progress=False)
        with pool.acquire_worker(None), pool.acquire_worker(None):  # live frames need no worker
            assert render_live_image(remote, rain_recipe) == render_live_image(local, rain_recipe)

        original_workers = set(pool._idle_workers)
        next(child for child in list_child_processes() if "ray::RenderWorker" in str(child.cmdline())).kill()
        recipes = [rain_recipe.with_changes(mood=mood) for mood in ("fear", "joy", "awe")]
        frames = asyncio.run(render_through_scheduler(remote, recipes))
        for frame, recipe in zip(frames, recipes, strict=True):
            assert is_within_rounding(frame.image, render_final_frame(local, recipe).image)
        wait_until(lambda: len(pool._idle_workers) == 2, "a replacement worker")
        assert len(set(pool._idle_workers) - original_workers) == 1

        remote = pool = None  # releases the cores, as between an evaluation's models
        assert_remote_backbone_matches_local(address, tmp_path)


def assert_remote_backbone_matches_local(address, tmp_path):
    model = tiny.get_model_directory("flux-schnell")
    settings = json.loads((model / "transformer" / "config.json").read_bytes())
    width = settings["num_attention_heads"] * settings["attention_head_dim"]
    loras = (write_lora(tmp_path / "style.safetensors", 4 * width, width),)
    local, remote = (
        create_renderer(RenderConfig(str(model), loras=loras, ray=ray), load_image) for ray in (None, address)
    )
    assert remote.info.model_id == local.info.model_id and "lora" in remote.info.model_id
    photo_recipe = Recipe(mood="awe", image=compute_digest(PHOTO))
    with closing(remote.render(photo_recipe)) as cancelled:  # the worker fetches the photo from this process
        assert is_within_rounding(next(cancelled).image, next(local.render(photo_recipe)).image)
    first = Recipe(scene="a lake", mood="awe")
    expected, actual = render_final_frame(local, first), render_final_frame(remote, first)
    assert remote.info.generates_scenes and actual.trace == expected.trace
    assert is_within_rounding(actual.image, expected.image)
    edit = actual.complete_recipe(first, remote.info.model_id).remix(mood="fear")
    with remote.pipeline.pool.acquire_worker(None):
        assert is_within_rounding(render_live_image(remote, edit), render_live_image(local, edit))
    remote.pipeline._generated_sources.clear()  # as after a restart
    assert is_within_rounding(render_live_image(remote, edit), render_live_image(local, edit))


def test_invalid_or_closed_address_is_rejected():
    for address in ("local", "127.0.0.1", "127.0.0.1:port", "http://127.0.0.1:1"):
        with pytest.raises(InputError, match="takes HOST:PORT"):
            connect_to_cluster(address)
    with socket.socket() as unlistening, pytest.raises(InputError, match="cannot join a Ray cluster"):
        unlistening.bind(("127.0.0.1", 0))
        connect_to_cluster(f"127.0.0.1:{unlistening.getsockname()[1]}")


def test_workers_get_gpus_unless_model_runs_on_cpu():
    from emospace_server.engine.ray.pool import allocate_workers

    free_resources = {"CPU": 64, "GPU": 8, "memory": 30e9}
    assert allocate_workers(free_resources, "any") == (8, {"num_gpus": 1, "num_cpus": 1})
    assert allocate_workers(free_resources, "cpu") == (20, {"num_cpus": 1})
    with pytest.raises(ModelError, match="no free core"):
        allocate_workers({"memory": 30e9}, "cpu")


def test_payload_carries_config_files(tmp_path, renderer):
    from emospace_server.engine.ray.worker import WorkerPayload

    model = shutil.copytree(BUNDLED_PATH, tmp_path / "own")
    config = RenderConfig(
        str(model), model / "steering.safetensors", loras=(write_lora(tmp_path / "a.safetensors"),)
    )
    (worker_directory := tmp_path / "worker").mkdir()
    unpacked = WorkerPayload.from_config(config, list_portable_model_files(config)).unpack_files(
        worker_directory
    )
    paths = (unpacked.model, unpacked.steering, *unpacked.loras)
    assert all(str(path).startswith(str(worker_directory)) for path in paths)
    actual, expected = (LightingEstimator.load(each, renderer.reader) for each in (unpacked, config))
    assert actual.model_id == expected.model_id
