"""The image files of a data directory: verified reads, and collection of the files that nothing references.

A file is registered in the `files` table before it is written, and unregistered after it is deleted, so a
crash leaves no untracked file. Only registered files are collected: if the database is lost or replaced by a
backup, the files that it does not know are kept. Methods block and are thread-safe.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock

from emospace_server.storage.database import StorageError
from emospace_server.storage.disk_reserve import DatabaseWithReserve
from emospace_server.utils.files import compute_digest, write_file_atomic

# How long a photo without a take is kept for a disconnected session, which renders it when it resumes.
UPLOAD_RETENTION = timedelta(days=7)
# The unary "+" removes the column's affinity, without which SQLite does not use the index on the expression.
UNREFERENCED_FILES_QUERY = """
    SELECT name FROM files WHERE name BETWEEN :prefix AND :prefix || '~'
    AND NOT EXISTS (SELECT 1 FROM gallery WHERE picture = substr(name, 1, length(name) - length('.png')))
    AND NOT EXISTS (SELECT 1 FROM gallery WHERE json_extract(take, '$.recipe.image') = +name)
    AND name NOT IN (SELECT photo FROM uploads)"""


class MissingPictureError(StorageError):
    """The file of a take or of an uploaded photo has been deleted, or does not match its hash."""


class PictureFiles:
    """The `pictures` directory. A take is "<picture>.png" and "<picture>.jpg"; a photo's name is its hash."""

    def __init__(self, database: DatabaseWithReserve) -> None:
        self.directory = database.directory / "pictures"
        self._database = database
        self._thread_lock = threading.RLock()
        self._process_lock = FileLock(database.directory / "pictures.lock")
        with database.translate_storage_errors():
            self.directory.mkdir(exist_ok=True)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other threads and processes from writing and collecting files.

        It is reentrant, and must be acquired before a transaction is opened.
        """
        with self._thread_lock, self._database.translate_storage_errors(), self._process_lock:
            yield

    def write_files(self, content_by_name: Mapping[str, bytes]) -> None:
        """Write the files that are missing or damaged. Hold the lock until a row references them."""
        with self.acquire_lock():
            missing = {
                name: content for name, content in content_by_name.items() if not self._is_intact(name)
            }
            if missing:
                self._database.check_available_bytes(sum(map(len, missing.values())))
                rows = [(name, compute_digest(content), len(content)) for name, content in missing.items()]
                with self._database.open_write_transaction() as db:
                    db.executemany("REPLACE INTO files VALUES (?, ?, ?)", rows)
            for name, content in missing.items():
                write_file_atomic(self.get_path(name), content)

    def get_path(self, name: str) -> Path:
        """Return the path of the file `name`, which may not exist."""
        return self.directory / name

    def read_file(self, name: str) -> bytes:
        """Return a file's content, or raise `MissingPictureError` if it is missing or damaged."""
        with self._database.open_transaction() as db:
            row = db.execute("SELECT digest FROM files WHERE name=?", (name,)).fetchone()
        with self._database.translate_storage_errors(), suppress(FileNotFoundError):
            if row and compute_digest(content := self.get_path(name).read_bytes()) == row["digest"]:
                return content
        raise self._create_missing_error(name)

    def check_file_exists(self, name: str) -> None:
        """Raise `MissingPictureError` if the file `name` has been deleted."""
        if not self.get_path(name).exists():
            raise self._create_missing_error(name)

    def get_total_bytes(self) -> int:
        """Return the size of all files."""
        with self._database.open_transaction() as db:
            return int(db.execute("SELECT total(size) FROM files").fetchone()[0])

    def record_missing_sizes(self) -> None:
        """Store the sizes of the files that a migration registered."""
        with self.acquire_lock(), self._database.open_write_transaction() as db:
            for (name,) in db.execute("SELECT name FROM files WHERE size IS NULL").fetchall():
                path = self.get_path(name)
                db.execute(
                    "UPDATE files SET size=? WHERE name=?", (path.exists() and path.stat().st_size, name)
                )

    def collect_garbage(self, prefix: str = "") -> None:
        """Delete the files that no take or pending upload references, and those of interrupted writes.

        Args:
            prefix: Only names that start with it are checked, which is faster in a large gallery.

        Raises:
            StorageError: If a file cannot be deleted. The others are deleted, and the next call tries again.
        """
        with self.acquire_lock():
            with self._database.open_write_transaction() as db:
                db.execute(
                    "DELETE FROM uploads WHERE at < ?", ((datetime.now(UTC) - UPLOAD_RETENTION).isoformat(),)
                )
                names = [name for (name,) in db.execute(UNREFERENCED_FILES_QUERY, {"prefix": prefix})]
            errors = {}
            for path in (*map(self.get_path, names), *self.directory.glob(".*.partial")):
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:  # Windows cannot delete a file that a program has open
                    errors[path.name] = error
            with self._database.open_write_transaction() as db:
                db.executemany(
                    "DELETE FROM files WHERE name=?", ((name,) for name in names if name not in errors)
                )
        for name, cause in errors.items():
            raise StorageError(
                f"cannot delete {self.get_path(name)}: {cause.strerror}; close any program that has it open"
            )

    def _is_intact(self, name: str) -> bool:
        try:
            self.read_file(name)
        except MissingPictureError:
            return False
        return True

    def _create_missing_error(self, name: str) -> MissingPictureError:
        path = self.get_path(name)
        problem = (
            f"is damaged: {path} does not match its hash"
            if path.exists()
            else f"is no longer in {path.parent}"
        )
        if path.suffix:
            return MissingPictureError(f"that take's file {problem}")
        return MissingPictureError(f"the photo that this was made from {problem}; open the photo again")
