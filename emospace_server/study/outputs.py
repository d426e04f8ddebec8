"""Writes a study's exports and reports, and records them so that an erasure can find them."""

from collections.abc import Collection, Mapping
from pathlib import Path

from emospace_server.errors import InputError
from emospace_server.study.erasure import complete_erasures
from emospace_server.study.ledger import FileState, LedgerEntry, open_ledger
from emospace_server.study.log import read_erased_codes
from emospace_server.utils.files import compute_digest

EMPTY_FILE_DIGEST = compute_digest(b"")


def write_outputs(directory: Path, files: Mapping[Path, bytes], participants: Collection[str]) -> None:
    """Write `files` and record them in the ledger. Only unmodified outputs of this study are overwritten.

    Args:
        directory: The study directory.
        files: The contents to write, by path.
        participants: The codes of the participants whose data the files contain.
    """
    complete_erasures(directory)
    with open_ledger(directory) as ledger:
        for code in sorted(read_erased_codes(directory) & set(participants)):
            raise InputError(
                f"participant {code} was erased while the output was being written; run the command again"
            )
        names = {path: ledger.to_name(path) for path in files}
        existing_digests = {name: ledger.read_digest(name) for name in names.values()}
        recorded_files = {item for entry in ledger.entries.values() for item in entry.files.items()}
        for path, name in names.items():
            digest = existing_digests[name]
            if path.exists() and digest != EMPTY_FILE_DIGEST and (name, digest) not in recorded_files:
                raise InputError(
                    f"cannot overwrite {path}: this study did not write it, or it was edited; move it"
                )
        earlier_entries = dict(ledger.entries)
        digests = {names[path]: compute_digest(data) for path, data in files.items()}
        entry = LedgerEntry(files=digests, participants=tuple(participants))
        # The entry precedes the files, so that an unrecorded file never exists on disk.
        entry_id = ledger.save_entry(entry.with_states(dict.fromkeys(digests, "optional")))
        for earlier_id, earlier_entry in earlier_entries.items():
            ledger.save_entry(_release_paths(earlier_entry, existing_digests), earlier_id)
        for path, data in files.items():
            ledger.publish_file(path, data)
        ledger.save_entry(entry, entry_id)


def _release_paths(entry: LedgerEntry, existing_digests: Mapping[str, str | None]) -> LedgerEntry:
    """Return `entry` without its claim on the paths about to be written. Its digests still identify copies.

    Args:
        entry: An earlier output.
        existing_digests: The digest of the file that is now at each path to be written, or None, by name.
    """
    states: dict[str, FileState] = {
        name: "replaced" if existing_digests[name] == digest or name in entry.states else "moved"
        for name, digest in entry.owned_files.items()
        if name in existing_digests
    }
    return entry.with_states(states)
