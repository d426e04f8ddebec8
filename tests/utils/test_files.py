"""Tests of atomic file writes."""

import errno
from pathlib import Path

import pytest

from emospace_server.utils.files import write_file_atomic


def test_write_error_names_destination_instead_of_temporary_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot write .*answers\.csv") as raised:
        write_file_atomic(tmp_path / "gone" / "answers.csv", b"new")
    assert "partial" not in str(raised.value) and "close" not in str(raised.value)


def test_locked_file_on_windows_is_preserved_and_error_gives_remedy(tmp_path, monkeypatch):
    def raise_access_denied(*_):
        error = PermissionError(errno.EACCES, "Access is denied")
        error.winerror = 5
        raise error

    (path := tmp_path / "answers.csv").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", raise_access_denied)
    with pytest.raises(PermissionError, match=r"answers\.csv: Access is denied; close any program"):
        write_file_atomic(path, b"new")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
