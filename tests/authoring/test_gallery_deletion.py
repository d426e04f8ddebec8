"""Tests that permanent deletion is complete, also after a kill, and that it deletes nothing else."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from emospace_server.authoring.gallery import Gallery
from emospace_server.authoring.gallery_deletion import delete_binned_takes, finish_deletion
from emospace_server.authoring.state import AuthoringState
from emospace_server.protocol import Answer
from emospace_server.protocol.questions import TakeRatingQuestion
from emospace_server.storage import picture_files
from emospace_server.storage.authoring_store import DATABASE_FILENAME, OPERATOR_OWNER, AuthoringStore
from emospace_server.storage.database import StorageError
from emospace_server.storage.picture_files import MissingPictureError
from emospace_server.utils.files import compute_digest
from tests.authoring.crashing_deletion import PRIVATE_PHOTO, add_noise_take, empty_bin, upload_photo
from tests.byte_search import find_files_containing
from tests.servers import REPO_ROOT, WAIT_TIMEOUT_S

SHARED_PHOTO, PENDING_PHOTO = b"a photo that a kept take uses", b"a photo that is being rendered"
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the kill points need fork and SIGKILL")


def open_gallery(directory):
    store = AuthoringStore(directory)
    store._db.execute("PRAGMA synchronous = OFF")
    return Gallery(store)


@pytest.fixture
def gallery(tmp_path):
    gallery = open_gallery(tmp_path / "data")
    with closing(gallery.store):
        yield gallery


def add_photo_takes(gallery, photo, *seeds):
    """Upload `photo` in a new session, and return the takes that the session then has in its history."""
    session_id, takes = upload_photo(gallery, photo), ()
    for seed in seeds:
        takes += (add_noise_take(gallery, seed, photo),)
        gallery.store.record_event(session_id, {"type": "final"}, AuthoringState(takes=takes), takes[-1])
    return session_id, takes


def extract_fragments(gallery, takes):
    """Return short fragments of the takes' image data. A whole thumbnail would span database pages."""
    contents = [
        content
        for take in takes
        for content in (
            gallery.read_png(take.picture)[-700:-20],
            gallery.load_display_jpeg(take.picture)[-200:],
            gallery.get_entry(take.picture).thumbnail[700:],
        )
    ]
    return [
        content[start : start + 32] for content in contents for start in range(0, len(content) - 32, 3000)
    ]


def read_files(gallery):
    return {path.name: path.read_bytes() for path in gallery.store.pictures.directory.iterdir()}


def run_with_each_kill_point(operation, gallery, output_directory):
    """Yield the gallery that a restart finds after each kill point, and last after a complete run."""
    template = shutil.copytree(gallery.store.directory, output_directory / "template")  # with its WAL
    command = ["-m", "tests.authoring.crashing_deletion", operation, template, output_directory / "killed"]
    subprocess.run([sys.executable, *command], cwd=REPO_ROOT, check=True)
    directories = sorted((output_directory / "killed").iterdir(), key=lambda path: int(path.name))
    assert len(directories) > 20
    for directory in directories:
        restarted = open_gallery(directory)
        with closing(restarted.store):
            finish_deletion(restarted)
            yield restarted
        shutil.rmtree(directory)


@needs_fork
def test_kill_at_any_point_of_empty_bin_leaves_nothing_of_the_photo_and_all_else(gallery, tmp_path):
    store = gallery.store
    store._db.execute("PRAGMA secure_delete = OFF")  # as in a database that release 0.2.1 wrote
    _, [kept_take] = add_photo_takes(gallery, SHARED_PHOTO, 1)
    gallery.set_flag(kept_take.picture, "starred", True)
    upload_photo(gallery, PENDING_PHOTO)
    (store.pictures.directory / "notes.txt").write_bytes(b"the user's own file")
    expected_files, expected_entry = read_files(gallery), gallery.get_entry(kept_take.picture)

    session_id, private_takes = add_photo_takes(gallery, PRIVATE_PHOTO, 2, 3)
    binned_takes = (*private_takes, add_noise_take(gallery, 4, SHARED_PHOTO))
    question = TakeRatingQuestion(name="fit", text="?", pictures=(binned_takes[0].picture,), low="", high="")
    state = AuthoringState(takes=(kept_take, *private_takes), undone=binned_takes[2:])
    store.record_event(session_id, {"type": "input"}, state, question=question)
    answer = Answer(id="a", question=question.id, value=5, picture=question.pictures[0], rt_ms=1)
    store.save_answer(answer, "vr", OPERATOR_OWNER)
    gallery.set_flags([take.picture for take in binned_takes], "binned", True)
    # Free pages with copies of the thumbnails, as updates leave them without `secure_delete`.
    store._db.executescript("CREATE TABLE copies AS SELECT thumbnail FROM gallery, takes; DROP TABLE copies")
    fragments = [PRIVATE_PHOTO[:28], *extract_fragments(gallery, binned_takes)]
    expected_log = {table: list(store.iter_rows(table)) for table in ("answers", "events")}
    assert f"{DATABASE_FILENAME}-wal" in find_files_containing(store.directory, *fragments)

    remaining_counts = set()
    for restarted in run_with_each_kill_point("empty", gallery, tmp_path):
        remaining_counts.add(len(remaining := restarted.list_pictures("bin")))
        if remaining:  # not acknowledged yet, so these takes must be whole until the user confirms again
            for picture_id in remaining:
                assert restarted.read_png(picture_id)
                assert restarted.store.pictures.read_file(restarted.get_entry(picture_id).take.recipe.image)
            empty_bin(restarted)
        assert find_files_containing(restarted.store.directory, *fragments) == []
        assert read_files(restarted) == expected_files
        assert restarted.get_page(9).entries == (expected_entry,)
        assert {table: list(restarted.store.iter_rows(table)) for table in expected_log} == expected_log
        stored = AuthoringState.model_validate_json(restarted.store.load_state(session_id))
        assert (stored.takes, stored.undone) == ((kept_take,), ())
    assert remaining_counts == {3, 1, 0}


