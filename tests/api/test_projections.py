"""`--projection` and `--fov` in the commands, and their keywords in the Python API."""

from pathlib import Path

import pytest
from PIL import Image

import emospace
from emospace_server.core.geometry import SPHERE_FOV
from emospace_server.panorama import xmp
from emospace_server.panorama.encoding import read_embedded_recipe
from tests.panorama.image_helpers import create_gpano_packet, create_test_sphere, create_textured_sphere


@pytest.fixture(autouse=True)
def photo_file(empty_working_directory):
    create_textured_sphere().crop((100, 60, 400, 160)).save("photo.png")


def test_export_reports_its_assumption_and_applies_an_override(run_cli, capsys):
    assert not run_cli("export", "photo.png", "-o", "a.jpg")
    assert (
        "a flat photo, and taken to span 180° by 60°. Pass --projection or --fov" in capsys.readouterr().out
    )
    assert not run_cli("export", "photo.png", "--projection", "Cylinder", "--fov", "360X90", "-o", "b.jpg")
    assert "read as a cylindrical panorama that spans 360° by 90°." in capsys.readouterr().out
    exported = emospace.read("b.jpg")
    assert (exported.fov.horizontal, exported.fov.vertical, exported.notes) == (360, 90, ())


def test_export_levels_the_pose_and_keeps_the_initial_view():
    view = {"PoseHeadingDegrees": "90", "InitialViewHeadingDegrees": "200", "InitialViewPitchDegrees": "-7.5"}
    packet = create_gpano_packet(720, 360, 0, 0, PoseRollDegrees=25, CaptureSoftware="a camera", **view)
    create_test_sphere().save("tilted.jpg", xmp=packet)
    emospace.read("tilted.jpg").export("level.jpg")
    with Image.open("level.jpg") as image:
        properties = xmp.parse_properties(image.info["xmp"], xmp.GPANO_NAMESPACE)
    assert view.items() <= properties.items() and not {"PoseRollDegrees", "CaptureSoftware"} & {*properties}


@pytest.mark.slow
def test_generate_stores_the_override_and_from_restores_it(run_cli, capsys):
    arguments = ["generate", "--image", "photo.png"]
    assert not run_cli(*arguments, "--emotion", "awe", "--fov", "120", "-o", "a.png")
    assert "taken to span 120° by 40°. Pass --projection" in capsys.readouterr().out
    assert str(read_embedded_recipe(Path("a.png")).fov) == "120"
    assert not run_cli(*arguments, "--from", "a.png", "-o", "b.png")
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


def test_each_override_has_its_own_cached_source():
    model = emospace.load("pocket")
    photo = model.generate(emotion="awe", image="photo.png", sharp=True)
    strip = model.remix(photo, projection="equirect", fov=(300, 100))
    assert (photo.fov.horizontal, strip.fov.horizontal) == (180, 300)
    assert model.remix(strip, projection=None).image == photo.image
    assert emospace.read("photo.png", fov=SPHERE_FOV).fov == SPHERE_FOV


@pytest.mark.parametrize(
    "command",
    [
        ["generate", "--emotion", "awe", "--image", "photo.png"],
        ["sheet", "--image", "photo.png"],
        ["export", "photo.png"],
    ],
)
def test_invalid_override_is_rejected_before_a_model_loads(command, run_cli, monkeypatch):
    monkeypatch.setattr("emospace_server.engine.factory.create_renderer", None)
    assert "got a 300×100 image" in run_cli(*command, "--projection", "cubemap", "-o", "a.png")
    assert "fov: expected WIDTHxHEIGHT" in run_cli(*command, "--fov", "wide", "-o", "a.png")
    assert not Path("a.png").exists()
