"""End-to-end tests of acknowledged actions: replies, repeats, ordering and restarts."""

import secrets

import pytest

from emospace_server import protocol as p
from emospace_server.panels.widgets import Panel
from tests.fakes import ENDLESS_MOOD
from tests.server.authoring.test_handlers import create_photo_png, receive_until


def create_input(widget, value, panel="author", **fields):
    return p.Input(id=secrets.token_hex(8), panel=panel, widget=widget, value=value, **fields)


def send_actions(client, *actions):
    """Send `actions` without waiting between them, and return the `ack` or `error` of each."""
    for action in actions:
        client.send(action)
    replies = {}
    while not all(action.id in replies for action in actions):
        message = client.receive(timeout=20)
        if isinstance(message, p.Ack | p.Error):
            replies[message.id if isinstance(message, p.Ack) else message.about] = message
    return [replies[action.id] for action in actions]


def apply_actions(client, *actions):
    assert send_actions(client, *actions) == [p.Ack(id=action.id) for action in actions]


def get_widget(client, widget_id):
    return next(widget for widget in client.panel.widgets if widget.id == widget_id)


def get_button(client, button_id):
    return next(button for button in get_widget(client, "actions").options if button.id == button_id)


def test_ack_follows_panel_that_shows_effect(client):
    question = client.ask("rate")
    for rating in (3, 7):
        apply_actions(client, create_input("rating", rating, question))
        assert get_widget(client, "rating").value == rating


def test_repeats_get_first_reply_after_restart(isolated_server):
    actions = (
        create_input("actions", "star"),
        create_input("actions", "confirm", panel="empty"),  # valid only after the next action
        create_input("take", "empty"),
    )
    with isolated_server.connect_client() as client:
        client.wait(p.Final)
        replies = send_actions(client, *actions)
    assert [getattr(reply, "code", "ack") for reply in replies] == ["ack", "refused", "ack"]
    with isolated_server.restart().connect_client(resume=client.welcome.session) as resumed_client:
        assert send_actions(resumed_client, *actions) == replies
        apply_actions(resumed_client, create_input("actions", "back", panel="empty"))
        assert get_button(resumed_client, "star").label == "Unstar"


def test_action_interrupted_by_reconnect_is_applied_once(server, client):
    client.render("joy", scene=secrets.token_hex(4))
    for expected_label in ("Unstar", "Star") * 4:
        star = create_input("actions", "star")
        client.send(star)
        previous_client, client = client, server.connect_client(resume=client.welcome.session)
        previous_client.close()
        apply_actions(client, star)
        assert get_button(client, "star").label == expected_label
    client.close()


def test_input_without_id_for_replaced_panel_gets_no_reply(client):
    client.send(p.Input(panel="gone", widget="actions", value="back"))
    client.send(p.Ping())
    assert not any(isinstance(message, p.Ack | p.Error) for message in receive_until(client, p.Pong))


def test_queued_inputs_wait_for_each_final(client):
    inputs = [("mood", "joy"), ("mood", "dread"), ("history", "undo")]
    apply_actions(client, *(create_input(widget, value, queued=True) for widget, value in inputs))
    assert client.final.recipe.mood == get_widget(client, "mood").value == "joy"


def test_star_after_mood_stars_new_take(client):
    mood = f"calm {secrets.token_hex(4)}"
    apply_actions(client, create_input("mood", mood), create_input("actions", "star"))
    assert [option.starred for option in get_widget(client, "takes").options if option.label == mood] == [
        True
    ]


def test_cancel_refuses_star_that_waits_for_final(client):
    client.send(p.Prompt(job="long", mood=ENDLESS_MOOD))
    client.wait(Panel, lambda _: get_widget(client, "mood").value == ENDLESS_MOOD)
    assert get_button(client, "star").enabled
    client.send(star := create_input("actions", "star"))
    client.send(p.Cancel(job="long"))
    error = client.wait(p.Error)
    assert (error.code, error.about) == ("refused", star.id)


def test_undo_after_mood_restores_entry(client):
    apply_actions(client, create_input("mood", "joy"), create_input("history", "undo"))
    assert get_widget(client, "mood").value == client.final.recipe.mood == "awe"


def test_answer_that_differs_from_selection_is_refused(server):
    with server.connect_client(client="web") as client:
        client.wait(p.Final)
        question = client.ask("rate")
        apply_actions(
            client, create_input("rating", 3, question), create_input("rating", 7, question, queued=True)
        )
        with pytest.raises(p.Refusal, match="selection is now 7") as exc_info:
            client.answer(question, 3)
        assert exc_info.value.message.code == "refused"
        client.answer(question, 7)
    assert [row["value"] for row in server.read_answers() if row["question"] == question] == [7]


@pytest.mark.headset
def test_headset_panel_shows_status(server):
    with server.connect_client(client="webxr") as client:
        client.send(p.Prompt(job="long", mood=ENDLESS_MOOD))
        client.wait(Panel, lambda _: get_widget(client, "status").text == "Rendering…")
        client.render("joy")
        client.wait(Panel, lambda _: get_widget(client, "status").text == "")


def test_save_is_acknowledged_after_file_and_repeated(client):
    saves = [p.Save(id=name, picture=client.final.picture) for name in ("first", "second", "first")]
    for save in saves:
        client.send(save)
    for save in saves:
        *earlier, ack = receive_until(client, p.Ack)
        assert ack.id == save.id
        assert [message.more for message in earlier if isinstance(message, p.File)] == [False]


def test_repeated_upload_is_not_applied_again(client):
    recipe_file = client.png(client.render("joy"))
    for image in (create_photo_png(), recipe_file):
        upload = p.Upload(id=secrets.token_hex(8), image=image)
        apply_actions(client, upload, create_input("scene", "dunes", queued=True))
        apply_actions(client, upload)
        assert get_widget(client, "scene").value == "dunes"


@pytest.mark.parametrize(
    ("action", "expected_code"),
    [
        (p.Speech(id="a", panel="author", widget="mood", rate=8000, audio=bytes(16000)), "invalid"),
        (p.Speech(id="a", panel="gone", widget="mood", rate=8000, audio=bytes(16000)), "refused"),
        (p.Save(id="a", picture="unknown"), "invalid"),
        (p.Upload(id="a", job="job", image=b"text"), "invalid"),
        (p.Input(id="a", panel="dropped", widget="actions", value="photo"), "refused"),
    ],
    ids=["silence", "replaced", "save", "upload", "photo"],
)
def test_error_names_failed_action(client, action, expected_code):
    assert send_actions(client, action)[0].code == expected_code
