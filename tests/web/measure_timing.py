"""Measure a 30 s exposure of an 8192 by 4096 photo in real time, over a link of 1 MB/s that is cut midway.

Usage: `python -m tests.web.measure_timing`

It runs once on the desktop page and once in emulated WebXR. Besides the page's own report, it prints the time
between the first draw call with the picture and the first without it, read from the system clock.
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from emospace_server.study.log import read
from emospace_server.study.preparation.draft import StudyDraft
from emospace_server.study.preparation.freeze import freeze_study
from emospace_server.study.preparation.imports import import_panoramas
from emospace_server.study.preparation.initialization import initialize_study
from tests.faulty_link import FaultyLink
from tests.servers import REPO_ROOT
from tests.study_harness import StudyServerHarness
from tests.web.browser_tab import BrowserTab, launch_browser
from tests.web.study_drivers import ParticipantDriver

PROTOCOL = """format = 1
title = "Timing"
language = "en"
seed = 1
timing = { least_view = 0, fade = 0 }
participants = 2
consent = { title = "Consent", text = "Take part?", agree = "Yes", decline = "No" }
sickness = { text = "Sick?", low = "No", high = "Very", points = 7, pause_at = 4 }

[[block]]
experiment = "viewing"
kind = "singles"
title = "Viewing"
media = ["vr"]
set = "places"
phases = { fixation = 1, view = 30 }
"""
RECORD_DRAWS_SCRIPT = """() => {
    const [prototype, names] = [WebGL2RenderingContext.prototype, new Map()];
    const { getUniformLocation, uniform1f, texImage2D } = prototype;
    let isPictureUploaded = false;
    window.drawTimes = [];
    prototype.getUniformLocation = function (program, name) {
        const location = getUniformLocation.call(this, program, name);
        return names.set(location, name), location;
    };
    prototype.texImage2D = function (...values) {
        isPictureUploaded ||= values.at(-1).width === 8192;
        texImage2D.apply(this, values);
    };
    prototype.uniform1f = function (location, value) {
        if (isPictureUploaded && names.get(location).endsWith("blend") && value !== drawTimes.length % 2)
            drawTimes.push(Date.now());
        uniform1f.call(this, location, value);
    };
}"""


def create_study(directory):
    """Freeze a study with one timed trial. Noise gives the photo the file size of a detailed one."""
    initialize_study(directory, "induction")
    (directory / "protocol.toml").write_text(PROTOCOL, encoding="utf-8")
    (directory / "stimuli.csv").write_text("item,set,projection\nphoto,places,equirect\n", encoding="utf-8")
    pixels = np.asarray(Image.open(REPO_ROOT / "docs" / "images" / "awe.jpg").resize((8192, 4096)))
    noise = np.random.default_rng(0).integers(0, 12, (4096, 8192, 1), np.uint8)
    photo_path = directory.parent / "photos" / "photo.jpg"
    photo_path.parent.mkdir()
    Image.fromarray(np.minimum(pixels, 244) + noise).save(photo_path, quality=95)
    import_panoramas(StudyDraft.load(directory), photo_path.parent)
    return freeze_study(directory)


def measure_exposure(browser, study_server, medium):
    with FaultyLink(study_server.port) as link, browser.new_context() as context:
        context.add_init_script(f"({RECORD_DRAWS_SCRIPT})()")
        participant = ParticipantDriver(BrowserTab(context.new_page()), link.url, headset=medium == "vr")
        participant.page.set_viewport_size({"width": 320, "height": 240})
        if participant.quest:
            participant.quest.enter_vr().resize_canvas(160, 120)
        link.bytes_per_s = 1e6
        study_server.console.start_session(medium, {"vr": participant.station_number}, pilot=True)
        participant.run_until(lambda: participant.get_offer())
        participant.perform_step()
        participant.page.evaluate("window.unthrottled = true")
        participant.page.wait_for_function("() => drawTimes.length > 0", timeout=90_000, polling=500)
        participant.page.wait_for_timeout(10_000)
        link.cut()
        participant.page.wait_for_timeout(10_000)
        link.restore()
        participant.wait_for_panel(lambda panel: panel["id"] == "thanks")
        onset_ms, offset_ms = participant.page.evaluate("drawTimes")[:2]
        [sequence] = participant.tab.get_messages("sequence")
    row = read(study_server.study.directory).exposures[-1]
    print(
        f"{medium}: {len(sequence['image']) * 3 / 4e6:.1f} MB; reported {row['actual_ms']:.1f} ms,",
        f"drawn {offset_ms - onset_ms} ms;",
        f"{row['frame_count']} frames, the longest {row['max_frame_ms']:.1f} ms;",
        f"onset {row['onset']} ± {row['uncertainty_ms']:.1f} ms, drawn at second {onset_ms / 1000 % 60:.3f}",
    )


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as root,
        StudyServerHarness(create_study(Path(root, "study")), Path(root, "data")) as server,
        sync_playwright() as playwright,
        launch_browser(playwright) as chromium,
    ):
        for name in ("desktop", "vr"):
            measure_exposure(chromium, server, name)