@needs_fork
def test_kill_at_any_point_of_an_upload_leaves_only_a_photo_that_its_session_will_render(gallery, tmp_path):
    add_photo_takes(gallery, SHARED_PHOTO, 1)
    other_files, outcomes = read_files(gallery), set()
    for restarted in run_with_each_kill_point("upload", gallery, tmp_path):
        [last_event] = list(restarted.store.iter_rows("events"))[-1:]
        outcomes.add(last_event["type"])
        pending = {compute_digest(PRIVATE_PHOTO): PRIVATE_PHOTO} if last_event["type"] == "upload" else {}
        assert read_files(restarted) == other_files | pending
    assert outcomes == {"final", "upload", "cancel"}


def test_upload_stays_while_any_session_needs_it(gallery):
    sessions = [upload_photo(gallery, PENDING_PHOTO) for _ in range(2)]
    for session_id, expected in zip(sessions, ([PENDING_PHOTO], []), strict=True):
        gallery.store.record_event(session_id, {"type": "cancel"}, AuthoringState())
        assert list(read_files(gallery).values()) == expected


def test_abandoned_upload_expires(gallery, monkeypatch):
    upload_photo(gallery, PENDING_PHOTO)
    monkeypatch.setattr(picture_files, "UPLOAD_RETENTION", timedelta(seconds=-1))
    finish_deletion(gallery)
    assert read_files(gallery) == {}


def test_photo_is_deleted_with_its_last_take_although_another_session_uploaded_it(gallery):
    upload_photo(gallery, PRIVATE_PHOTO)
    _, [take] = add_photo_takes(gallery, PRIVATE_PHOTO, 1)
    gallery.set_flag(take.picture, "binned", True)
    empty_bin(gallery)
    with pytest.raises(MissingPictureError, match="no longer in"):  # the other session's render finishes
        add_noise_take(gallery, 2, PRIVATE_PHOTO)
    assert read_files(gallery) == {}


def test_take_that_was_restored_after_confirmation_is_not_deleted(gallery):
    take = add_noise_take(gallery, 1)
    delete_binned_takes(gallery, [take.picture])
    finish_deletion(gallery)
    assert gallery.list_pictures("all") == [take.picture] and gallery.read_png(take.picture)


def test_new_database_keeps_the_files_of_a_lost_one(gallery):
    add_photo_takes(gallery, SHARED_PHOTO, 1)
    expected_files = read_files(gallery)
    gallery.store.close()
    (gallery.store.directory / DATABASE_FILENAME).unlink()
    with closing(AuthoringStore(gallery.store.directory)) as store:
        finish_deletion(Gallery(store))
    assert read_files(gallery) == expected_files


def test_collection_waits_for_a_take_that_another_store_is_writing(gallery, monkeypatch):
    written, resumed, write_file = threading.Event(), threading.Event(), picture_files.write_file_atomic

    def write_and_pause(path, content):
        write_file(path, content)
        written.set()
        assert resumed.wait(WAIT_TIMEOUT_S)

    monkeypatch.setattr(picture_files, "write_file_atomic", write_and_pause)
    with closing(AuthoringStore(gallery.store.directory)) as other_store, ThreadPoolExecutor(2) as pool:
        adding = pool.submit(add_noise_take, gallery, 1)
        assert written.wait(WAIT_TIMEOUT_S)
        collecting = pool.submit(other_store.pictures.collect_garbage)
        with pytest.raises(TimeoutError):
            collecting.result(0.2)
        resumed.set()
        collecting.result()
    assert gallery.read_png(adding.result().picture)


def test_locked_file_is_reported_and_deleted_later(gallery, monkeypatch):
    _, [take] = add_photo_takes(gallery, PRIVATE_PHOTO, 1)
    gallery.set_flag(take.picture, "binned", True)
    unlink = Path.unlink

    def unlink_unless_png(path, missing_ok=False):
        if path.suffix == ".png":
            raise PermissionError(13, "in use")
        unlink(path, missing_ok)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"cannot delete .*\.png: in use"):
        patch.setattr(Path, "unlink", unlink_unless_png)
        empty_bin(gallery)
    assert list(read_files(gallery)) == [f"{take.picture}.png"]
    finish_deletion(gallery)
    assert read_files(gallery) == {}


def test_reader_of_the_database_is_reported_and_erasure_is_finished_later(gallery):
    take = add_noise_take(gallery, 1)
    fragments = extract_fragments(gallery, [take])
    gallery.set_flag(take.picture, "binned", True)
    gallery.store._db.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect(gallery.store.directory / DATABASE_FILENAME)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM gallery").fetchall()
        with pytest.raises(StorageError, match="another program is reading"):
            empty_bin(gallery)
    finish_deletion(gallery)
    assert find_files_containing(gallery.store.directory, *fragments) == []
