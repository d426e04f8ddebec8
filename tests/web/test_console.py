"""Tests of the operator's console in a browser, against a real study server."""

import pytest
from playwright.sync_api import expect

from emospace_server import protocol as p
from emospace_server.study.log import read
from emospace_server.study.results.export import export_dataset
from emospace_server.study.results.sample import StudySample
from tests.study.log_helpers import log_session
from tests.study_harness import ScriptedParticipant, StudyServerHarness, copy_study
from tests.web.study_drivers import ConsoleDriver

pytestmark = pytest.mark.study


@pytest.fixture
def study_server(short_study, tmp_path, monkeypatch):
    monkeypatch.setattr("emospace_server.server.study.service.REMAINING_FILES_INTERVAL_S", 0.1)
    with StudyServerHarness(copy_study(short_study, tmp_path / "study"), tmp_path / "data") as study_server:
        yield study_server


@pytest.fixture
def console(blank_tab, study_server):
    return ConsoleDriver(blank_tab, study_server)


def submit_codes(console, text):
    console.tab.get_textbox("Codes to add").fill(text)
    console.page.keyboard.press("Enter")


def erase_selected_participant(console):
    console.tab.get_button("Withdraw…").click()
    console.page.locator("#erase").check()
    console.tab.get_button("Withdraw").click()
    expect(console.page.locator("#participant-status")).to_have_text("erased")


def test_codes_are_shown_before_they_are_enrolled(console, study_server):
    tab, page = console.tab, console.page
    preview_codes, roster_codes = page.locator("#preview-codes li"), page.locator("#participants b")
    submit_codes(console, "Ada Person\nBo Person")
    expect(preview_codes).to_have_text(["Ada Person", "Bo Person"])
    tab.get_button("Cancel").click()
    submit_codes(console, "P1\tAda Person\nP2\tBo Person")
    expect(page.locator("#error-banner")).to_contain_text("column")
    assert read(study_server.study.directory).participants == []

    submit_codes(console, "P1")
    expect(roster_codes).to_have_text(["P1"])
    roster = b"Participant;Name\r\nP1;Ada Person\r\nP2;\r\n007;Bo Person\r\n"
    page.locator("#file-input").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": roster})
    expect(preview_codes).to_have_text(["P2", "007"])
    tab.get_button("Enroll").click()
    expect(roster_codes).to_have_text(["P1", "P2", "007"])
    submit_codes(console, "p01")
    expect(page.locator("#error-banner")).to_contain_text("could be taken for P1")


def test_files_that_outlive_erasure_are_listed_until_they_are_gone(console, study_server, tmp_path):
    study_server.stop()
    log_session(study_server.study, "P1", 0)
    study_server.start()
    edited_path, moved_export = tmp_path / "tables/products/tables.xlsx", tmp_path / "drive/tables"
    for output_directory in (tmp_path / "tables", moved_export):
        export_dataset(StudySample.load(study_server.study.directory, "real"), output_directory)
    edited_path.write_bytes(b"with my own charts")
    moved_export.parent.rename(tmp_path / "disconnected")
    (tmp_path / "disconnected/tables").rename(tmp_path / "disconnected/archive")
    console.select_participant("P1")
    erase_selected_participant(console)
    listed_paths, expected = console.page.locator("#remaining code"), [str(moved_export), str(edited_path)]
    expect(listed_paths).to_have_text(expected)
    study_server.restart()
    console.page.reload()
    expect(listed_paths).to_have_text(expected)
    expect(console.page.locator("#summary")).to_contain_text("may still hold it")
    edited_path.unlink()
    expect(listed_paths).to_have_text([str(moved_export)])
    console.tab.get_button("It is deleted").click()
    expect(console.page.locator("#remaining")).to_be_hidden()


def test_stop_that_arrives_after_last_answer_is_shown_in_roster(console, study_server):
    participant = study_server.start_participant("R1", track="ranking")
    participant.run_session()
    console.page.locator("#tracks button").last.click()
    participant["desktop"].deliver(p.Input(id="late", panel="thanks", widget="stop", value="stop"))
    expect(console.page.locator("#participants")).to_contain_text("Pressed Stop")


def test_console_runs_session_from_enrollment_to_erasure(console, study_server):
    tab, page = console.tab, console.page
    submit_codes(console, "P1")
    participant = ScriptedParticipant(study_server, "P1", "first", ["vr", "desktop"])
    console.start_session("P1", pilot=True, **participant.stations)
    answer = participant.run_until_question("Which picture better")
    participant["vr"].send(p.Device(battery=0.15, unsent=2))
    expect(page.locator("#stations")).to_contain_text("battery 15% · 2 unsent")
    expect(page.locator("#screen")).to_contain_text("Which picture better")
    expect(page.locator("#mirror-images img")).to_be_visible()
    participant["vr"].deliver(answer)
    tab.get_button("Pause P1").click()
    participant["vr"].wait_for_panel("paused")
    tab.get_button("Redo…").click()
    tab.get_textbox("Reason").fill("sneezed")
    tab.get_button("Redo").click()
    tab.get_button("Resume P1").click()
    tab.wait_until(lambda: study_server.read_events("resume"))
    assert study_server.read_answers(answer_id=answer.id)[0]["superseded"]

    study_server.stop()
    tab.submit_text("A new note", "<b>=1+1</b>")
    page.locator("#interview textarea").first.fill("It felt larger.")
    study_server.start()
    expect(page.locator("#notes")).to_contain_text("<b>=1+1</b>")
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator("#sessions")).to_contain_text("is offline")
    assert [note["text"] for note in read(study_server.study.directory).notes] == [
        "<b>=1+1</b>",
        "It felt larger.",
    ]

    erase_selected_participant(console)
    assert study_server.read_answers() == []

    # a new tab, such as a participant might open, must not inherit the pairing
    unpaired_page = page.context.new_page()
    unpaired_page.goto(f"{study_server.url}console")
    expect(unpaired_page.get_by_role("heading", name="Open the console")).to_be_visible()
    expect(unpaired_page.locator("#participants button")).to_have_count(0)
    unpaired_page.get_by_role("textbox", name="Code", exact=True).fill(study_server.console_code)
    unpaired_page.keyboard.press("Enter")
    expect(unpaired_page.locator("#participants button")).to_have_count(1)
