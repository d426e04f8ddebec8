"""Readers for emotion-labeled images: EmoSet as downloaded, one directory per emotion, or a vote table."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL.Image import Image
from pydantic import TypeAdapter, ValidationError

from emospace_server import ASSETS
from emospace_server.emotion.descriptors import PARENTS, get_descriptor_indices, get_descriptors
from emospace_server.errors import InputError
from emospace_server.panorama.decoding import INPUT_SUFFIXES, read_image_file
from emospace_server.utils.csv import CsvRow, parse_path, read_table
from emospace_server.utils.csv_records import normalize_cell
from emospace_server.utils.files import compute_digest
from emospace_server.utils.table_schema import Column, TableSchema

BUNDLED_LABELS_PATH = ASSETS / "photo_labels.csv"  # labels of pocket's training photos
SPLITS = ("train", "val", "test")
VALIDATION_MODULUS = 10  # 1 in this many images is for validation, if the dataset defines no split
EMOTION_ALIASES = {"content": "contentment", "sad": "sadness"}  # used in Machajdik and Hanbury's datasets
MAX_VOTES = 10**6
VOTE_SCHEMA = TableSchema(
    columns=[
        Column(
            parent,
            [alias for alias, name in EMOTION_ALIASES.items() if name == parent],
            partial(CsvRow.parse_number, minimum=0, maximum=MAX_VOTES),
        )
        for parent in PARENTS
    ],
    required=[PARENTS],
)
EMOSET_INDEX_ADAPTER = TypeAdapter(list[tuple[str, str, str] | tuple[str, str | int, str, str]])


@dataclass(frozen=True)
class LabeledImage:
    """An image's path, emotion label and split ("train", "val" or "test")."""

    path: Path
    votes: tuple[float, ...]  # vote fractions, in the order of PARENTS
    emotion: str  # a parent, or a descriptor if the directory is named after one
    split: str
    annotation: Path | None = None  # EmoSet's annotation file

    @property
    def parent(self) -> str:
        """The parent emotion with the most votes."""
        return PARENTS[self.votes.index(max(self.votes))]


def find_images(directory: Path) -> list[Path]:
    """Return the sorted paths of the images under `directory`, recursively.

    Hidden files and directories are skipped, because macOS writes a `._` file beside each image that it
    copies.
    """
    paths = (path for path in directory.rglob("*") if path.suffix.lower() in INPUT_SUFFIXES)
    return sorted(
        path for path in paths if not any(part[0] == "." for part in path.relative_to(directory).parts)
    )


def find_bundled_labels(paths: Iterable[Path]) -> Path | None:
    """Return the bundled label file if `paths` includes all of pocket's training photos, else None.

    A partial match is not enough, because an unrelated photo may share a name such as beach2.jpg.
    """
    bundled_names = {row["file"].casefold() for row in read_table(BUNDLED_LABELS_PATH, ["file"])}
    return BUNDLED_LABELS_PATH if bundled_names <= {path.name.casefold() for path in paths} else None


def is_labeled_directory(directory: Path) -> bool:
    """Return whether `directory` is EmoSet, or has all its images in subdirectories named after emotions."""
    if (directory / "train.json").is_file():
        return True
    top_level_names = {path.relative_to(directory).parts[0] for path in find_images(directory)}
    return bool(top_level_names) and all(
        _normalize_emotion(name) in get_descriptor_indices() for name in top_level_names
    )


def read_labeled_images(directory: Path) -> list[LabeledImage]:
    """Detect the dataset format of `directory` and return the labeled images of all splits."""
    if (directory / "train.json").is_file():
        images = [image for split in SPLITS for image in _read_emoset_split(directory, split)]
    elif is_labeled_directory(directory):
        images = [
            _create_labeled_image(path, path.relative_to(directory).parts[0])
            for path in find_images(directory)
        ]
    elif tables := [path for path in directory.glob("[!.]*") if path.suffix.lower() in (".csv", ".tsv")]:
        if len(tables) > 1:
            raise InputError(f"{directory} contains {len(tables)} CSV or TSV files; expected one vote table")
        images = _read_vote_table(tables[0], directory)
    else:
        top_level_names = (path.relative_to(directory).parts[0] for path in find_images(directory))
        unknown_name = next(
            (name for name in top_level_names if _normalize_emotion(name) not in get_descriptor_indices()),
            None,
        )
        raise InputError(
            f"{directory} is not EmoSet (no train.json), has no CSV of votes, "
            "and has no directory per emotion: "
            + (
                f"{unknown_name!r} is not {', '.join(PARENTS)} or a descriptor"
                if unknown_name
                else "it contains no images"
            )
        )
    if not any(image.split == "train" for image in images):
        raise InputError(f"{directory} has no labeled images in the training split")
    return images


