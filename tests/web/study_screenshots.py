"""Capture the screenshots for docs/sessions.md.

Usage: `python -m tests.web.study_screenshots [DIRECTORY]`

The stimuli are the docs' example images, cropped differently for each item.
"""

import io
import random
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageChops
from playwright.sync_api import sync_playwright

from emospace_server import protocol as p
from emospace_server.study.preparation.freeze import freeze_study
from tests.servers import REPO_ROOT
from tests.study.study_helpers import create_draft_study
from tests.study_harness import StudyServerHarness
from tests.web.browser_tab import BrowserTab, launch_browser
from tests.web.study_drivers import ConsoleDriver, ParticipantDriver

MOODS = ("awe", "contentment", "excitement", "sadness", "amusement", "fear", "anger", "disgust")
PROTOCOL_CHANGES = {"practice = 1": "practice = 0"}
DESKTOP_VIEWPORT = {"width": 1440, "height": 860}


def create_illustrated_study(directory):
    """Create and freeze a short study in `directory`, with the docs' example images as stimuli."""
    create_draft_study(directory, short=True, no_delays=True, with_ranking=True, changes=PROTOCOL_CHANGES)
    stimuli_csv = directory / "stimuli.csv"
    stimuli_csv.write_bytes(re.sub(rb"a valley \d+", b"a mountain lake", stimuli_csv.read_bytes()))
    images = [Image.open(REPO_ROOT / "docs" / "images" / f"{mood}.jpg") for mood in MOODS]
    for path in (directory / "stimuli").rglob("*.png"):
        rng, is_ranking = random.Random(path.stem), path.parents[1].name == "ranking"
        conditions = sorted(entry.name for entry in path.parents[1].iterdir())
        image = images[conditions.index(path.parent.name)]
        image = image.crop((rng.randrange(200), 0, 2048 - rng.randrange(200), 512)).resize((2048, 512))
        image = ImageChops.offset(image, -700, 0).crop((0, 0, 512, 512)) if is_ranking else image
        image.save(path, compress_level=0)
    return freeze_study(directory)


def capture_screenshot(tab):
    tab.page.wait_for_timeout(900)
    return Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB")


def capture_study_screenshots(browser, study_server):
    """Run study sessions, and yield (name, screenshot) for each documented screen."""

    def create_tab():
        return BrowserTab(browser.new_context(viewport=DESKTOP_VIEWPORT).new_page())

    ranker = ParticipantDriver(create_tab(), study_server.url)
    study_server.console.start_session("R01", {"desktop": ranker.station_number}, "ranking")
    ranker.run_until(lambda: ranker.panel["id"].startswith("lineup"))
    ranker.page.keyboard.type("caf")
    yield "ranking", capture_screenshot(ranker.tab)
    study_server.console.send_command("withdraw", "R01")
    ranker.page.close()

    console = ConsoleDriver(create_tab(), study_server)
    console.tab.get_button("Study 0 of 26 done").click()
    console.enroll_participants("pilot-1, " + ", ".join(f"P{number:02}" for number in range(1, 27)))
    console.tab.get_button("Enroll").click()
    for name in ("P01", "P02", "P03"):
        simulated_participant = study_server.start_participant(name, enroll=False)
        if name == "P03":
            simulated_participant.run_until_question("Which picture better")
            simulated_participant["vr"].send(p.Device(battery=0.17))
            simulated_participant["vr"].send_input("stop", "stop")
        else:
            simulated_participant.run_session()
            for device in simulated_participant.devices.values():
                device.close()

    participant = ParticipantDriver(create_tab(), study_server.url, headset=True)
    participant.page.set_viewport_size(DESKTOP_VIEWPORT)
    console.select_participant("P04")
    yield "console-start", capture_screenshot(console.tab)
    console.start_session("P04", vr=participant.station_number, desktop=participant.station_number)
    participant.advance_to_question("I agree")
    yield "consent", capture_screenshot(participant.tab)
    participant.run_until(lambda: participant.panel["id"] == "to-vr")
    participant.page.set_viewport_size({"width": 320, "height": 240})
    for name, question_text in {"vr-choice": "Which picture better", "vr-words": "Which word"}.items():
        participant.advance_to_question(question_text)
        participant.quest.resize_canvas(1200, 1000)
        participant.quest.set_head_direction(0, -24)
        yield name, capture_screenshot(participant.tab)
        participant.quest.resize_canvas(64, 48)
        if name == "vr-choice":
            participant.quest.set_head_direction(35, 0)
            console.tab.get_textbox("A new note").fill("Wears glasses; used the spacer.")
            console.tab.get_textbox("A new note").press("Enter")
            yield "console", capture_screenshot(console.tab)
        participant.quest.set_head_direction(0, 0)
    participant.run_until(lambda: participant.panel["id"] == "to-desktop")
    participant.perform_step()
    participant.page.set_viewport_size(DESKTOP_VIEWPORT)
    participant.advance_to_question("Which word")
    yield "desktop", capture_screenshot(participant.tab)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]) if sys.argv[1:] else REPO_ROOT / "docs" / "images"
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        StudyServerHarness(
            create_illustrated_study(Path(temporary_directory, "study")), Path(temporary_directory, "data")
        ) as study_server,
        sync_playwright() as playwright,
        launch_browser(playwright) as chromium,
    ):
        for name, image in capture_study_screenshots(chromium, study_server):
            image.save(output_directory / f"session-{name}.webp", quality=72, method=6)
            print(name, flush=True)
