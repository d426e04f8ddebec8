"""End-to-end tests of an authoring session with the fake renderer."""

import io
import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from PIL import Image

from emospace_server import protocol as p
from emospace_server.panels.widgets import Panel
from emospace_server.panorama.encoding import RECIPE_KEY
from emospace_server.recipe import Point, Recipe
from emospace_server.server.authoring.handlers import DRAG_PANEL_INTERVAL_S
from emospace_server.storage.authoring_store import DATABASE_FILENAME
from tests.fakes import ENDLESS_MOOD, has_mood_color
from tests.servers import LoopbackServer


def receive_until(client, message_class):
    """Return all messages up to and including the next one of type `message_class`."""
    messages = [client.receive()]
    while not isinstance(messages[-1], message_class):
        messages.append(client.receive())
    return messages


def filter_pictures(messages):
    return [message for message in messages if isinstance(message, p.ImageMessage)]


def create_photo_png():
    Image.new("RGB", (64, 32), "teal").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("subprotocol", [p.JSON, p.MSGPACK])
def test_new_session_receives_previews_then_final(server, subprotocol):
    with server.connect_client(subprotocol=subprotocol) as client:
        *previews, final = frames = filter_pictures(receive_until(client, p.Final))
    assert previews and {message.job for message in previews} == {final.job}
    assert [message.seq for message in frames] == sorted({message.seq for message in frames})
    assert Image.open(io.BytesIO(final.image)).size == (2048, 512)
    assert final.recipe.model == "fake"


def test_panel_shows_emotion_summary_and_scene_note(client):
    client.render("dread", scene="dunes")
    expected_texts = {"Read as fear: dread", "Scene: dunes."}
    client.wait(
        Panel, lambda panel: expected_texts <= {getattr(widget, "text", "") for widget in panel.widgets}
    )


def test_continuous_drag_yields_frames_and_renders_last_input(client):
    move_count, frame_count = 0, 0
    # Input never pauses, so a scheduler that restarted on each input would send no frames.
    while frame_count < 5:
        move_count += 1
        client.send_input("pad", Point(valence=move_count % 100 / 100, arousal=0), live=True)
        client.send(p.Ping())
        frame_count += len(filter_pictures(receive_until(client, p.Pong)))
    client.send_input("pad", last := Point(valence=-0.9, arousal=0.9))
    assert has_mood_color(client.wait(p.Final).image, last)


def test_drag_throttles_panels_and_sends_last_value(client):
    start, messages = time.monotonic(), []
    for move in range(30):
        client.send_input("pad", Point(valence=move / 30, arousal=0), live=True)
        messages += receive_until(client, p.Preview)
    panel_count = sum(isinstance(message, Panel) for message in messages)
    # Up to 4 panels were already pending before the drag.
    assert panel_count <= 4 + (time.monotonic() - start) / DRAG_PANEL_INTERVAL_S
    client.send_input("pad", last := Point(valence=-0.5, arousal=0.5), live=True)
    client.wait(Panel, lambda panel: last in [getattr(widget, "value", None) for widget in panel.widgets])


def test_cancel_restores_last_final_and_stops_previews(client):
    before = client.final
    client.send(p.Prompt(job="long", mood=ENDLESS_MOOD))
    client.wait(p.Preview)
    client.send(p.Cancel(job="long"))
    assert client.wait(p.Final).image == before.image
    client.send(p.Prompt(job="next", mood="joy"))
    assert {message.job for message in filter_pictures(receive_until(client, p.Final))} == {"next"}


def test_cancel_of_finished_or_foreign_job_is_ignored(server, client):
    client.send(p.Prompt(job="long", mood=ENDLESS_MOOD))
    client.wait(p.Preview)
    client.send(p.Cancel(job=client.final.job))
    with server.connect_client() as other_client:
        other_client.send(p.Cancel(job="long"))
        other_client.send(p.Cancel(job=other_client.wait(p.Status).job))
        other_client.wait(p.Clear)
    client.send(p.Ping())
    assert not any(isinstance(message, p.Final) for message in receive_until(client, p.Pong))
    step = client.wait(p.Preview).step
    client.wait(p.Preview, lambda preview: preview.step > step + 3)


