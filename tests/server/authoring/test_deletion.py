"""End-to-end tests of permanent deletion, damaged files and merged adjustments."""

import io
import secrets
import sqlite3
from contextlib import closing

import pytest
from PIL import Image

from emospace_server import protocol as p
from emospace_server.panels.widgets import Panel
from emospace_server.recipe import Point
from emospace_server.storage.authoring_store import DATABASE_FILENAME
from emospace_server.utils.files import compute_digest
from tests.byte_search import find_files_containing
from tests.fakes import ENDLESS_MOOD
from tests.servers import LoopbackServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A separate server, because these tests empty its bin."""
    with LoopbackServer(tmp_path_factory.mktemp("data")) as server:
        yield server


def create_photo(exif_text):
    exif = Image.Exif()
    exif[0x010E] = exif_text
    Image.new("RGB", (64, 32), "teal").save(file := io.BytesIO(), "JPEG", exif=exif)
    return file.getvalue()


def apply_input(client, widget, value, panel="author"):
    """Send an input, and wait until the panel that reflects it has arrived."""
    client.send(action := p.Input(id=secrets.token_hex(8), panel=panel, widget=widget, value=value))
    client.wait(p.Ack, lambda ack: ack.id == action.id)


def delete_permanently(client, *finals):
    for final in finals:
        apply_input(client, "delete", final.picture)
    apply_input(client, "pages", "empty")
    apply_input(client, "actions", "confirm", panel="empty")


def wait_for_deletion_notice(client):
    client.wait(Panel, lambda panel: "deleted" in str([w for w in panel.widgets if w.id == "notes"]))


def get_path(server, final, suffix):
    return server.data / "pictures" / f"{final.picture}{suffix}"


def test_cancelled_upload_is_deleted(server, client):
    client.send(p.Prompt(mood=ENDLESS_MOOD))
    client.send(p.Upload(job="upload", image=create_photo("cancelled upload")))
    client.wait(p.Preview, lambda preview: preview.job == "upload")
    assert find_files_containing(server.data, b"cancelled upload")
    client.send(p.Cancel(job="upload"))
    client.wait(p.Final)
    assert find_files_containing(server.data, b"cancelled upload") == []


def test_rated_take_and_its_photo_are_deleted_and_the_answer_stays(server, client):
    final = client.upload(create_photo("rated photo"))
    answer = client.answer(client.ask("rate"), 6)
    png = client.png(final)
    delete_permanently(client, final)
    assert find_files_containing(server.data, b"rated photo", png) == []
    assert not get_path(server, final, ".jpg").exists()
    [row] = (row for row in server.read_answers() if row["id"] == answer.id)
    assert (row["value"], row["image"]) == (6, final.recipe.image)


def test_deletion_reaches_connected_stored_and_other_servers_sessions(server, client):
    def open_take(author):
        author.wait(p.Final)
        apply_input(author, "takes", final.picture)

    first, final = client.final, client.upload(create_photo("shared photo"))
    with (
        LoopbackServer(server.data) as other_server,
        other_server.connect_client() as remote,
        server.connect_client() as rating,
        server.connect_client() as editing,
        server.connect_client() as undone,
    ):
        with server.connect_client() as offline:
            for author in (remote, rating, editing, undone, offline):
                open_take(author)
        rating.ask("rate")
        editing.send(p.Prompt(job="edit", mood=ENDLESS_MOOD))
        editing.wait(p.Preview)
        apply_input(undone, "history", "undo")
        delete_permanently(client, final)
        assert editing.wait(p.Error).about == "edit"
        with server.connect_client(resume=offline.welcome.session) as resumed:
            for author in (remote, rating, editing, undone, resumed):
                wait_for_deletion_notice(author)
                apply_input(author, "history", "redo")
                assert author.final.picture == first.picture and author.png(author.final)
    assert find_files_containing(server.data, b"shared photo") == []
    assert not get_path(server, final, ".png").exists()


def test_startup_finishes_interrupted_deletion(isolated_server):
    with isolated_server.connect_client() as client:
        final = client.upload(create_photo("interrupted deletion"))
    isolated_server.kill()
    with closing(sqlite3.connect(isolated_server.data / DATABASE_FILENAME)) as db, db:
        db.execute("DELETE FROM gallery WHERE picture=?", (final.picture,))
    isolated_server.start()
    assert not get_path(isolated_server, final, ".png").exists()
    with isolated_server.connect_client(resume=client.welcome.session) as resumed:
        wait_for_deletion_notice(resumed)
    assert find_files_containing(isolated_server.data, b"interrupted deletion") == []


def truncate_file(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    return content


def test_save_renders_truncated_png_again(server, client):
    final = client.render("truncated png")
    current = client.render("joy")
    expected = truncate_file(get_path(server, final, ".png"))
    assert client.png(final) == expected == get_path(server, final, ".png").read_bytes()
    assert client.final == current


@pytest.mark.parametrize("suffixes", [[".jpg"], [".jpg", ".png"]], ids=str)
def test_opening_take_repairs_truncated_files(server, client, suffixes):
    final = client.render(f"truncated {len(suffixes)}")
    client.render("joy")
    expected = [truncate_file(get_path(server, final, suffix)) for suffix in suffixes]
    client.send_input("takes", final.picture)
    assert client.wait(p.Final).image == final.image
    assert [get_path(server, final, suffix).read_bytes() for suffix in suffixes] == expected


def test_truncated_photo_is_reported_and_repaired_by_upload(server, client):
    client.upload(photo := create_photo("truncated photo"))
    truncate_file(server.data / "pictures" / compute_digest(photo))
    with pytest.raises(p.Refusal, match=r"damaged.*open the photo again"):
        client.render("fear")
    client.upload(photo)
    assert client.render("fear").notes == (f"Scene: your picture of {len(photo)} bytes.",)


def test_run_of_small_adjustments_stores_one_take(server, client):
    def adjust(widget, value):
        client.send_input(widget, value)
        return client.wait(p.Final)

    start = client.render(Point(valence=0.1, arousal=0.1), seed=77)
    *replaced, last = (
        adjust("intensity", 0.95),
        adjust("pad", Point(valence=0.2, arousal=0.1)),
        adjust("intensity", 0.9),
    )
    apply_input(client, "history", "undo")
    assert client.final.picture == start.picture
    assert [row["picture"] for row in server.read_rows("takes") if row["seed"] == 77] == [
        start.picture,
        last.picture,
    ]
    assert not any(get_path(server, final, ".png").exists() for final in replaced)


@pytest.mark.parametrize("use", ["star", "rate", "save", "open", "large step"])
def test_adjustment_keeps_a_take_that_has_been_used(server, client, use):
    client.render(f"kept by {use}")
    client.send_input("intensity", 0.95)
    final = client.wait(p.Final)
    match use:
        case "star":
            client.send_input("actions", "star")
        case "rate":
            client.answer(client.ask("rate"), 4)
        case "save":
            client.png(final)
        case "open":
            with server.connect_client() as other_client:
                apply_input(other_client, "takes", final.picture)
    apply_input(client, "intensity", 0.3 if use == "large step" else 0.9)
    client.wait(p.Final, lambda adjusted: adjusted.picture != final.picture)
    apply_input(client, "history", "undo")
    assert client.final.picture == final.picture and client.png(final)


def test_script_keeps_every_step_of_a_sweep(client):
    finals = [client.render("sweep", intensity=intensity) for intensity in (0.5, 0.55, 0.6, 0.65)]
    assert all(map(client.png, finals))
