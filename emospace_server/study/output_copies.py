"""Finds renamed, moved and copied exports and reports by the digests in the ledger."""

import csv
import glob
import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from emospace_server.study.ledger import FileState, LedgerEntry, OutputLedger, is_generic_file


def register_copies(ledger: OutputLedger, codes: set[str]) -> None:
    """Find the copies of the outputs that hold a participant in `codes`, and add a ledger entry for each."""
    registered_files = {file for entry in ledger.entries.values() for file in entry.owned_files.items()}
    read_digest = cache(ledger.read_digest)

    def is_copy(path: Path, original_name: str, digest: str) -> bool:
        name = ledger.to_name(path)
        is_new = name != original_name and (name, digest) not in registered_files
        return is_new and read_digest(name) == digest and _contains_participant(path, codes)

    for entry_id, entry in ledger.find_entries(codes).items():
        copies = [
            # A README.md that differs may be the user's own, whereas a table that differs is an edited copy.
            {
                original: name
                for original, name in names.items()
                if (digest := read_digest(name))
                and (digest == entry.files[original] or not is_generic_file(original))
            }
            for names in _find_copies(ledger, entry, is_copy)
        ]
        located_names = set(ledger.get_missing_names(entry)) & {name for names in copies for name in names}
        # Stored first: a registered copy is not found again after a crash.
        ledger.save_entry(entry.with_files_located(located_names), entry_id)
        for names in copies:
            files = {name: entry.files[original] for original, name in names.items()}
            states: dict[str, FileState] = dict.fromkeys(files, "optional")
            ledger.save_entry(LedgerEntry(files=files, participants=entry.participants, states=states))


def _find_copies(
    ledger: OutputLedger, entry: LedgerEntry, is_copy: Callable[[Path, str, str], bool]
) -> list[dict[str, str]]:
    """Return, for each copy of `entry`, the names at which its files are expected, by original name.

    If a file has its original relative path below another directory, the other files are expected there too.

    Args:
        ledger: The open ledger.
        entry: The output to look for.
        is_copy: Decides on a candidate from its path, and the original file's name and digest.
    """
    root, copies = ledger.get_root(entry), {}
    relative_paths = {name: (ledger.directory / name).relative_to(root) for name in entry.files}
    for name, relative_path in relative_paths.items():
        if is_generic_file(name):
            continue
        for path in _list_candidates(ledger.directory, root, relative_path):
            if not is_copy(path, name, entry.files[name]):
                continue
            depth = len(relative_path.parts)
            if path.parts[-depth:] == relative_path.parts:
                copy_root = path.parents[depth - 1]
                copies[copy_root] = {
                    original: ledger.to_name(copy_root / other) for original, other in relative_paths.items()
                }
            else:
                copies[path] = {name: ledger.to_name(path)}
    return list(copies.values())


def _list_candidates(study_directory: Path, root: Path, relative_path: Path) -> Iterator[Path]:
    """Yield the files that may be copies of `root / relative_path`.

    The search covers the study directory, the file's own directory, and the siblings of `root`.
    """
    any_name = f"*{glob.escape(relative_path.suffix)}"
    yield from study_directory.rglob(any_name)
    if not root.is_relative_to(study_directory):
        yield from (root / relative_path).parent.glob(any_name)
        yield from root.parent.glob(f"*/{glob.escape(relative_path.as_posix())}")


def _contains_participant(path: Path, codes: set[str]) -> bool:
    """Return whether an unmodified file of an output that holds one of `codes` contains that participant.

    A table or an event log may lack them, and an unrelated export may then have an identical one.
    """
    if path.suffix not in (".csv", ".jsonl"):
        return True
    with path.open(encoding="utf-8-sig", newline="") as lines:
        if path.suffix == ".csv":
            return any(row and row[0] in codes for row in csv.reader(lines))
        return any(json.loads(line)["participant"] in codes for line in lines)
