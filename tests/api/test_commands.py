"""Tests of the `export`, `batch` and `sheet` commands."""

from pathlib import Path

import pytest
from PIL import ExifTags, Image

import emospace
from emospace_server.api.batch_csv import read_recipes
from emospace_server.api.image_store import InputImageStore
from emospace_server.api.sheet_layout import compute_sheet_layout
from emospace_server.panorama.contact_sheets import CELL_GAP
from emospace_server.recipe import Point, Recipe
from tests.fakes import compute_mood_color
from tests.panorama.image_helpers import create_gpano_packet, create_test_sphere

PLAIN_CSV = 'scene,emotion,intensity,seed,full_sphere\na lake,"awe:0.7, fear:0.3",0.5,3,no\na coast,calm,,,\n'


def read_directory_files(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("format", "output"),
    [("equirect", "a.jpg"), ("equirect", "a.png"), ("equirect", "a.webp"), ("unity", "a")],
)
def test_export_strips_location_metadata(fake_cli, format, output):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET"
    create_test_sphere().save(
        "in.jpg", exif=exif, comment="SECRET", xmp=create_gpano_packet(720, 360, 0, 0) + b"<!--SECRET-->"
    )
    assert not fake_cli("export", "in.jpg", "--format", format, "-o", f"out/{output}")
    assert Path("in.jpg").read_bytes().count(b"SECRET") == 3
    assert read_directory_files("out") and not any(
        b"SECRET" in data for data in read_directory_files("out").values()
    )


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["export", "sky/pz.png", "-o", "sky/../sky/pz.png"], "is an input"),
        (["export", "sky/pz.png", "--format", "cubemap", "-o", "sky"], "is an input"),
        (["export", "sky/pz.png", "--format", "unity", "-o", "moods.csv"], "is a file"),
        (["export", "sky/pz.png", "-o", "sky"], "must end in"),
        (["export", "sky/pz.png", "--format", "cubemap", "-o", "cube.png"], "must be a directory"),
        (["sheet", "sky/pz.png", "-o", "a.png"], "as the image"),
        (["export", "moods.csv", "--format", "unity", "-o", "new"], "not a JPEG"),
        (["sheet", "--image", "sky/pz.png", "-o", "sky/pz.png"], "is an input"),
        (["sheet", "--over", "intensities", "-o", "a.png"], "needs at least one emotion"),
        (["sheet", "--over", "plane", "--steps", "99", "-o", "a.png"], "from 2 to 16"),
        (["sheet", "--steps", "3", "-o", "a.png"], "steps applies only"),
        (["sheet", "--emotion", "awe", "--emotion", "awe:-1", "-o", "a.png"], "the weight"),
        (["batch", "moods.csv", "-o", "sky"], "is an input"),
    ],
)
def test_invalid_command_reports_cause_and_changes_no_files(fake_cli, arguments, expected_error):
    Path("sky").mkdir()
    create_test_sphere().save("sky/pz.png")
    Path("moods.csv").write_text("emotion,image,name\nawe,sky/pz.png,pz\n")
    initial_state = read_directory_files()
    assert expected_error in fake_cli(*arguments) and read_directory_files() == initial_state


@pytest.mark.parametrize("directory", ["old", "new"])
def test_full_disk_leaves_no_partial_directory(fake_cli, monkeypatch, directory):
    create_test_sphere().save("in.png")
    fake_cli("export", "in.png", "--format", "cubemap", "-o", "old")
    create_test_sphere().rotate(180).save("in.png")
    initial_state = read_directory_files(), set(Path().rglob("*"))

    def write_until_disk_full(path, data):
        path.write_bytes(data)
        if path.name == "py.png":
            raise OSError("No space left on device")

    monkeypatch.setattr("emospace_server.utils.files.write_file_atomic", write_until_disk_full)
    assert "No space" in fake_cli("export", "in.png", "--format", "cubemap", "-o", directory)
    assert (read_directory_files(), set(Path().rglob("*"))) == initial_state


def test_export_preserves_other_files_in_directory(fake_cli, capsys):
    create_test_sphere().crop((0, 0, 300, 200)).save("in.png")
    assert not fake_cli("export", "in.png", "--format", "cubemap", "-o", ".")
    assert len(read_directory_files()) == 7 and "taken to span 90° by 60°" in capsys.readouterr().out


def test_batch_resumes_across_csv_dialects(fake_cli, capsys):
    Path("a.csv").write_text(PLAIN_CSV)
    rows = "Seed;Mood;Full sphere;Scene;Intensity;Notes\r\n;calm;;a coast;;x\r\n;;;;;\r\n"
    rows += "3;awe:0.7, fear:0.3;FALSE;a lake;0,5;\r\n0;joy;;../a coast;1;\r\n"
    Path("b.csv").write_text(f"\ufeffMy moods\r\n\r\n{rows}", encoding="utf-8", newline="")
    assert not fake_cli("batch", "a.csv", "-o", "out") and not fake_cli("batch", "b.csv", "-o", "out")
    assert "Made 1 with fake, and kept 2" in capsys.readouterr().out
    (lake,) = Path("out").glob("a-lake-awe-*.png")
    expected_recipe = Recipe(scene="a lake", mood="awe:0.7, fear:0.3", intensity=0.5, seed=3, model="fake")
    assert emospace.read(lake).recipe == expected_recipe and len(read_directory_files("out")) == 3


