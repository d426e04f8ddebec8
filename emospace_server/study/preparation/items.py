"""The stimulus list (stimuli.csv), and the paths of its images before the freeze."""

import difflib
import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from emospace_server.emotion.recipe_columns import RECIPE_COLUMNS, parse_mood, parse_scene
from emospace_server.errors import InputError
from emospace_server.panorama.decoding import INPUT_SUFFIXES
from emospace_server.study.blocks import StudyBlock
from emospace_server.study.design import GROUP_COLUMN, PROTOCOL_FILENAME, StudyDesign
from emospace_server.study.fields import suggest_name
from emospace_server.study.question_types import PickQuestion
from emospace_server.study.roster import strip_marks, to_comparison_key
from emospace_server.study.words import PLACEHOLDER_PATTERN
from emospace_server.utils.csv import CsvRow, read_table
from emospace_server.utils.files import WINDOWS_DEVICE_PATTERN
from emospace_server.utils.table_schema import Column, TableSchema

STIMULUS_LIST_FILENAME = "stimuli.csv"
STIMULUS_DIRECTORY = "stimuli"
# Their values are parsed only for an item that is generated. For an imported item they are labels.
STIMULUS_COLUMNS = (
    Column("item"),
    Column("set"),
    Column("scene", parse=parse_scene),
    # With a `mood`, the `emotion` is only shown to participants, so it can be in any language.
    Column(
        "emotion", parse=lambda row, column: row[column] if row.cells.get("mood") else parse_mood(row, column)
    ),
    Column("mood", parse=parse_mood),
    Column("full_sphere", parse=CsvRow.parse_boolean),
    *RECIPE_COLUMNS,
)


@dataclass(frozen=True)
class ItemSpec:
    """An item of stimuli.csv. `labels` holds its non-empty cells other than `item` and `set`."""

    id: str
    set: str
    labels: dict[str, str]
    row: CsvRow

    def get_image_path(self, directory: Path, condition: str) -> Path:
        """Return the path of this item's image for `condition`, inside the study `directory`."""
        return directory / STIMULUS_DIRECTORY / self.set / condition / f"{self.id}.png"


def read_items(directory: Path, design: StudyDesign) -> list[ItemSpec]:
    """Read and validate the items of stimuli.csv whose sets the design uses."""
    set_names = {_to_name_key(name): name for name in get_set_blocks(design)}
    items: dict[str, ItemSpec] = {}
    rows = _read_rows(directory, design)
    for name in sorted(_collect_column_names(design)):
        if rows and name != name.lower() and name.lower() in rows[0].cells:
            raise InputError(f"{directory / PROTOCOL_FILENAME}: write the column {name!r} in lower case")
    for row in rows:
        name = _to_item_id(row["item"])
        if len(name) > 60 or not re.fullmatch(r"\w[\w-]*", strip_marks(name)):
            raise row.create_error(
                f"item {name[:60]!r} is not a valid file name: use up to 60 letters, digits, dashes and "
                "underscores"
            )
        if WINDOWS_DEVICE_PATTERN.match(name):
            raise row.create_error(f"item is used as a file name, and {name} is a device on Windows")
        if to_comparison_key(name) in items:
            raise row.create_error(f"item {name!r} duplicates item {items[to_comparison_key(name)].id!r}")
        if _to_name_key(row["set"]) in set_names:
            items[to_comparison_key(name)] = ItemSpec(
                name, set_names[_to_name_key(row["set"])], _parse_labels(row, design), row
            )
        elif suggestions := difflib.get_close_matches(_to_name_key(row["set"]), set_names, 1):
            raise row.create_error(
                f"no block uses the set {row['set']!r}; did you mean {set_names[suggestions[0]]!r}?"
            )
    return list(items.values())


def find_unused_sets(directory: Path, design: StudyDesign) -> list[str]:
    """Return the sets in stimuli.csv that no block uses.

    Their rows are ignored, which is intended after a block was removed, but not after a typo.
    """
    used_sets = {_to_name_key(name) for name in get_set_blocks(design)}
    return sorted({_to_name_key(row["set"]) for row in _read_rows(directory, design)} - used_sets)


def _to_item_id(cell: str) -> str:
    """Return the id for an `item` cell, which may be a photo's file name such as `Lake (2).JPG`."""
    name = unicodedata.normalize("NFC", cell.lower())
    stem, dot, extension = name.rpartition(".")
    return "-".join(re.findall(r"[^\s()]+", stem if dot + extension in INPUT_SUFFIXES else name))


def _to_name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).lower()