def _normalize_emotion(name: str) -> str:
    name = name.strip().lower()
    return EMOTION_ALIASES.get(name, name)


def _assign_split(path: Path) -> str:
    """Choose the split from a hash of the file name, so that new images do not reassign existing ones."""
    return "train" if zlib.crc32(path.name.encode(errors="replace")) % VALIDATION_MODULUS else "val"


def _create_labeled_image(
    path: Path, name: str, split: str = "", annotation: Path | None = None
) -> LabeledImage:
    emotion = _normalize_emotion(name)
    parent = get_descriptors()[get_descriptor_indices()[emotion]].parent
    return LabeledImage(
        path,
        tuple(float(parent_name == parent) for parent_name in PARENTS),
        emotion,
        split or _assign_split(path),
        annotation,
    )


def _read_emoset_split(directory: Path, split: str) -> list[LabeledImage]:
    """Read `SPLIT.json`. A row is [emotion, image, annotation]; EmoSet's README puts an id second."""
    index_path = directory / f"{split}.json"
    try:
        rows = (
            EMOSET_INDEX_ADAPTER.validate_json(index_path.read_text("utf-8-sig"))
            if index_path.exists()
            else []
        )
    except (ValidationError, UnicodeDecodeError):
        raise InputError(
            f"{index_path} is not EmoSet's index: expected a list of [emotion, image, annotation] rows"
        ) from None
    images = []
    for row_number, (emotion, *_, image_path, annotation) in enumerate(rows, start=1):
        if _normalize_emotion(emotion) not in get_descriptor_indices():
            raise InputError(
                f"{index_path}, row {row_number}: {emotion[:40]!r} is not one of {', '.join(PARENTS)}"
            )
        if not (directory / image_path).is_file():
            raise InputError(
                f"{index_path}, row {row_number}: {image_path} is missing; unpack the full archive"
            )
        images.append(_create_labeled_image(directory / image_path, emotion, split, directory / annotation))
    return images


def _read_vote_table(table_path: Path, directory: Path) -> list[LabeledImage]:
    """Read rows of a file name and a vote count for each parent. Rows without votes are skipped."""
    rows = read_table(table_path, VOTE_SCHEMA)
    paths_by_name, images = defaultdict(list), []
    for path in find_images(directory):
        for name in {path.name, path.relative_to(directory).as_posix()}:
            paths_by_name[normalize_cell(name).casefold()].append(path)
    for row in rows:
        # The column of file names can have any header, or none.
        cell_paths = (parse_path(cell) for cell in row.record.cells if "." in cell)
        name = next((path.as_posix() for path in cell_paths if path.suffix.lower() in INPUT_SUFFIXES), "")
        if not name:
            raise row.create_error("no cell contains an image file name, such as a.jpg")
        if len(paths := paths_by_name[name.casefold()]) != 1:
            raise row.create_error(f"{directory} holds {len(paths) or 'no'} images named {name}")
        votes_by_parent = row.parse_values()
        votes = [votes_by_parent.get(parent, 0) for parent in PARENTS]
        if total := sum(votes):
            fractions = tuple(vote / total for vote in votes)
            images.append(
                LabeledImage(paths[0], fractions, PARENTS[votes.index(max(votes))], _assign_split(paths[0]))
            )
    return images


@dataclass(frozen=True)
class ImageFile:
    """An image file, identified by the digest of its content (`key`)."""

    path: Path
    key: str

    @classmethod
    def from_paths(cls, paths: Sequence[Path]) -> list["ImageFile"]:
        """Hash the files at `paths` in parallel."""
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda path: cls(path, compute_digest(path.read_bytes())), paths))

    def read(self) -> Image:
        """Decode the image. Raise `InputError` if its content no longer matches `key`."""
        data, image = read_image_file(self.path)
        if compute_digest(data) != self.key:
            raise InputError(f"{self.path} changed during the run")
        return image


def load_images(files: Sequence[ImageFile]) -> list[Image]:
    """Decode `files` in parallel."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(ImageFile.read, files))
