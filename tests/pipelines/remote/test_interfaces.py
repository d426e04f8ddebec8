"""`--model openai` through the CLI, the Python API, a batch, a study's stimuli and the server."""

import signal
import sys
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import emospace
from emospace_server import protocol as p
from emospace_server.panels.widgets import Panel
from emospace_server.pipelines.atmosphere import framing
from emospace_server.pipelines.atmosphere.photo.landscape import PhotoLandscape
from emospace_server.pipelines.remote.pipeline import PREVIEW_NOTE
from emospace_server.study.preparation.initialization import initialize_study
from tests.pipelines.atmosphere.photo.synthetic_photos import predict_by_color
from tests.pipelines.remote.mock_service import API_KEY, create_error, create_image_file
from tests.servers import LoopbackServer, wait_until

SCENE = "a meadow with a dragon"


@pytest.fixture(scope="module", autouse=True)
def shared_analysis():
    """Analyze each image once, by its colors. Only the server's test runs the real network."""
    landscapes = {}

    def load_cached_landscape(panorama):
        key = panorama.image.reduce(16).tobytes()
        return landscapes.get(key) or landscapes.setdefault(key, PhotoLandscape(panorama, predict_by_color))

    with mock.patch.object(framing, "load_photo_landscape", load_cached_landscape):
        yield


@pytest.fixture(autouse=True)
def small_images(service):
    service.create_image_file = lambda width, height: create_image_file(width // 6, height // 6)


def find_files_with_key(directory):
    return [path for path in directory.rglob("*") if path.is_file() and API_KEY.encode() in path.read_bytes()]


def test_cli_and_python_api_share_one_request(service, run_cli, capsys, tmp_path):
    assert not run_cli("generate", SCENE, "--emotion", "serenity", "--model", "openai", "-o", "first.png")
    output = capsys.readouterr().out
    assert "sends the scene's text" in output and "generated this scene" in output
    assert not any(text in output for text in (API_KEY, "cannot show", "your picture", "--projection"))
    assert "name that model with --model" in run_cli("generate", "--from", "first.png", "-o", "second.png")

    model, first = emospace.load("openai"), emospace.read("first.png")
    assert first.recipe.model.startswith("openai:gpt-image") and first.recipe.image is None
    assert np.array_equal(model.remix(first).image, Image.open("first.png").convert("RGB"))
    night = model.generate(SCENE, "serenity", atmosphere={"sun_elevation": -20})
    assert night.image.size == (2048, 512) and np.mean(night.image) < 0.6 * np.mean(first.image)
    assert len(service.requests) == 1 and not find_files_with_key(tmp_path)


def test_batch_stops_at_a_failure_and_resumes(service, run_cli, tmp_path):
    (tmp_path / "rows.csv").write_text(f"scene,emotion\n{SCENE},awe\n{SCENE},fear\n{SCENE},joy\n")
    arguments, service.responses = ("batch", "rows.csv", "-o", "out", "--model", "openai"), [None]
    assert "may have been charged" in run_cli(*arguments)
    assert len(service.requests) == 1
    assert not run_cli(*arguments)
    assert len(service.requests) == 2 and len({path.read_bytes() for path in tmp_path.glob("out/*")}) == 3


def test_stimuli_are_generated_once(service, run_cli, tmp_path):
    initialize_study(tmp_path / "study")
    path = tmp_path / "study" / "stimuli.csv"
    header, *rows = path.read_text("utf-8").splitlines()
    singles = [row for row in rows if row.startswith("single")]
    path.write_text("\n".join([header, *(row for row in rows if row not in singles[1:])]), "utf-8")
    arguments = "study", "stimuli", "study", "--model", "openai"
    assert "takes no unsteered baseline" in run_cli(*arguments) and not service.requests
    for _ in range(2):
        assert not run_cli(*arguments, "--set", "singles")
    (image_path,) = tmp_path.glob("study/**/single-01.png")
    assert emospace.read(image_path).recipe.model.startswith("openai:") and len(service.requests) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_server_serves_other_authors_during_a_request_and_stores_it_at_exit(
    service, scene_directory, tmp_path
):
    service.responses = [create_error(400, "Rejected", "moderation_blocked")]
    with (
        LoopbackServer(tmp_path / "data", "--model", "openai", real=True) as server,
        server.connect_client() as author,
    ):
        with pytest.raises(p.Refusal, match="refused this scene"):
            author.wait(p.Final)
        author.render("awe", scene=SCENE)
        author.sculpt("fear")
        assert len(service.requests) == 2

        service.gate.clear()
        author.send(p.Prompt(job="waiting", scene="a mountain lake"))
        author.wait(p.Status, lambda status: "image service" in status.text)
        with server.connect_client() as other_author:  # its opening scene is the same
            other_author.render("joy", scene=SCENE)
            other_author.sculpt("awe")
        author.sculpt("sadness")  # cancels the final
        author.wait(Panel, lambda panel: PREVIEW_NOTE in panel.model_dump_json())
        wait_until(lambda: len(service.requests) == 3)

        server.process.send_signal(signal.SIGINT)
        server.wait_for_output("Waiting to store")
        service.gate.set()
        assert server.wait_for_exit() == 0
    assert len(service.requests) == 3 and len(list(scene_directory.glob("*.png"))) == 2
    assert API_KEY not in server.output and not find_files_with_key(tmp_path)
