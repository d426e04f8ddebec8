"""Tests of the authoring store."""

import sqlite3
from contextlib import closing

import pytest

from emospace_server.errors import InputError
from emospace_server.protocol import Answer
from emospace_server.protocol.questions import TakeChoiceQuestion, TakeRatingQuestion
from emospace_server.storage.authoring_store import DATABASE_FILENAME, OPERATOR_OWNER, AuthoringStore
from emospace_server.storage.database import StorageError
from emospace_server.storage.picture_files import MissingPictureError

RATING = TakeRatingQuestion(id="q1", name="fit", text="?", pictures=("one",), low="No", high="Yes")
CHOICE = TakeChoiceQuestion(id="q2", name="preference", text="?", pictures=("one", "two"))


@pytest.fixture
def store(tmp_path):
    with closing(AuthoringStore(tmp_path)) as store:
        session = store.open_session(None, "device")
        for question in (RATING, CHOICE):
            store.record_event(session, {"type": "input"}, question=question)
        yield store


def save_answer(store, owner="device", **changes):
    fields = {"id": "a1", "question": "q1", "value": 6, "picture": "one", "rt_ms": 900} | changes
    store.save_answer(Answer(**fields), "desktop", owner)


def read_answer_columns(store, *columns):
    return [tuple(row[name] for name in columns) for row in store.iter_rows("answers")]


def test_database_uses_wal_with_full_sync(store):
    settings = [store._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    assert settings == ["wal", 2]


def test_resent_answer_is_stored_once(store):
    save_answer(store)
    save_answer(store, value=6.0)
    assert read_answer_columns(store, "id", "value", "rt_ms") == [("a1", 6, 900)]


@pytest.mark.parametrize("value", [0, 8, 4.5, True, "6", None, [6], float("nan")])
def test_out_of_range_rating_is_rejected(store, value):
    with pytest.raises(InputError, match="whole number from 1 to 7"):
        save_answer(store, value=value)
    assert read_answer_columns(store) == []


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"id": "a2"}, "already has an answer"),
        ({"value": 2}, "another answer"),
        ({"question": "q2", "value": "A"}, "another answer"),
        ({"id": "a2", "question": "q2", "value": "C"}, "one of A and B"),
        ({"id": "a2", "question": "q2", "value": "A", "picture": "three"}, "picture that was shown"),
        ({"id": "a2", "question": "q2", "value": "A", "picture": None}, "picture that was shown"),
        ({"id": "a2", "question": "q3"}, "no such question"),
        ({"id": "a2", "question": "q2", "value": "A", "owner": "another device"}, "no such question"),
    ],
)
def test_invalid_answer_leaves_store_unchanged(store, changes, expected_error):
    save_answer(store)
    with pytest.raises(InputError, match=expected_error):
        save_answer(store, **changes)
    assert read_answer_columns(store, "id", "value") == [("a1", 6)]


@pytest.mark.parametrize(("value", "expected_subject"), [("A", "one"), ("B", "two")])
def test_choice_stores_selected_and_shown_pictures(store, value, expected_subject):
    save_answer(store, question="q2", value=value, picture="two", medium="vr")
    assert read_answer_columns(store, "subject", "picture", "medium") == [(expected_subject, "two", "vr")]


def test_read_only_database_raises_storage_error_and_recovers(store):
    store._db.execute("PRAGMA query_only = ON")
    with pytest.raises(StorageError, match="readonly"):
        save_answer(store)
    store._db.execute("PRAGMA query_only = OFF")
    save_answer(store)
    assert read_answer_columns(store, "id") == [("a1",)]


def test_only_owner_resumes_session(store):
    session = store.open_session(None, OPERATOR_OWNER)
    assert store.open_session(session, OPERATOR_OWNER) == session != store.open_session(session, "device")


@pytest.mark.parametrize("damaged", [b"", b"pix", b"pixelz"])
def test_damaged_file_is_reported_and_replaced_by_the_next_write(store, damaged):
    store.pictures.write_files({"one.png": b"pixels"})
    store.pictures.get_path("one.png").write_bytes(damaged)
    with pytest.raises(MissingPictureError, match=r"one\.png does not match its hash"):
        store.pictures.read_file("one.png")
    store.pictures.write_files({"one.png": b"pixels"})
    assert [path.name for path in store.pictures.directory.iterdir()] == ["one.png"]
    assert store.pictures.read_file("one.png") == b"pixels"


def test_newer_schema_is_rejected(tmp_path):
    with closing(sqlite3.connect(tmp_path / DATABASE_FILENAME)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer EmoSpace"):
        AuthoringStore(tmp_path)


def test_non_database_file_is_not_modified(tmp_path):
    (tmp_path / DATABASE_FILENAME).write_bytes(b"someone's notes" * 100)
    with pytest.raises(StorageError, match="not a database"):
        AuthoringStore(tmp_path)
    assert (tmp_path / DATABASE_FILENAME).read_bytes() == b"someone's notes" * 100