def _read_rows(directory: Path, design: StudyDesign) -> list[CsvRow]:
    """Read stimuli.csv. A column that the protocol refers to is a label, never a synonym or a misspelling."""
    label_names = {name.lower() for name in _collect_column_names(design)}
    label_names -= {column.name for column in STIMULUS_COLUMNS}
    schema = TableSchema(
        columns=(*map(Column, sorted(label_names)), *STIMULUS_COLUMNS),
        required=[["item", "set"]],
        validates_other_names=True,
    )
    return read_table(directory / STIMULUS_LIST_FILENAME, schema)


def _collect_column_names(design: StudyDesign) -> set[str]:
    """Return the names in the protocol that can refer to a column of stimuli.csv."""
    names = {*design.options, *design.factors, *([GROUP_COLUMN] if design.groups else [])}
    for block in design.blocks:
        names.update(
            block.balance, *(PLACEHOLDER_PATTERN.findall(question.text) for question in block.questions)
        )
    return names


def _parse_labels(row: CsvRow, design: StudyDesign) -> dict[str, str]:
    """Return the row's labels. A cell that matches an entry of `[options.column]` is replaced by its code."""
    # A `photo` column keeps its name, because labels must not change between the freezes of a running study.
    names = zip(row.table.column_names, row.table.header.cells, strict=True)
    labels = {
        header_cell.lower() if name == "image" else name: row.cells[name]
        for name, header_cell in names
        if name not in ("", "item", "set") and row.cells[name]
    }
    answer_key_columns = {
        question.options
        for block in design.blocks
        for question in block.questions
        if isinstance(question, PickQuestion) and _to_name_key(block.set or "") == _to_name_key(row["set"])
    }
    for column in labels.keys() & design.options.keys():
        options = design.options[column]
        codes = {text.lower(): code for code in options for text in (options[code], code)}
        if column in answer_key_columns and labels[column].lower() not in codes:
            raise row.create_error(
                f"{labels[column]!r} is an answer key, but [options.{column}] does not list it"
            )
        labels[column] = codes.get(labels[column].lower(), labels[column])
    for column in labels.keys() & design.factors.keys():
        labels[column] = _find_level(row, column, labels[column], design.factors[column])
    if design.groups and GROUP_COLUMN in labels:
        groups = re.findall(r"[^\s,;]+", labels[GROUP_COLUMN])
        labels[GROUP_COLUMN] = " ".join(
            _find_level(row, GROUP_COLUMN, name, design.groups) for name in groups
        )
    return labels


def _find_level(row: CsvRow, column: str, cell: str, levels: Sequence[str]) -> str:
    """Return the protocol's spelling of the level in `cell`, or raise `InputError`."""
    for level in levels:
        if _to_name_key(level) == _to_name_key(cell):
            return level
    raise row.create_error(
        f"{column} {cell[:40]!r} is not in {PROTOCOL_FILENAME}; {suggest_name(cell, levels)}"
    )


def get_set_blocks(design: StudyDesign) -> dict[str, StudyBlock]:
    """Return the block that determines the conditions of each item set. A pairs block takes precedence."""
    set_blocks: dict[str, StudyBlock] = {}
    for block in sorted(design.blocks, key=lambda block: block.kind == "pairs"):
        for name in filter(None, (block.set, block.practice_set)):
            other = set_blocks.get(name, block)
            if (other.kind == "ranking") != (block.kind == "ranking"):
                raise InputError(
                    f"the set {name!r} cannot be used by both a ranking and another kind of block"
                )
            if bool(other.conditions) != bool(block.conditions):
                raise InputError(
                    f"blocks {other.experiment} and {block.experiment} share the set {name!r}, "
                    "so both or neither must list `conditions`"
                )
            set_blocks[name] = block
    return set_blocks


def get_conditions(directory: Path, design: StudyDesign, set_name: str) -> list[str]:
    """Return the conditions for which each item of a set needs an image.

    The conditions of a ranking set are the names of its imported method directories.
    """
    block = get_set_blocks(design)[set_name]
    if block.kind == "ranking":
        return sorted(
            path.name for path in (directory / STIMULUS_DIRECTORY / set_name).glob("[!.]*") if path.is_dir()
        )
    users = (other for other in design.blocks if set_name in (other.set, other.practice_set))
    listed_conditions = dict.fromkeys(name for other in users for name in other.conditions)
    return list(listed_conditions or design.get_conditions(block))


def shuffle_stratified(
    items: Sequence[ItemSpec], columns: Sequence[str], rng: random.Random
) -> list[ItemSpec]:
    """Shuffle `items` so that every prefix is as balanced as possible over the values of `columns`."""
    if not columns:
        return sorted(items, key=lambda _: rng.random())
    groups = defaultdict(list)
    for item in items:
        groups[item.labels[columns[0]].lower()].append(item)
    shuffled_groups = [shuffle_stratified(groups[value], columns[1:], rng) for value in sorted(groups)]
    shuffled_groups.sort(key=lambda _: rng.random())
    return [item for round_items in zip_longest(*shuffled_groups) for item in round_items if item]
