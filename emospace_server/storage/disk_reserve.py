"""A database that stays writable on a full disk, so that the user can still delete takes to free space."""

import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from emospace_server.storage.database import Database, StorageError

RESERVE_FILENAME = "reserved-space"
RESERVE_BYTES = 32 * 2**20
# The free space that a transaction may need. Larger updates are split into batches.
TRANSACTION_BYTES = 2 * 2**20


class DatabaseWithReserve(Database):
    """Keeps disk space in a padding file, and releases it only to the database's own transactions."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        self._reserve_path = path.with_name(RESERVE_FILENAME)
        self._release_reserve()  # opening a database creates its write-ahead log
        super().__init__(path, migrations)

    @contextmanager
    def open_write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Like `open_transaction`, but the block also excludes other processes' writes and has disk space."""
        with self.open_transaction() as db:
            self._release_reserve()
            db.execute("BEGIN IMMEDIATE")
            yield db

    def get_available_bytes(self) -> int:
        """Return the free space beyond what the reserve and one transaction need. It can be negative."""
        with self.translate_storage_errors():
            free_bytes = shutil.disk_usage(self.directory).free
            return free_bytes + self._get_reserved_bytes() - RESERVE_BYTES - TRANSACTION_BYTES

    def check_available_bytes(self, byte_count: int) -> None:
        """Raise `StorageError` unless `byte_count` bytes can be written outside the database."""
        if byte_count > self.get_available_bytes():
            raise StorageError(
                f"the disk of {self.directory} is full; delete takes and empty the bin, or free other space"
            )

    def refill_reserve(self) -> None:
        """Grow the reserve towards `RESERVE_BYTES`, as far as the free space allows."""
        with suppress(OSError, StorageError):
            size = RESERVE_BYTES + min(0, self.get_available_bytes())
            if size > self._get_reserved_bytes():
                block = os.urandom(2**20)  # a compressing file system would not allocate zeros
                with self._reserve_path.open("ab") as file:
                    for offset in range(file.tell(), size, len(block)):
                        file.write(block[: size - offset])
                    file.truncate(size)  # another server may have appended too

    def _get_reserved_bytes(self) -> int:
        return self._reserve_path.stat().st_size if self._reserve_path.exists() else 0

    def _release_reserve(self) -> None:
        with suppress(OSError):  # without a reserve, the transaction reports any failure itself
            missing_bytes = TRANSACTION_BYTES - shutil.disk_usage(self._reserve_path.parent).free
            if missing_bytes > 0:
                os.truncate(self._reserve_path, max(0, self._get_reserved_bytes() - missing_bytes))