@pytest.mark.parametrize(
    ("csv_text", "expected_error"),
    [
        ("scene\na lake", "header with the columns emotion"),
        ("emotion", "no recipes"),
        ("emotion,intensty\nawe,1", "did you mean intensity"),
        ("emotion,model\nawe,klein", "--model"),
        ("emotion,mood\nawe,fear", "two columns"),
        ("emotion,intensity\nawe,1\nawe,2", "line 3: intensity"),
        ("emotion;seed\nawe;1.000", "line 2: seed '1.000' is ambiguous"),
        ("emotion,seed\nawe,1.23457E+09", "line 2: seed must be an integer"),
        ('scene,emotion\na lake,"quiet dread\na coast,joy', "line 2: the quote is never closed"),
        ("scene,emotion,name\na lake,70% awe, 30% dread", 'put the mix in quotes: "70% awe, 30% dread"'),
        ("emotion,note\nawe:0.7, dread", "put the mix in quotes"),
        ("scene,emotion\na lake,#N/A", "line 2: emotion is the formula error '#N/A'"),
        ("scene,emotion\na lake,0", "line 2: emotion must be a text description, got '0'"),
        ("scene,emotion\nNA,awe", "line 2: scene must be a text description, got 'NA'"),
        ("emotion,projection\nawe,round", "line 2: projection must be one of equirect"),
        ("emotion,fov\nawe,360x90", "line 2: fov 360x90 describes an input image"),
        ("emotion\nawe\nawe:-1", "line 3: the weight"),
        ("emotion,place\nawe,garden.JPG", "line 2: scene must be a text description"),
        ("emotion,prompt\nawe,a desert", "only adds to a scene"),
        ('emotion,image\nawe,"""~gone.jpg"""', "line 2: ~gone.jpg: there is no such file"),
        ("emotion,sharp\nawe,maybe", "yes or no"),
        ("emotion,valence,arousal\nawe,1,1", "either an emotion"),
        ("valence,arousal\n1,", "both valence and arousal"),
        ("emotion,name\nawe,a\nfear,A.png", "line 3: an earlier row"),
        ("emotion,name\nawe,../a", "file name of at most 200 bytes"),
        ("emotion,name\nawe,contour\nawe,Nul.png", "line 3: name cannot be Nul.png"),
        ("emotion,image\nawe,\nawe,gone.jpg", "line 3: gone.jpg: there is no such file"),
    ],
)
def test_batch_validates_csv_before_rendering(fake_cli, csv_text, expected_error):
    Path("moods.csv").write_text(csv_text)
    assert expected_error in fake_cli("batch", "moods.csv", "-o", "out") and not Path("out").exists()


@pytest.mark.parametrize(
    "csv_text",
    [
        "Emotion,\nscene,emotion\na lake,awe\na coast,joy",
        "scene,emotion\na lake,awe\nscene,emotion\na coast,joy",
    ],
)
def test_batch_does_not_render_header_rows(fake_cli, csv_text):
    Path("moods.csv").write_text(csv_text)
    assert not fake_cli("batch", "moods.csv", "-o", "out")
    assert sorted(emospace.read(path).recipe.mood for path in Path("out").iterdir()) == ["awe", "joy"]


def test_batch_reads_projection_and_fov(fake_cli):
    create_test_sphere().save("in.png")
    Path("moods.csv").write_text("emotion,photo,Projection,FOV,name\nawe,in.png,Cylinder,360x90,a")
    [recipe] = read_recipes(Path("moods.csv"), Path("out"), InputImageStore())[0].values()
    assert (recipe.projection, str(recipe.fov)) == ("cylinder", "360x90")


def test_plane_sheet_has_valence_rightward_and_arousal_upward(fake_cli):
    assert not fake_cli("sheet", "--over", "plane", "--steps", "2", "-o", "plane.png")
    with Image.open("plane.png") as sheet:
        assert sheet.getpixel((sheet.width - 2 * CELL_GAP, 2 * CELL_GAP)) == compute_mood_color(
            Point(valence=1, arousal=1)
        )
        assert sheet.getpixel((2 * CELL_GAP, sheet.height - 100)) == compute_mood_color(
            Point(valence=-1, arousal=-1)
        )


def test_intensity_sheet_has_one_column_per_emotion():
    layout = compute_sheet_layout(Recipe(mood="calm", seed=7), "intensities", ["awe", "fear", "joy"], None)
    assert [
        (recipe.mood, recipe.intensity, recipe.seed) for recipe, _ in layout.cells[1 :: layout.column_count]
    ] == [("fear", intensity, 7) for intensity in (0, 0.5, 1, 1.5)]
