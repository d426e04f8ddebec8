import numpy as np
import pytest
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

from emospace_server.pipelines.atmosphere.photo.channels import Channel
from emospace_server.pipelines.atmosphere.photo.network import BUNDLED_HEAD_PATH, PhotoNetwork
from emospace_server.training.photo.augmentation import add_objects, crop_class
from emospace_server.training.photo.regions import (
    BUNDLED_REGIONS_PATH,
    REGION_COLUMNS,
    PhotoExample,
    rasterize_regions,
)
from emospace_server.training.photo.renders import render_examples
from emospace_server.utils.csv import read_table
from tests.pipelines.atmosphere.analytic_landscape import AnalyticLandscape
from tests.pipelines.atmosphere.photo.synthetic_photos import create_pixels

HEADER = ",".join(REGION_COLUMNS)


@pytest.fixture
def train(run_cli, tmp_path):
    """Runs `emospace train photo` on a tiny encoder and two photos, with the given rows of regions."""
    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=1, image_size=28)
    Dinov2Model(config).save_pretrained(tmp_path / "encoder")
    (tmp_path / "photos").mkdir()
    Image.fromarray(create_pixels()).save(tmp_path / "photos" / "Plain.png")
    Image.new("RGB", (60, 30), "tan").save(tmp_path / "photos" / "room.png")

    def run_command(*rows):
        (tmp_path / "regions.csv").write_text("\n".join([HEADER, *rows]), encoding="utf-8")
        options = "--regions regions.csv --encoder encoder --cache cache --atmospheres 0 --steps 40"
        return run_cli("train", "photo", "photos", "-o", "head.safetensors", *options.split())

    return run_command


def test_trained_head_separates_the_sky_from_the_ground(train, tmp_path):
    assert (
        train("plain.png,outdoor,40,60,0 60 100 100,,,,", "room.png,interior,0,0,,,,0 0 50 90,9 9 30 50")
        is None
    )
    prediction = PhotoNetwork(tmp_path / "head.safetensors", str(tmp_path / "encoder"))(create_pixels())
    assert prediction.shape == (64, 128, len(Channel))
    assert prediction[:28, :, Channel.SKY].mean() > 0.8 and prediction[36:, :, Channel.SKY].mean() < 0.2
    assert "head.safetensors already exists" in train()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("other.png,outdoor,0,0,,,,,", "regions.csv names no image in photos"),
        (
            "room.png,cave,0,0,,,,,",
            "file room.png: setting is 'cave'; expected one of outdoor, upright, interior",
        ),
        ("room.png,outdoor,0,0,1 2 3,,,,", "ground is '1 2 3'; expected 4 integers from 0 to 100"),
        ("room.png,outdoor,60,40,,,,,", "sky_end is 60, below land_start, 40"),
    ],
)
def test_invalid_regions_are_refused(train, row, message):
    assert message in train(row)


def test_rendered_examples_have_sky_labels_everywhere_and_distances_on_land():
    targets = rasterize_regions(
        dict(zip(REGION_COLUMNS, ["", "outdoor", "45", "55", *[""] * 5], strict=True)), 448, 896
    )
    photos = [PhotoExample(create_pixels(), targets)]
    examples = list(render_examples(AnalyticLandscape(), 1, photos, np.random.default_rng(0)))
    assert len(examples) == 4
    for example in examples:
        sky, distance = example.targets[..., Channel.SKY], example.targets[..., Channel.LOG_DISTANCE]
        assert sky.shape == example.pixels.shape[:2] and np.isfinite(sky).all()
        assert np.isnan(distance[sky == 1]).all() and np.isfinite(distance[-1]).all()


def test_pasted_objects_replace_the_ground_labels_but_their_shadows_do_not():
    def create_example(pixels, *cells):
        row = dict(zip(REGION_COLUMNS, ["", "outdoor", "0", "0", *cells], strict=True))
        return PhotoExample(pixels, rasterize_regions(row, *pixels.shape[:2]))

    field = create_example(np.full((64, 64, 3), (0, 200, 0), np.uint8), "0 0 100 100", "", "", "", "")
    town = create_example(
        np.full((50, 50, 3), (200, 0, 0), np.uint8), "", "", "", "0 0 20 90 / 40 20 90 60", ""
    )
    wall = crop_class(town, Channel.STRUCTURE)
    assert (wall.targets[..., Channel.STRUCTURE] == 1).all()
    examples = [add_objects(field, [wall], np.random.default_rng(seed)) for seed in range(6)]
    pixels, targets = (np.stack([getattr(item, name) for item in examples]) for name in ("pixels", "targets"))
    is_wall, is_field = pixels[..., 1] == 0, pixels[..., 0] == 0
    assert is_wall.any() and (pixels[is_field][:, 1] < 150).any()
    assert not targets[is_wall, Channel.GROUND].any() and targets[is_wall, Channel.STRUCTURE].all()
    assert targets[is_field, Channel.GROUND].all()


def test_bundled_files_are_valid():
    assert BUNDLED_HEAD_PATH.stat().st_size < 1_500_000
    for row in read_table(BUNDLED_REGIONS_PATH, REGION_COLUMNS):
        assert not np.isnan(rasterize_regions(row.cells, 100, 100)[..., Channel.SKY]).all()
