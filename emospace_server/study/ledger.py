"""The ledger of a study's exports and reports: one JSON file for each, in DIR/log/outputs."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from emospace_server.study.log import LOG_PATH
from emospace_server.utils.files import compute_digest, describe_write_error, write_file_atomic
from emospace_server.utils.frozen_model import FrozenModel

LEDGER_DIRECTORY = LOG_PATH.with_name("outputs")
# Outside the log directory, because on Windows a moved file would keep that directory's permissions.
STAGING_DIRECTORY = Path(".staging")
# The temporary files of `write_file_atomic`, with which release 0.2.1 wrote into output directories.
PARTIAL_FILE_PATTERN = re.compile(r"\.[0-9a-f]{12}\.partial")
# An export's files that contain no answers. Unrelated exports may have identical ones.
GENERIC_FILENAMES = {
    *("README.md", "dataset_description.json", "manifest.json", "models.R"),
    *("codebook.csv", "questions.csv", "description-stimuli_data.csv"),
}

# A file without a state is expected at its path.
#   optional: it is at its path or nowhere, because its write was not confirmed or it has been accounted for
#   replaced: a later output overwrote it
#   moved:    it was already absent when a later output took its path
FileState = Literal["optional", "replaced", "moved"]


def is_generic_file(name: str) -> bool:
    """Return whether the output file `name` is one of the `GENERIC_FILENAMES`."""
    return Path(name).name in GENERIC_FILENAMES


class LedgerEntry(FrozenModel):
    """The files of one export or report, and the participants whose data they contain."""

    files: dict[str, str]  # digests by name: a path, relative to the study directory if it is inside it
    participants: tuple[str, ...]
    states: dict[str, FileState] = Field(default_factory=dict)  # by name

    @property
    def owned_files(self) -> dict[str, str]:
        """The digests of the files whose path no later output has taken, by name."""
        return {
            name: digest
            for name, digest in self.files.items()
            if self.states.get(name) not in ("replaced", "moved")
        }

    def with_states(self, states: dict[str, FileState]) -> "LedgerEntry":
        """Return a copy with the given files' states replaced."""
        return self.model_copy(update={"states": self.states | states})

    def with_files_located(self, names: Iterable[str]) -> "LedgerEntry":
        """Return a copy in which the files `names` no longer count as missing."""
        owned_files = self.owned_files
        return self.with_states({name: "optional" if name in owned_files else "replaced" for name in names})


class OutputLedger:
    """The entries of a ledger by id. Use it only inside `open_ledger`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.entries = {
            path.stem: LedgerEntry.model_validate_json(path.read_bytes())
            for path in sorted((directory / LEDGER_DIRECTORY).glob("[!.]*.json"))  # skips macOS `._` files
        }

    def to_name(self, path: Path) -> str:
        """Return the name under which the ledger records `path`."""
        path = path.resolve()
        return (path.relative_to(self.directory) if path.is_relative_to(self.directory) else path).as_posix()

    def find_entries(self, codes: set[str]) -> dict[str, LedgerEntry]:
        """Return the entries that hold a participant in `codes`, by id."""
        return {key: entry for key, entry in self.entries.items() if codes.intersection(entry.participants)}

    def get_root(self, entry: LedgerEntry) -> Path:
        """Return the deepest directory that contains all files of `entry`."""
        return Path(os.path.commonpath([(self.directory / name).parent for name in entry.files]))

    def get_missing_names(self, entry: LedgerEntry) -> list[str]:
        """Return the files of `entry` that have left their paths for an unknown location."""
        return [
            name
            for name in entry.files
            if entry.states.get(name) == "moved" or not (name in entry.states or self.has_file(name))
        ]

    def has_file(self, name: str) -> bool:
        """Return whether a file is now at `name`. Unlike `Path.exists`, this never raises."""
        return os.path.lexists(self.directory / name)

    def read_digest(self, name: str) -> str | None:
        """Return the digest of the file that is now at `name`, or None if it is absent or unreadable."""
        try:
            return compute_digest((self.directory / name).read_bytes())
        except OSError:
            return None

    def save_entry(self, entry: LedgerEntry, entry_id: str | None = None) -> str:
        """Store `entry` durably, as a new entry if `entry_id` is None, and return its id."""
        entry_id = entry_id or secrets.token_hex(8)
        if entry != self.entries.get(entry_id):
            write_file_atomic(self._get_entry_path(entry_id), entry.model_dump_json().encode())
            self.entries[entry_id] = entry
        return entry_id

    def remove_entry(self, entry_id: str) -> None:
        """Delete the entry `entry_id`."""
        self._get_entry_path(entry_id).unlink()
        del self.entries[entry_id]

    def publish_file(self, path: Path, data: bytes) -> None:
        """Write `data` to `path` without creating a temporary file in its directory.

        The file is staged in the study directory under its digest. Moving it to another file system is not
        atomic, so the staged file also lets `sweep_temporary_files` recognize a truncated copy.
        """
        staged_path = self.directory / STAGING_DIRECTORY / compute_digest(data)
        for parent in (staged_path.parent, path.parent):
            parent.mkdir(parents=True, exist_ok=True)
        write_file_atomic(staged_path, data)
        with describe_write_error(path):
            path.unlink(missing_ok=True)  # Windows cannot rename onto an existing file
            shutil.move(staged_path, path, shutil.copyfile)

    def sweep_temporary_files(self) -> None:
        """Delete whatever an interrupted write has left, in the study directory and beside any output."""
        files = {item for entry in self.entries.values() for item in entry.files.items()}
        staging_directory = self.directory / STAGING_DIRECTORY
        for name, digest in files:
            with suppress(OSError):
                staged, written = (
                    (staging_directory / digest).read_bytes(),
                    (self.directory / name).read_bytes(),
                )
                if staged.startswith(written) and (name, compute_digest(written)) not in files:
                    (self.directory / name).unlink()
        if staging_directory.exists():
            shutil.rmtree(staging_directory)
        for parent in {LEDGER_DIRECTORY, *(Path(name).parent for name, _ in files)}:
            with suppress(OSError):
                for path in (self.directory / parent).iterdir():
                    if PARTIAL_FILE_PATTERN.fullmatch(path.name):
                        path.unlink()

    def _get_entry_path(self, entry_id: str) -> Path:
        return self.directory / LEDGER_DIRECTORY / f"{entry_id}.json"


@contextmanager
def open_ledger(directory: Path) -> Iterator[OutputLedger]:
    """Yield the ledger of the study in `directory`, and sweep temporary files before and after the block.

    A lock excludes other processes, so an export and an erasure never interleave.
    """
    (directory / LEDGER_DIRECTORY).parent.mkdir(mode=0o700, exist_ok=True)
    (directory / LEDGER_DIRECTORY).mkdir(exist_ok=True)
    with FileLock(directory / LEDGER_DIRECTORY.with_suffix(".lock")):
        ledger = OutputLedger(directory)
        ledger.sweep_temporary_files()
        try:
            yield ledger
        finally:
            ledger.sweep_temporary_files()
