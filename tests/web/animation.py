"""Record the README's animation from the real page and the atmosphere model.

Usage: `python -m tests.web.animation [FILE]`

Each frame waits for the preview of its pad position, so the animation does not indicate rendering speed.
"""

import io
import sys
import tempfile

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.servers import REPO_ROOT, LoopbackServer
from tests.web.browser_tab import BrowserTab, launch_browser

VIEWPORT, OUTPUT_SIZE = {"width": 1200, "height": 730}, (960, 584)
FRAME_COUNT, FRAME_DURATION_MS = 48, 125
DECODE_WAIT_MS = 200


def record_frames(tab, server):
    """Drag the pad in a circle, and yield a screenshot at each position."""
    page = tab.page
    tab.open(server.url)
    page.mouse.move(*tab.get_pad_position(0, 0))
    page.mouse.down()
    for angle in np.radians(np.linspace(-40, 320, FRAME_COUNT, endpoint=False)):
        position = 0.8 * np.cos(angle), 0.8 * np.sin(angle)
        page.mouse.move(*tab.get_pad_position(*position))
        tab.wait_until(lambda position=position: has_preview_at(tab, position))
        page.wait_for_timeout(DECODE_WAIT_MS)
        page.locator("#panorama[aria-busy=false]").wait_for()
        yield (
            Image.open(io.BytesIO(page.screenshot()))
            .convert("RGB")
            .resize(OUTPUT_SIZE, Image.Resampling.LANCZOS)
        )


def has_preview_at(tab, position):
    """Return whether the latest preview's mood is at `position`, a (valence, arousal) pair."""
    moods = [preview["mood"] for preview in tab.get_messages("preview")[-1:]]
    return any(np.allclose([mood["valence"], mood["arousal"]], position, atol=0.015) for mood in moods)


if __name__ == "__main__":
    output_path = sys.argv[1] if sys.argv[1:] else REPO_ROOT / "docs" / "images" / "sculpting.webp"
    with (
        tempfile.TemporaryDirectory() as data_directory,
        LoopbackServer(data_directory, "--model", "atmosphere", real=True) as server,
        sync_playwright() as playwright,
        launch_browser(playwright) as browser,
    ):
        first_frame, *other_frames = record_frames(BrowserTab(browser.new_page(viewport=VIEWPORT)), server)
    first_frame.save(
        output_path,
        save_all=True,
        append_images=other_frames,
        duration=FRAME_DURATION_MS,
        loop=0,
        quality=83,
        method=6,
    )
