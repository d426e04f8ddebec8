"""A durable SQLite database that is migrated to the current schema when it is opened.

A transaction returns only after its data is synced to disk. Methods block and are thread-safe.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from emospace_server.errors import EmoSpaceError, InputError, format_error

# macOS flushes the drive's write cache only with fullfsync.
PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "foreign_keys = ON")


class StorageError(EmoSpaceError):
    """The disk is full, read-only or failing. No partial write was committed."""


def get_utc_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, with millisecond precision."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Database:
    """One SQLite connection, guarded by a lock."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        """Open or create the database at `path`.

        `migrations[n]` is the SQL script that upgrades schema n to n + 1. A ";" at the end of a line ends a
        statement.
        """
        self.directory = path.parent
        self._lock = threading.Lock()
        with self.translate_storage_errors():
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            try:
                if self._read_schema_version() > len(migrations):
                    raise InputError(
                        f"{path} was written by a newer EmoSpace (schema {self._read_schema_version()}, "
                        f"supported up to {len(migrations)}); update this installation"
                    )
                for pragma in PRAGMAS:
                    self._db.execute(f"PRAGMA {pragma}")
                if self._read_schema_version() < len(migrations):
                    self._apply_migrations(migrations)
            except BaseException:
                self._db.close()
                raise

    def _read_schema_version(self) -> int:
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def _apply_migrations(self, migrations: Sequence[str]) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            # Read the version again under the lock: another process may have migrated first.
            for script in migrations[self._read_schema_version() :]:
                for statement in script.split(";\n"):
                    self._db.execute(statement)
            self._db.execute(f"PRAGMA user_version = {len(migrations)}")

    def read_data_version(self) -> int:
        """Return a number that changes whenever another process has written to the database."""
        with self.open_transaction() as db:
            return int(db.execute("PRAGMA data_version").fetchone()[0])

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self._db.close()

    @contextmanager
    def translate_storage_errors(self) -> Iterator[None]:
        """Convert SQLite errors and file system errors in the block to `StorageError`."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(
                f"the log in {self.directory} cannot be used: {format_error(error)}"
            ) from error

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the lock and yield the connection. The block's writes are committed atomically."""
        with self._lock, self.translate_storage_errors(), self._db:
            yield self._db
