"""Runs the README's `emospace` commands verbatim. test_install.py covers `make` and `emospace serve`."""

import csv
import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

import emospace
from emospace_server.cli import app
from emospace_server.emotion import refinement
from emospace_server.pipelines.relight.pipeline import RelightPipeline
from tests.doc_parser import README, extract_shell_commands
from tests.servers import LoopbackServer

README_COMMANDS = [
    arguments for executable, *arguments in extract_shell_commands(README) if executable == "emospace"
]


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_image_commands_produce_documented_files():
    outputs = {
        arguments[0]: run_cli(*arguments)
        for arguments in README_COMMANDS
        if arguments[0] not in ("serve", "study")
    }
    assert "the hush after a storm" in outputs["explain"]
    image_paths = list(Path("docs/images").iterdir())
    assert len({Image.open(path).tobytes() for path in image_paths}) == 9
    for path in image_paths:
        assert emospace.read(path).recipe.mood == path.stem.replace("-", " ")
        assert f"]({path.as_posix()})" in README.read_text("utf-8")
    assert emospace.read("coast.png").fov.horizontal == 360
    assert list(Path("CoastSkybox").glob("*.mat"))


@pytest.fixture
def small_stimuli(monkeypatch):
    """Shrink pocket's images. All but the first two are live frames, which take one step instead of four."""
    render_final, image_indices = RelightPipeline.render_final, count()

    def render_small_final(pipeline, recipe):
        *_, frame = (
            render_final(pipeline, recipe) if next(image_indices) < 2 else [pipeline.render_live(recipe)]
        )
        yield replace(frame, image=frame.image.reduce(8))

    monkeypatch.setattr(RelightPipeline, "render_final", render_small_final)
    monkeypatch.setattr(refinement, "MAX_ROUNDS", 1)


@pytest.mark.study
@pytest.mark.usefixtures("small_stimuli")
@pytest.mark.slow
def test_study_commands_produce_documented_results():
    extra_options = {
        "stimuli": ["--model", "pocket"],
        "simulate": ["--policy", "treatment"],
    }
    outputs = {
        arguments[1]: run_cli(*arguments, *extra_options.get(arguments[1], []))
        for arguments in README_COMMANDS
        if arguments[0] == "study"
    }
    study_directory = Path("mystudy").resolve()
    assert "Pictures made: 88." in outputs["stimuli"]
    assert len(list(study_directory.glob("review/*.jpg"))) == 3
    assert "Wrote 0 answers" in run_cli("study", "export", "mystudy")

    (responses_path,) = Path("tables").rglob("*responses*")
    rows = list(csv.DictReader(responses_path.read_text("utf-8").splitlines()))
    assert len(rows) == 5590
    assert {row["condition"] for row in rows if row["question"] == "accuracy"} == {"emospace"}

    results = json.loads((study_directory / "report-simulated.json").read_bytes())
    assert (results["answers"], results["participants"], results["rehearsal"]) == (5590, 26, True)
    for name in ("accuracy", "nuance"):
        choice = results["experiments"]["1"]["questions"][name]
        assert (choice["chosen"], choice["of"], choice["chose_a"]) == (520, 520, 260)
    assert "A rehearsal, not a replication" in (study_directory / "report-simulated.html").read_text("utf-8")

    with (
        LoopbackServer(study_directory.with_name("data"), "--study", study_directory, real=True) as server,
        server.connect_client() as client,
    ):
        assert client.welcome.role == "participant"
