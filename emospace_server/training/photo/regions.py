"""Training examples, and the weak labels of real photos: rectangles that are known to hold one class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emospace_server import ASSETS
from emospace_server.errors import InputError
from emospace_server.panorama.decoding import read_image_file
from emospace_server.pipelines.atmosphere.photo.channels import Channel
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane
from emospace_server.training.labeled_images import find_images
from emospace_server.utils.csv import read_table

BUNDLED_REGIONS_PATH = ASSETS / "photo" / "regions.csv"
# The channel of each column of rectangles. A window is part of a structure, and the others are disjoint.
RECTANGLE_CHANNELS = {
    "ground": Channel.GROUND,
    "water": Channel.WATER,
    "foliage": Channel.FOLIAGE,
    "structure": Channel.STRUCTURE,
    "window": Channel.WINDOW,
}
REGION_COLUMNS = ("file", "setting", "sky_end", "land_start", *RECTANGLE_CHANNELS)
SETTINGS = ("outdoor", "upright", "interior")  # "upright" is outdoors, without level ground
MAX_PHOTO_SIZE = (1024, 1024)


@dataclass(frozen=True, eq=False)
class PhotoExample:
    """RGB `pixels` (H, W, 3) with their `targets` (H, W, len(Channel)), which are NaN where unknown."""

    pixels: Plane
    targets: FloatArray


def read_labeled_photos(directories: Sequence[Path], regions_path: Path) -> Iterator[PhotoExample]:
    """Yield each image under `directories` that has a row in the CSV file `regions_path`."""
    rows = {row["file"].casefold(): row.cells for row in read_table(regions_path, REGION_COLUMNS)}
    for directory in directories:
        paths = [path for path in find_images(directory) if path.name.casefold() in rows]
        if not paths:
            raise InputError(f"{regions_path} names no image in {directory}; label them with --regions")
        for path in paths:
            image = read_image_file(path)[1]
            image.thumbnail(MAX_PHOTO_SIZE)
            try:
                targets = rasterize_regions(rows[path.name.casefold()], image.height, image.width)
            except ValueError as error:
                raise InputError(f"{regions_path}, file {path.name}: {error}") from None
            yield PhotoExample(np.asarray(image), targets)


def rasterize_regions(row: dict[str, str], height: int, width: int) -> FloatArray:
    """Convert a row of the regions file, which docs/photos.md describes, to targets."""
    if (setting := row["setting"]) not in SETTINGS:
        raise ValueError(f"setting is {setting!r}; expected one of {', '.join(SETTINGS)}")
    sky_end, land_start = (
        _parse_percentages(name, row[name], [height])[0] for name in ("sky_end", "land_start")
    )
    if sky_end > land_start:
        raise ValueError(f"sky_end is {row['sky_end']}, below land_start, {row['land_start']}; swap them")
    targets = np.full((height, width, len(Channel)), np.nan, np.float32)
    targets[..., Channel.INTERIOR] = setting == "interior"
    targets[:sky_end, :, Channel.SKY] = 1
    targets[land_start:, :, Channel.SKY] = 0
    ground_start = {"outdoor": max(sky_end, land_start - height // 12), "interior": height // 2}
    targets[: ground_start.get(setting, height), :, Channel.GROUND] = 0
    for name, channel in RECTANGLE_CHANNELS.items():
        targets[: sky_end if row[name] or channel == Channel.GROUND else height, :, channel] = 0
    for name, channel in RECTANGLE_CHANNELS.items():
        for rectangle in filter(None, row[name].split("/")):
            left, top, right, bottom = _parse_percentages(name, rectangle.strip(), [width, height] * 2)
            region = targets[top:bottom, left:right]
            if channel == Channel.STRUCTURE:
                region[..., [Channel.GROUND, Channel.WATER, Channel.FOLIAGE]] = 0
            elif channel != Channel.WINDOW:
                region[..., list(RECTANGLE_CHANNELS.values())] = 0
            region[..., channel] = 1
    if row["window"]:  # a structure's rectangles include its windows, so the rest of it has none
        is_wall = (targets[..., Channel.STRUCTURE] == 1) & np.isnan(targets[..., Channel.WINDOW])
        targets[is_wall & (targets[..., Channel.WINDOW] == 1).any(), Channel.WINDOW] = 0
    return targets


def _parse_percentages(column: str, text: str, lengths: list[int]) -> list[int]:
    """Convert the percentages in `text` to pixels, each of the corresponding item of `lengths`."""
    values = text.split()
    if len(values) != len(lengths) or not all(value.isdecimal() and int(value) <= 100 for value in values):
        raise ValueError(f"{column} is {text!r}; expected {len(lengths)} integers from 0 to 100")
    return [int(value) * length // 100 for value, length in zip(values, lengths, strict=True)]
