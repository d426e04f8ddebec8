"""The table columns that describe a recipe. Batches and a study's stimuli share them."""

import re
from contextlib import suppress
from functools import lru_cache, partial
from typing import get_args

from emospace_server.emotion.mixes import split_mood
from emospace_server.errors import InputError
from emospace_server.panorama.decoding import INPUT_SUFFIXES, prefix_errors
from emospace_server.recipe import MAX_INTENSITY, MAX_SEED, Projection
from emospace_server.utils.csv import CsvRow
from emospace_server.utils.table_schema import Column

# Missing-value markers, numbers (a formula that reads an empty cell gives 0), and comment lines.
PLACEHOLDER_CELL_PATTERN = re.compile(r"NA|[Nn]/[Aa]|NaN|nan|NULL|null|None|TRUE|FALSE|[-−–—+\d.,/%? ]+|# .*")


def validate_scene_text(scene: object) -> None:
    """Raise InputError if `scene` looks like an image file name.

    Used as a prompt, "garden.jpg" would silently produce an unrelated garden.
    """
    if isinstance(scene, str) and scene.strip(" \"'“”").lower().endswith(INPUT_SUFFIXES):
        raise InputError(f"scene must be a text description, got {scene[-60:]!r}; pass a file as the image")


def parse_description(row: CsvRow, column: str) -> str:
    """Return a cell that a model reads as text. Raise `InputError` for a number or a missing-value marker."""
    if PLACEHOLDER_CELL_PATTERN.fullmatch(text := row[column]):
        raise row.create_error(
            f"{column} must be a text description, got {text[:20]!r}; enter words, or leave the cell empty"
        )
    return text


def parse_scene(row: CsvRow, column: str) -> str:
    """Return a scene's text. Raise `InputError` if it is a file name."""
    scene = parse_description(row, column)
    with prefix_errors(row.location):
        validate_scene_text(scene)
    return scene


def parse_mood(row: CsvRow, column: str) -> str:
    """Return a mood's text. Raise `InputError` if it is invalid, or is a mix that a separator has split."""
    mood = parse_description(row, column)
    with prefix_errors(row.location):
        part_count = _count_mood_parts(mood)
    next_cell, joined_part_count = row.get_next_cell(column), 1
    if part_count == 1 and next_cell and re.search(r"\d", mood):
        with suppress(InputError):
            joined_part_count = _count_mood_parts(f"{mood}, {next_cell}")
    if joined_part_count > 1:
        raise row.create_error(
            f"{column} {mood[:40]!r} seems to continue in the next cell; "
            f'put the mix in quotes: "{mood[:40]}, {next_cell[:40]}"'
        )
    return mood


@lru_cache(maxsize=1024)
def _count_mood_parts(mood: str) -> int:
    return len(split_mood(mood))


def parse_projection(row: CsvRow, column: str) -> str:
    """Return a `Projection`, given in any letter case."""
    if (projection := re.sub("[ _]", "-", row[column].lower())) not in get_args(Projection):
        raise row.create_error(
            f"{column} must be one of {', '.join(get_args(Projection))}, got {row[column][:20]!r}"
        )
    return projection


RECIPE_COLUMNS = (  # each name is a field of `Recipe`
    Column("image", ["picture", "photo"]),
    Column("projection", parse=parse_projection),
    Column("fov", ["field of view"]),
    Column("intensity", parse=partial(CsvRow.parse_number, minimum=0, maximum=MAX_INTENSITY)),
    Column("seed", parse=partial(CsvRow.parse_integer, minimum=0, maximum=MAX_SEED)),
)
