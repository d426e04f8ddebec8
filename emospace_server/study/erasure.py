"""Removes erased participants' data from the log's files and from every export and report.

An erasure takes effect when the log stores its tombstone. Everything here is derived from the tombstones and
is idempotent, so running it again completes an interrupted erasure.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from emospace_server.errors import InputError
from emospace_server.protocol.console import RemainingFile, RemainingState
from emospace_server.study.ledger import FileState, LedgerEntry, OutputLedger, is_generic_file, open_ledger
from emospace_server.study.log import LOG_PATH, StudyLog, read_erased_codes
from emospace_server.study.output_copies import register_copies


def complete_erasures(directory: Path) -> list[RemainingFile]:
    """Delete all that holds an erased participant's data, and return the files that the operator must handle.

    Raises:
        InputError: If another program is reading the log, so that erased rows cannot be purged.
    """
    remaining_files = delete_erased_outputs(directory)
    if (directory / LOG_PATH).exists():
        with closing(StudyLog(directory)) as log:
            log.purge_erased_rows()
    return remaining_files


def delete_erased_outputs(directory: Path, search: bool = True) -> list[RemainingFile]:
    """Delete each unmodified file of every output with an erased participant, and return those that remain.

    Args:
        directory: The study directory.
        search: Whether to look for renamed and copied outputs too, which reads many files.
    """
    codes_by_file: defaultdict[tuple[Path, RemainingState], set[str]] = defaultdict(set)
    with open_ledger(directory) as ledger:
        erased_codes = read_erased_codes(directory)
        if search:
            register_copies(ledger, erased_codes)
            ledger.sweep_temporary_files()  # before the entries of the copies are removed
        undeleted_digests = _delete_unmodified_files(ledger, erased_codes)
        for entry_id, entry in ledger.find_entries(erased_codes).items():
            if not (remaining := list(_list_remaining_files(ledger, entry, undeleted_digests))):
                ledger.remove_entry(entry_id)
            for file in remaining:
                codes_by_file[file] |= erased_codes.intersection(entry.participants)
    return [
        RemainingFile(path=str(path), state=state, participants=tuple(sorted(codes)))
        for (path, state), codes in sorted(codes_by_file.items())
    ]


def confirm_deleted(directory: Path, path: Path) -> None:
    """Record the operator's confirmation that the missing output that was written to `path` is deleted."""
    with open_ledger(directory) as ledger:
        confirmed_entries = {
            entry_id: entry.with_files_located(names)
            for entry_id, entry in ledger.find_entries(read_erased_codes(directory)).items()
            if (names := _group_missing_files(ledger, entry).get(path))
        }
        if not confirmed_entries:
            raise InputError(f"path {path} is not listed as missing; choose one from the console's list")
        for entry_id, entry in confirmed_entries.items():
            ledger.save_entry(entry, entry_id)


def _delete_unmodified_files(ledger: OutputLedger, erased_codes: set[str]) -> dict[str, str | None]:
    """Delete the unmodified files of the outputs that hold `erased_codes`.

    Returns:
        The digest of each file that is still at one of their paths, by name, or None if it is unreadable.
        The files of other outputs are omitted.
    """
    entries = ledger.find_entries(erased_codes)
    recorded_files = {file for entry in entries.values() for file in entry.files.items()}
    other_files = {
        file
        for entry_id, entry in ledger.entries.items()
        if entry_id not in entries
        for file in entry.owned_files.items()
    }
    names = set(filter(ledger.has_file, dict(recorded_files)))
    # Stored before the deletion, so that a deleted file is not reported as missing after a crash.
    for entry_id, entry in entries.items():
        states: dict[str, FileState] = dict.fromkeys(names & entry.owned_files.keys(), "optional")
        ledger.save_entry(entry.with_states(states), entry_id)
    existing_files = {(name, ledger.read_digest(name)) for name in names} - other_files
    for name, _ in existing_files & recorded_files:
        with suppress(OSError):
            (ledger.directory / name).unlink()
    return {name: digest for name, digest in existing_files if ledger.has_file(name)}


def _list_remaining_files(
    ledger: OutputLedger, entry: LedgerEntry, undeleted_digests: Mapping[str, str | None]
) -> Iterator[tuple[Path, RemainingState]]:
    """Yield the path and state of each file of `entry` that is not known to be deleted."""
    for name in entry.files.keys() & undeleted_digests.keys():
        if undeleted_digests[name] == entry.files[name]:
            yield ledger.directory / name, "locked"
        elif name in entry.owned_files:
            yield ledger.directory / name, "edited" if undeleted_digests[name] else "locked"
    yield from ((path, "missing") for path in _group_missing_files(ledger, entry))


def _group_missing_files(ledger: OutputLedger, entry: LedgerEntry) -> dict[Path, list[str]]:
    """Return the names of the files whose location is unknown, by the path to report.

    An export that is missing as a whole is reported as its directory. A report has no directory of its own.
    """
    names = ledger.get_missing_names(entry)
    if len(names) == len(entry.files) and any(map(is_generic_file, names)):
        return {ledger.get_root(entry): names}
    return {ledger.directory / name: [name] for name in names if not is_generic_file(name)}
