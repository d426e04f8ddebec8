"""Capture the authoring screenshots for the docs, with the real server and model.

Usage: `python -m tests.web.screenshots [DIRECTORY]`
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.servers import REPO_ROOT, LoopbackServer
from tests.web.browser_tab import BrowserTab, launch_browser
from tests.web.quest_emulator import QuestEmulator

TAKES = [
    ("a mountain lake", "contentment", False),
    ("a forest", "quiet dread", True),
    ("desert dunes", "anger", False),
    ("desert dunes", "serenity", False),
    ("a rocky coast", "melancholy", False),
    ("a mountain lake", "golden wonder", True),
]


def capture_screenshot(tab):
    tab.page.wait_for_timeout(1000)
    return Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB")


def capture_desktop_screenshots(tab, server):
    tab.page.set_viewport_size({"width": 1440, "height": 860})
    tab.open(server.url)
    for scene, mood, starred in TAKES:
        if scene != tab.get_textbox("Scene").input_value():
            tab.submit_text("Scene", scene)
            tab.wait_for_final(scene=scene)
        tab.submit_text("Mood", mood)
        tab.wait_for_final(mood=mood)
        if starred:
            tab.get_button("Star").click()
            tab.get_button("Unstar").wait_for()
    tab.get_textbox("Mood").blur()
    tab.page.mouse.click(720, 20)
    yield "desk", capture_screenshot(tab)


def capture_vr_screenshots(tab, server):
    quest = QuestEmulator(tab)
    tab.open(server.url)
    quest.enter_vr().click_target("parent", value="awe")
    quest.run_script("quest.controllers.left.connected = false")

    def capture_eye_view():
        """Enlarge the canvas only for the screenshot, because software WebGL is slow."""
        quest.resize_canvas(1280, 960)
        image = capture_screenshot(tab)
        quest.resize_canvas(320, 240)
        return image

    tab.page.wait_for_timeout(8000)  # until the controls hint disappears
    quest.set_head_direction(0, -20)
    quest.run_script("quest.fovy = 1.48")
    quest.hold_trigger("pad")
    quest.aim_at("pad", 0.88, 0.12)
    quest.set_button("trigger", 0)
    tab.wait_for_final(
        mood=tab.wait_until(lambda: tab.get_messages("input", widget="pad", live=False))[-1]["value"]
    )
    yield "vr-sculpt", capture_eye_view()
    quest.click_target("tabs", value="takes")
    quest.aim_at("takes")
    yield "vr-takes", capture_eye_view()
    quest.click_target("tabs", value="feel")
    quest.click_target("actions", value="rate")
    quest.click_target("rating", value=6)
    quest.aim_at("actions", 0.88, 0.7, value="confirm")
    yield "vr-likert", capture_eye_view()
    quest.click_target("actions", value="confirm")
    quest.click_target("parent", value="fear")
    tab.wait_for_final(mood="fear")
    quest.click_target("actions", value="compare")
    quest.click_target("pick", value="A")
    quest.wait_for_hit("actions", value="confirm")
    quest.click_target("pick", value="B")
    quest.aim_at("actions", 0.88, 0.7, value="confirm")
    yield "vr-choice", capture_eye_view()


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]) if sys.argv[1:] else REPO_ROOT / "docs" / "images"
    with (
        tempfile.TemporaryDirectory() as data_directory,
        LoopbackServer(data_directory, "--model", "atmosphere", real=True) as server,
        sync_playwright() as playwright,
        launch_browser(playwright) as browser,
    ):
        for capture in (capture_desktop_screenshots, capture_vr_screenshots):
            with browser.new_page() as page:
                for name, image in capture(BrowserTab(page), server):
                    image.save(output_directory / f"{name}.webp", quality=85, method=6)