def test_saved_png_embeds_recipe(server, client):
    final = client.render("../=dread", seed=7)
    client.send(p.Save(picture=final.picture))
    file = client.wait(p.File)
    assert file.name == f"emospace-a-mountain-lake-dread-{final.picture[:6]}.png"
    assert Recipe.model_validate_json(Image.open(io.BytesIO(file.data)).info[RECIPE_KEY]) == final.recipe
    with pytest.raises(p.Refusal, match="no such take"):
        client.png(final.model_copy(update={"picture": "unknown"}))


def test_upload_becomes_source_image(client):
    client.upload(create_photo_png())
    assert client.render("fear").notes == (f"Scene: your picture of {len(create_photo_png())} bytes.",)


@pytest.mark.parametrize(
    ("frame", "code", "expected_text"),
    [
        ({"type": "prompt", "mood": " "}, "invalid", "mood: it is empty"),
        ({"type": "prompt", "scene": "x" * 10**6}, "invalid", "at most 2000 characters"),
        ({"type": "sculpt", "intensity": float("nan")}, "invalid", "finite"),
        ({"type": "sculpt", "mood": {"valence": 2, "arousal": 0}}, "invalid", "valence"),
        ({"type": "input", "panel": "author", "widget": "intensity", "value": 9}, "invalid", "1.5"),
        ({"type": "upload", "image": "AAAA"}, "invalid", "not a JPEG"),
        ({"type": "upload", "image": "photo.png"}, "invalid", "base64"),
        ({"type": "prompt", "model": "another/model"}, "invalid", "model"),
        ({"type": "hello", "version": 1, "client": "web"}, "invalid", "already"),
        ({"type": "dance"}, "invalid", "dance"),
        ([], "malformed", "map"),
        ({"type": "prompt", "mood": "a mood that the model refuses"}, "invalid", "cannot be read"),
        ({"type": "prompt", "mood": "too much for the memory"}, "memory", "ran out of memory"),
        ({"type": "prompt", "mood": "a fault"}, "internal", "its terminal has the details"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_invalid_message_returns_error_and_preserves_state(client, frame, code, expected_text):
    before = client.final
    client.socket.send(json.dumps(frame))
    error = client.wait(p.Error)
    assert error.code == code and expected_text in error.text and len(error.text) < 400
    assert client.render().picture == before.picture


def test_render_failure_restores_last_final(client):
    before = client.final
    client.sculpt("fear")
    client.send(p.Prompt(job="big", mood="too much for the memory"))
    assert client.wait(p.Error).about == "big"
    assert client.wait(p.Final).picture == before.picture


def test_resume_replays_final_and_replaces_open_connection(server, client):
    final = client.render("dread")
    with server.connect_client(resume=client.welcome.session) as resumed_client:
        assert resumed_client.welcome.resumed
        assert resumed_client.wait(p.Final).image == final.image
        assert client.wait(p.Error).code == "replaced"
        assert resumed_client.render(seed=3).recipe.mood == "dread"


def test_unknown_session_id_starts_new_session(server):
    with server.connect_client(resume="forgotten") as client:
        assert not client.welcome.resumed and client.welcome.session != "forgotten"


def test_request_during_model_load_completes_after_restart(tmp_path):
    with LoopbackServer(tmp_path, "--ready-when", tmp_path / "ready") as server:
        with server.connect_client() as client:
            assert client.wait(p.Status).state == "loading"
            client.send(p.Prompt(job="mine", mood="dread"))
            client.send(p.Ping())
            client.wait(p.Pong)
        (tmp_path / "ready").touch()
        with server.restart().connect_client(resume=client.welcome.session) as resumed_client:
            assert (resumed_client.wait(p.Final).job, resumed_client.final.recipe.mood) == ("mine", "dread")


def test_answers_history_and_open_question_survive_kill(isolated_server):
    with isolated_server.connect_client() as client:
        first, second = client.render("joy"), client.render("dread")
        rating = client.answer(client.ask("rate"), 6)
        question = client.ask("compare")
    with isolated_server.restart().connect_client(resume=client.welcome.session) as resumed_client:
        assert resumed_client.wait(Panel).question == question
        resumed_client.send(rating)
        assert resumed_client.wait(p.Ack).id == rating.id
        resumed_client.answer(question, "A")
        resumed_client.send(p.Input(panel="author", widget="actions", value="undo"))
        assert resumed_client.wait(p.Final).image == first.image
    isolated_server.kill()
    assert [(row["value"], row["mood"], row["picture"]) for row in isolated_server.read_answers()] == [
        (6, "dread", second.picture),
        ("A", "joy", second.picture),
    ]


def test_late_answer_is_stored_under_asking_session(server, client):
    answer = p.Answer(id="late", question=client.ask("rate"), value=2, picture=client.final.picture, rt_ms=5)
    with server.connect_client() as other_client:
        other_client.send(answer)
        other_client.wait(p.Ack)
    assert [row["session"] for row in server.read_answers() if row["id"] == "late"] == [
        client.welcome.session
    ]


def test_answer_to_unknown_question_is_retryable(client):
    client.send(p.Answer(id="stray", question="elsewhere", value=2, picture=None, rt_ms=5))
    error = client.wait(p.Error)
    assert (error.code, error.about) == ("invalid", "stray")


@pytest.mark.parametrize("value", [0, 8, 4.5, True])
def test_out_of_range_rating_error_includes_answer_id(client, value):
    question = client.ask("rate")
    client.send(p.Answer(id="bad", question=question, value=value, picture=client.final.picture, rt_ms=1))
    assert client.wait(p.Error) == p.Error(
        code="refused", text="a rating is a whole number from 1 to 7", about="bad"
    )
    client.answer(question, 7)


def test_locked_database_withholds_ack_without_blocking_other_clients(isolated_server):
    with isolated_server.connect_client() as client, isolated_server.connect_client() as other_client:
        other_client.render(), client.render()
        answer = p.Answer(id="a", question=client.ask("rate"), value=3, picture=client.final.picture, rt_ms=1)
        with closing(sqlite3.connect(isolated_server.data / DATABASE_FILENAME)) as competing_db:
            competing_db.execute("BEGIN IMMEDIATE")
            client.send(answer)
            assert has_mood_color(other_client.sculpt("fear").image, "fear")
            *earlier, error = receive_until(client, p.Error)
        assert (error.code, error.about) == ("storage", "a") and p.Ack(id="a") not in earlier
        client.send(answer)
        client.wait(p.Ack)
    assert len(isolated_server.read_answers()) == 1


def test_deleted_picture_is_rerendered_on_resume(isolated_server):
    with isolated_server.connect_client() as client:
        final = client.render("dread")
    shutil.rmtree(isolated_server.data / "pictures")
    with isolated_server.restart().connect_client(resume=client.welcome.session) as resumed_client:
        assert resumed_client.wait(p.Final).picture == final.picture


@pytest.mark.headset
def test_headset_edits_and_answers_using_hit_regions(server):
    def wait_for_hit(**expected):
        def find_hit(panel):
            return next((hit for hit in panel.drawing.hits if expected.items() <= dict(hit).items()), None)

        return (client.panel and find_hit(client.panel)) or find_hit(client.wait(Panel, find_hit))

    with server.connect_client(client="unity") as client:
        client.render()
        client.send_input(wait_for_hit(action="pad").widget, point := Point(valence=0.5, arousal=-0.5))
        client.send(p.Shown(picture=client.wait(p.Final).picture))
        assert has_mood_color(client.final.image, point)
        for value in ("rate", 5):
            client.send_input(wait_for_hit(value=value).widget, value)
        offer = wait_for_hit(widget="actions", value="confirm").answer
        answer = client.answer(offer.question, offer.value)
    assert [(row["value"], row["medium"]) for row in server.read_answers() if row["id"] == answer.id] == [
        (5, "vr")
    ]
