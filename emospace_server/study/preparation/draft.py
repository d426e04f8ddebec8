"""A study before its freeze: the recipe and history of each item, and contact sheets for review."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from PIL.Image import Image
from pydantic import TypeAdapter, ValidationError

from emospace_server.core.config import ProposerName
from emospace_server.errors import InputError, format_error
from emospace_server.panorama.checksum import is_truncated
from emospace_server.panorama.contact_sheets import create_contact_sheet
from emospace_server.panorama.decoding import open_image, prefix_errors, read_image_file
from emospace_server.panorama.encoding import read_embedded_recipe, to_jpeg
from emospace_server.recipe import MAX_SEED, Recipe
from emospace_server.study.design import PROTOCOL_FILENAME, StudyDesign, read_design
from emospace_server.study.log import read
from emospace_server.study.manifest import IMPORTED_MODEL_ID
from emospace_server.study.preparation.items import (
    STIMULUS_DIRECTORY,
    STIMULUS_LIST_FILENAME,
    ItemSpec,
    get_conditions,
    get_set_kinds,
    read_items,
)
from emospace_server.utils.files import compute_digest, write_file_atomic
from emospace_server.utils.frozen_model import FrozenModel

HISTORY_PATH = Path(STIMULUS_DIRECTORY, "history.json")
SOURCE_MODEL_KEY = "emospace.made_by"  # PNG text key: the model in an imported image's original recipe
REDO_SEED_STEP = 1_000_003  # added per redo; large, to avoid the seeds that users enter
REVIEW_DIRECTORY = "review"
ITEMS_PER_SHEET = 40
SHEET_WIDTH = 2048  # pixels; the total width of the images in a row
DECODER_THREAD_COUNT = 4  # decoding dominates the time of a freeze and of a sheet


class ItemHistory(FrozenModel):
    """An item's entry in history.json: its refined prompt, the refinement's inputs and its redo count."""

    scene: str
    mood: str
    refine: ProposerName
    prompt: str
    redone: int = 0


HISTORY_ADAPTER = TypeAdapter(dict[str, ItemHistory])


@dataclass(frozen=True)
class StudyDraft:
    """A study that is being prepared and is not yet frozen."""

    directory: Path
    design: StudyDesign
    items: list[ItemSpec]
    history: dict[str, ItemHistory]

    @classmethod
    def load(cls, directory: Path) -> "StudyDraft":
        """Read the protocol, the stimulus list and the item history from the study `directory`."""
        design, path = read_design(directory), directory / HISTORY_PATH
        for block in design.blocks:
            # Once sessions have begun, the protocol cannot change. The report then omits the test.
            if (reason := block.find_against_error()) and not _has_real_sessions(directory):
                raise InputError(f"{directory / PROTOCOL_FILENAME}: block {block.experiment!r}: {reason}")
        try:
            history = HISTORY_ADAPTER.validate_json(path.read_bytes()) if path.exists() else {}
        except ValidationError as error:
            raise InputError(f"{path}: {format_error(error)}") from None
        return cls(directory, design, read_items(directory, design), history)

    def save_history(self) -> None:
        """Write history.json."""
        (self.directory / STIMULUS_DIRECTORY).mkdir(exist_ok=True)
        write_file_atomic(self.directory / HISTORY_PATH, HISTORY_ADAPTER.dump_json(self.history, indent=1))

    def get_redo_count(self, item: ItemSpec) -> int:
        """Return how many times the item was regenerated with another seed."""
        return self.history[item.id].redone if item.id in self.history else 0

    def is_ranking_item(self, item: ItemSpec) -> bool:
        """Return whether the item belongs to a ranking block's set."""
        return get_set_kinds(self.design)[item.set] == "ranking"

    def get_image_paths(self, item: ItemSpec) -> dict[str, Path]:
        """Return the paths of the item's images by condition. The files may not exist yet."""
        names = get_conditions(self.directory, self.design, item.set)
        return {name: item.get_image_path(self.directory, name) for name in names}

    def is_imported(self, item: ItemSpec) -> bool:
        """Return whether the item has an imported image, which is one without a recipe."""
        return any(read_embedded_recipe(path) is None for path in self.list_readable_images(item))

    def list_readable_images(self, item: ItemSpec) -> list[Path]:
        """Return the paths of the item's images, except those that are missing or end within their header."""
        return [path for path in self.get_image_paths(item).values() if path.exists() and _has_header(path)]

    def get_source_path(self, item: ItemSpec) -> Path | None:
        """Return the path of the source image in the item's `image` column, or None."""
        return item.row.find_file("image", self.directory) if item.row.cells.get("image") else None

    def create_recipe(self, item: ItemSpec) -> Recipe:
        """Create the recipe for the item's row, with its refined prompt if that is still up to date."""
        row, labels, values = item.row, item.labels, item.row.parse_values()
        if not (mood := labels.get("mood") or labels.get("emotion")):
            raise row.create_error("emotion and mood are both empty; set one, or import this item's images")
        if "scene" not in values and "image" not in values:
            raise row.create_error(
                "scene and image are both empty; set one in each row (a merged cell fills only its first "
                "row), or import this item's images"
            )
        scene, source_path = labels.get("scene", ""), self.get_source_path(item)
        seed, history = values.get("seed", zlib.crc32(item.id.encode())), self.history.get(item.id)
        try:
            return Recipe(
                scene=scene,
                mood=mood,
                prompt=history.prompt if history and (history.scene, history.mood) == (scene, mood) else None,
                seed=(seed + REDO_SEED_STEP * self.get_redo_count(item)) % (MAX_SEED + 1),
                image=compute_digest(source_path.read_bytes()) if source_path else None,
                **{name: values[name] for name in ("intensity", "projection", "fov") if name in values},
            )
        except ValidationError as error:
            raise row.create_error(format_error(error)) from None

    def write_review_sheets(self) -> list[Path]:
        """Replace the contact sheets, which show each complete item's images side by side, by set.

        Returns:
            The paths of the new sheets.
        """
        sheet_paths = []
        for old_sheet in (self.directory / REVIEW_DIRECTORY).glob("sheet-*.jpg"):
            old_sheet.unlink()
        ordered = sorted(self.items, key=lambda item: item.set)
        for set_name, group in groupby(ordered, lambda item: item.set):
            condition_count = len(get_conditions(self.directory, self.design, set_name))
            complete_items = [
                item
                for item in group
                if condition_count and all(map(Path.exists, self.get_image_paths(item).values()))
            ]
            for page, start in enumerate(range(0, len(complete_items), ITEMS_PER_SHEET), 1):
                column_count = max(condition_count, 2)
                width = SHEET_WIDTH // column_count
                cells = self._create_cells(complete_items[start : start + ITEMS_PER_SHEET], width)
                sheet = create_contact_sheet(cells, column_count, title=set_name, width=width)
                sheet_paths.append(self.directory / REVIEW_DIRECTORY / f"sheet-{set_name}-{page}.jpg")
                sheet_paths[-1].parent.mkdir(exist_ok=True)
                write_file_atomic(sheet_paths[-1], to_jpeg(sheet))
        return sheet_paths

    def _create_cells(self, items: Sequence[ItemSpec], width: int) -> list[tuple[Image, str]]:
        def create_cell(item: ItemSpec, condition: str, path: Path) -> tuple[Image, str]:
            image = read_image_file(path)[1]
            description = ", ".join(item.labels[key] for key in ("emotion", "scene") if key in item.labels)
            caption = (
                f"{item.id}{': ' if description else ''}{description} · {condition} ({read_model_id(path)})"
            )
            return image.reduce(max(image.width // width, 1)), caption

        entries = [
            (item, condition, path)
            for item in items
            for condition, path in self.get_image_paths(item).items()
        ]
        with ThreadPoolExecutor(DECODER_THREAD_COUNT) as pool:
            return list(pool.map(lambda entry: create_cell(*entry), entries))


def _has_header(path: Path) -> bool:
    """Return whether an image's header is complete. Raise `InputError` if it is otherwise unreadable."""
    try:
        with prefix_errors(path):
            read_embedded_recipe(path)
    except InputError:
        if is_truncated(path):
            return False
        raise
    return True


def _has_real_sessions(directory: Path) -> bool:
    return any(row["mode"] == "real" and row["started"] for row in read(directory, events=False).participants)


def read_model_id(path: Path) -> str:
    """Return the id of the model that generated an image, or `IMPORTED_MODEL_ID` if it is unknown."""
    if recipe := read_embedded_recipe(path):
        return recipe.model
    with open_image(path) as image:
        return str(image.info.get(SOURCE_MODEL_KEY, IMPORTED_MODEL_ID))


def filter_items(
    items: Sequence[ItemSpec], requested: Sequence[str], attribute: Literal["id", "set"]
) -> list[ItemSpec]:
    """Return the items whose `attribute` is in `requested`. Each entry can be a comma-separated list."""
    names = {name.strip().lower() for text in requested for name in text.split(",")} - {""}
    for name in sorted(names - {getattr(item, attribute).lower() for item in items}):
        column = "item" if attribute == "id" else attribute
        raise InputError(f"{STIMULUS_LIST_FILENAME} has no {column} {name!r} to generate")
    return [item for item in items if getattr(item, attribute).lower() in names]
