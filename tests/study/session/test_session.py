"""Tests of the session state machine on a manual clock."""

import pytest

from emospace_server.errors import InputError
from emospace_server.study.session import screens
from emospace_server.study.session.plan import create_plan
from emospace_server.study.session.record import ParticipantRecord
from emospace_server.study.session.session import ParticipantSession
from tests.study.session_helpers import SessionDriver

pytestmark = pytest.mark.study


def test_choice_opens_after_minimum_viewing_time_of_both_stimuli(paper_study):
    driver = SessionDriver(paper_study, question="accuracy")
    driver.advance_clock(60)
    driver.send_input("view", "B")
    driver.send_input("answer", "A")
    assert (driver.panel.question, driver.session.trial.side, driver.session.selected) == (None, 0, None)
    driver.view_stimulus(2)
    first = driver.session.presentation
    driver.send_input("view", "B")
    assert not driver.session.mark_shown(first.id, driver.now)
    driver.view_stimulus(30)
    assert driver.panel.question is None and "Now look at A." in driver.panel.model_dump_json()
    driver.send_input("view", "A")
    driver.view_stimulus(0.9)
    assert driver.panel.question is None
    driver.advance_clock(0.2)
    assert driver.panel.question and driver.offer is None
    driver.send_input("answer", "B")
    assert driver.offer.value == "B"
    driver.send_input("view", "B")
    assert driver.offer is None


def test_time_away_is_not_viewing_time(paper_study):
    driver = SessionDriver(paper_study, question="category")
    driver.view_stimulus(2)
    driver.session.set_away(True, driver.now)
    driver.advance_clock(600)
    driver.session.set_away(False, driver.now)
    assert driver.panel.question is None
    driver.advance_clock(1)
    assert driver.submit_answer("awe").value == "awe"


def test_rating_requires_picture_id_of_rated_stimulus(paper_study):
    driver = SessionDriver(paper_study, question="intensity")
    driver.view_stimulus()
    picture_id_a = driver.session.presentation.id
    driver.submit_answer(3)
    assert driver.panel.question is None and "picture B" in driver.panel.model_dump_json()
    driver.view_stimulus()
    for wrong_id in (picture_id_a, None):
        with pytest.raises(InputError, match="not the one that this question is about"):
            driver.submit_answer(3, picture=wrong_id)
    assert driver.submit_answer(6.0).value == 6


@pytest.mark.parametrize(
    ("track", "question", "values", "expected_message"),
    [
        (
            "vr",
            "intensity",
            [0, 8, 4.5, True, "4", None, float("nan"), float("inf")],
            "whole number from 1 to 7",
        ),
        ("vr", "category", ["Awe", 1, ["awe"], ""], "one of amusement, awe"),
        ("vr", "age", ["17", "2,5", "2.5", "x", "²", True, "9" * 5000], "whole number from 18 to 99"),
        ("vr", "occupation", [" ", 3, "x" * 2001], "neither empty nor longer"),
        ("ranking", "aesthetics", ["AABCDE", "ABCDE", "ABCDEG", [1, 1, 2, 3, 4, 5]], "once, with no ties"),
    ],
)
def test_invalid_answer_value_is_rejected_with_reason(paper_study, track, question, values, expected_message):
    driver = SessionDriver(paper_study, track, question=question)
    if driver.session.presentation:
        driver.view_stimulus()
    for value in values:
        with pytest.raises(InputError, match=expected_message):
            driver.submit_answer(value)


def test_ranking_input_toggles_one_letter_at_a_time(paper_study):
    driver = SessionDriver(paper_study, "ranking", question="aesthetics")
    driver.view_stimulus()
    for letter in "CAFABED":
        driver.send_input("answer", letter)
    assert driver.offer is None
    driver.send_input("answer", "A")
    assert driver.offer.value == "CFBEDA"
    driver.send_input("actions", "start_over")
    assert driver.session.selected is None


def test_extra_press_does_not_dismiss_next_panel(paper_study):
    driver = SessionDriver(paper_study, kind="handover")
    driver.advance_clock(1)
    handover = driver.panel.id
    for _ in range(2):
        driver.send_input("actions", "continue")
    driver.advance_clock(1)
    driver.send_input("actions", "continue", handover)
    assert driver.session.step.kind == "intro"


def test_stop_is_on_every_panel_and_removes_stimulus(short_study):
    plan = create_plan(short_study.manifest, "vr", 0)
    for cursor in range(len(plan)):
        session = ParticipantSession(
            short_study, ParticipantRecord(id="P1", track="vr", started="now", cursor=cursor), plan, 0
        )
        assert "stop" in [widget.id for widget in screens.create_session_panel(session).widgets]
        session.apply_record(session.record.with_stop_pressed(), 0)
        assert (session.presentation, session.record.status, screens.create_session_panel(session).id) == (
            None,
            "paused",
            "stopped",
        )


@pytest.mark.parametrize(
    ("kind", "value", "hold"),
    [("sickness", 3, None), ("sickness", 4, "sick"), ("consent", "decline", "declined")],
)
def test_sickness_and_declined_consent_hold_for_operator(paper_study, kind, value, hold):
    driver = SessionDriver(paper_study, kind=kind)
    driver.submit_answer(value)
    driver.send_input("actions", "continue", "stopped")
    assert driver.session.record.hold == hold


def test_forged_question_id_is_rejected(paper_study):
    driver = SessionDriver(paper_study, question="gender")
    tag, index, attempt, signature = driver.panel.question.split("-")
    with pytest.raises(InputError, match="never asked"):
        driver.submit_answer("never", question=f"{tag}-{int(index) + 2}-{attempt}-{signature}")
