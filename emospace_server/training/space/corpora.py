"""Corpus readers and held-out splits, shared by the emotion space's training and evaluation.

The reprs of `Word` and `Labelled` are hashed into resume checkpoints. Renaming either class or its fields
invalidates existing checkpoints.
"""

import re
import zlib
from pathlib import Path
from typing import NamedTuple

from emospace_server import ASSETS
from emospace_server.emotion.descriptors import get_descriptor_indices, get_descriptors
from emospace_server.errors import InputError
from emospace_server.training.labeled_images import find_bundled_labels, find_images
from emospace_server.utils.csv import CsvRow, read_table

# The GoEmotions classes that are also among Mikels' eight.
SHARED_CLASSES = ("amusement", "excitement", "anger", "disgust", "fear", "sadness")
RELATED_CLASSES = {"grief": "sadness", "nervousness": "fear", "relief": "contentment"}
HELD_OUT_TEXTS = ("cozy", "creepy", "no longer afraid", "the hush after a storm")  # excluded from training
HELD_OUT_MODULUS = 5  # 1 in this many headwords is held out


class Word(NamedTuple):
    """A word with its human ratings."""

    text: str
    vad: tuple[float, ...]  # valence, arousal and dominance, in [-1, 1]

    @property
    def headword(self) -> str:
        """The word in lowercase, without its sense: "aim" for "aim (target)"."""
        return self.text.partition("(")[0].strip().lower()


class Labelled(NamedTuple):
    """A text with its emotion labels."""

    text: str
    labels: tuple[str, ...]


class TrainingCorpora(NamedTuple):
    """The training data of a text-based run."""

    phrases: list[Labelled]
    words: list[Word]
    comments: list[Labelled]
    photos: dict[Path, Labelled]


def load_training_corpora(
    goemotions_directory: Path, norms_path: Path, photo_directory: Path, labels_path: Path | None = None
) -> TrainingCorpora:
    """Load the training split of each corpus. `labels_path` defaults to the bundled photo labels."""
    if not (labels_path := labels_path or find_bundled_labels(find_images(photo_directory))):
        raise InputError(f"{photo_directory} lacks photos that the bundled labels list; pass --labels")
    return TrainingCorpora(
        load_training_phrases(),
        load_word_norms(norms_path)[0],
        load_comments(goemotions_directory, "train"),
        load_photo_labels(photo_directory, labels_path),
    )


def load_comments(directory: Path, split: str) -> list[Labelled]:
    """Return the single-label comments of the GoEmotions file `directory/SPLIT.tsv`."""
    path = directory / f"{split}.tsv"
    try:
        labels = (directory / "labels.txt").read_text(encoding="utf-8-sig").split()
        rows = [line.split("\t") for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
        return [Labelled(row[0], (labels[int(row[1])],)) for row in rows if "," not in row[1]]
    except (IndexError, ValueError) as error:
        raise InputError(
            f"{path} is not GoEmotions: expected a text, a tab and label indices per line"
        ) from error


def load_training_phrases(path: Path = ASSETS / "phrases.csv") -> list[Labelled]:
    """Return the phrases in `path`, labeled with descriptors. The default is the space's own."""
    rows = read_table(path, ["descriptors", "text"])
    return [Labelled(row["text"], parse_descriptor_names(row, "descriptors")) for row in rows]


def load_held_out_phrases() -> list[Labelled]:
    """Return the bundled held-out phrases, each labeled with its acceptable parents."""
    rows = read_table(ASSETS / "phrases_unseen.csv", ["parents", "text"])
    return [Labelled(row["text"], parse_descriptor_names(row, "parents")) for row in rows]


def load_phrase_groups(split: str) -> dict[str, list[Labelled]]:
    """Return the "development" or "test" phrases by group, each labeled with its acceptable results."""
    groups: dict[str, list[Labelled]] = {}
    for row in read_table(ASSETS / "reading" / f"{split}_phrases.csv", ["group", "expected", "text"]):
        groups.setdefault(row["group"], []).append(Labelled(row["text"], tuple(row["expected"].split("+"))))
    return groups


def load_photo_labels(directory: Path, labels_path: Path) -> dict[Path, Labelled]:
    """Return the caption and descriptors of each photo in `labels_path` that exists in `directory`."""
    rows = [
        row
        for row in read_table(labels_path, ["file", "emotion", "caption"])
        if (directory / row["file"]).is_file()
    ]
    if not rows:
        raise InputError(f"{directory} contains none of the photos listed in {labels_path}")
    return {
        directory / row["file"]: Labelled(row["caption"], parse_descriptor_names(row, "emotion"))
        for row in rows
    }


def parse_descriptor_names(row: CsvRow, column: str) -> tuple[str, ...]:
    """Split `row[column]` at "+" and validate each name against descriptors.csv."""
    names = tuple(name.strip() for name in row[column].lower().split("+"))
    for name in names:
        if name not in get_descriptor_indices():
            raise row.create_error(
                f"{name!r} is not in descriptors.csv; if you renamed it there, rename it here too"
            )
    return names


def load_word_norms(path: Path) -> tuple[list[Word], list[Word]]:
    """Read the Glasgow norms and return the training words and the held-out words.

    All senses of a headword, such as "aim (target)" and "aim (objective)", are in the same split. A word that
    occurs in the bundled descriptors or phrases is never held out.
    """
    bundled_texts = [f"{descriptor.name} {descriptor.gloss}" for descriptor in get_descriptors()] + [
        phrase.text for phrase in load_training_phrases()
    ]
    bundled_words = set(re.findall(r"[a-z]+", " ".join(bundled_texts).lower()))
    train: list[Word] = []
    held_out: list[Word] = []
    for row in read_table(path, ["word", "valence", "arousal", "dominance"]):
        vad = tuple((row.parse_number(axis, 1, 9) - 5) / 4 for axis in ("valence", "arousal", "dominance"))
        word = Word(row["word"], vad)
        is_sampled = zlib.crc32(word.headword.encode()) % HELD_OUT_MODULUS == 0
        (held_out if is_sampled and word.headword not in bundled_words else train).append(word)
    return train, held_out
