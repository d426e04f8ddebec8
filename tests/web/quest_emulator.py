"""Driver for an emulated Quest 2, using Meta's WebXR emulator (iwer)."""

import io
import math

import numpy as np
from PIL import Image

from tests.executables import skip_for_missing_dependency
from tests.servers import REPO_ROOT, WAIT_TIMEOUT_S

EMULATOR_PATH = REPO_ROOT / "node_modules" / "iwer" / "build" / "iwer.min.js"
INSTALL_SCRIPT = """;
window.quest = new IWER.XRDevice(IWER.metaQuest2, { stereoEnabled: false });
quest.installRuntime({ forceInstall: true });
// The emulated device has a keyboard, but its sessions do not report it.
Object.defineProperty(XRSession.prototype, "isSystemKeyboardSupported", { value: true });
// A Quest 2's native scale factor, where the emulator has 1. It ignores the layer's options, so record them.
window.XRWebGLLayer = class extends XRWebGLLayer {
    static getNativeFramebufferScaleFactor = () => 1.42;
    constructor(session, gl, options) { super(session, gl, (window.layerOptions = options)) }
};
// Record the lines of the caption that was rasterized last.
const { fillText } = OffscreenCanvasRenderingContext2D.prototype;
OffscreenCanvasRenderingContext2D.prototype.fillText = function (line, ...rest) {
    window.captionLines = this.lines = [...(this.lines ?? []), line];
    fillText.call(this, line, ...rest);
};
// A continuous render loop would use a whole core, so skip frames unless a test is waiting for one.
const requestFrame = requestAnimationFrame;
window.requestAnimationFrame = (draw) => requestFrame(function handleFrame(now, skippedCount = 0) {
    if (quest.activeSession && !window.unthrottled && skippedCount < 5)
        requestFrame((nextTime) => handleFrame(nextTime, skippedCount + 1));
    else draw(now);
});
"""
WAIT_FRAMES_SCRIPT = """async (count, timeoutMs) => {
    window.unthrottled = true;
    while (count-- && quest.activeSession) await new Promise((resolve, reject) => {
        setTimeout(() => reject(new Error(`no XR frame within ${timeoutMs} ms`)), timeoutMs);
        quest.activeSession.addEventListener("end", resolve);
        quest.activeSession.requestAnimationFrame(resolve);
    });
    window.unthrottled = false;
}"""
HEAD_POSITION = np.array([0, 1.6, 0])
HAND_POSITIONS = {"left": np.array([-0.2, 1.25, -0.2]), "right": np.array([0.2, 1.25, -0.2])}


def compute_quaternion(yaw, pitch):
    """Return the (x, y, z, w) quaternion for `yaw` degrees rightward and `pitch` degrees upward."""
    half_yaw, half_pitch = math.radians(-yaw) / 2, math.radians(pitch) / 2
    return [
        math.sin(half_pitch) * math.cos(half_yaw),
        math.cos(half_pitch) * math.sin(half_yaw),
        -math.sin(half_pitch) * math.sin(half_yaw),
        math.cos(half_pitch) * math.cos(half_yaw),
    ]


class QuestEmulator:
    def __init__(self, tab):
        """Install the emulator in `tab`. Call this before the page is opened."""
        if not EMULATOR_PATH.exists():
            skip_for_missing_dependency("iwer (run npm install)")
        self.tab, self.page = tab, tab.page
        self.page.add_init_script(EMULATOR_PATH.read_text(encoding="utf-8") + "\n" + INSTALL_SCRIPT)
        self.page.set_viewport_size({"width": 320, "height": 240})

    def enter_vr(self):
        self.tab.get_button("Enter VR").click()
        self.page.wait_for_function("() => quest.activeSession?.renderState.baseLayer")
        return self

    def open_in_vr(self, url):
        """Open the authoring page, enter VR and wait for the panel."""
        self.tab.open(url)
        self.enter_vr().wait_for_hit("pad")
        return self

    def run_script(self, expression):
        """Evaluate a JavaScript expression, then wait for two XR frames."""
        self.page.evaluate(f"({expression}), ({WAIT_FRAMES_SCRIPT})(2, {WAIT_TIMEOUT_S * 1000})")

    def resize_canvas(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})
        self.page.wait_for_function("() => quest.appCanvas")  # set by the session's first frame
        self.run_script(f"Object.assign(quest.appCanvas, {{ width: {width}, height: {height} }})")

    def set_head_direction(self, yaw, pitch):
        self.run_script(f"quest.quaternion.set(...{compute_quaternion(yaw, pitch)})")

    def set_button(self, name, value, hand="right"):
        self.run_script(f"quest.controllers.{hand}.updateButtonValue('{name}', {value})")

    def set_thumbstick(self, right, up, hand="right"):
        self.run_script(f"quest.controllers.{hand}.updateAxes('thumbstick', {right}, {-up})")

    def press_button(self, name, hand="right"):
        for value in (1, 0):
            self.set_button(name, value, hand)

    def set_visibility(self, *states):
        """Enter each of `states`: "hidden" is a headset that is off, "visible-blurred" its system UI."""
        for state in states:
            self.page.evaluate(f"quest.updateVisibilityState('{state}')")
            self.page.wait_for_function(f"() => quest.visibilityState === '{state}'")

    def get_caption(self):
        return self.page.evaluate("window.captionLines?.join(' ') ?? ''")

    def wait_for_caption(self, *texts):
        """Wait until one caption contains all of `texts`."""
        self.tab.wait_until(lambda: all(map(self.get_caption().__contains__, texts)))

    def wait_for_hit(self, widget, **fields):
        """Wait until the latest panel has a matching hit region, and return (drawing, hit)."""

        def find_hit():
            drawing = self.tab.get_messages("panel")[-1]["drawing"] or {"hits": []}
            hits = [hit for hit in drawing["hits"] if ({"widget": widget} | fields).items() <= hit.items()]
            return hits and (drawing, hits[0])

        return self.tab.wait_until(find_hit)

    def aim_at(self, widget, x=0.5, y=0.5, hand="right", **fields):
        """Point a controller at (`x`, `y`) in a hit region, in fractions of its size from the top left."""
        drawing, hit = self.wait_for_hit(widget, **fields)
        offset_x, offset_y = (math.tan(math.radians(drawing[side]) / 2) for side in ("width", "height"))
        offset_x *= 2 * (hit["left"] + x * hit["width"]) - 1
        offset_y *= 1 - 2 * (hit["top"] + y * hit["height"])
        sine, cosine = math.sin(math.radians(drawing["pitch"])), math.cos(math.radians(drawing["pitch"]))
        target = HEAD_POSITION + drawing["distance"] * np.array(
            [offset_x, sine + offset_y * cosine, offset_y * sine - cosine]
        )
        dx, dy, dz = target - HAND_POSITIONS[hand]
        quaternion = compute_quaternion(
            math.degrees(math.atan2(dx, -dz)), math.degrees(math.atan2(dy, math.hypot(dx, dz)))
        )
        controller = f"quest.controllers.{hand}"
        position = HAND_POSITIONS[hand].tolist()
        self.run_script(
            f"{controller}.position.set(...{position}), {controller}.quaternion.set(...{quaternion})"
        )

    def hold_trigger(self, widget, hand="right", **fields):
        """Aim at a hit region and hold the trigger, retrying while the panel image is still being decoded."""

        def try_press():
            self.set_button("trigger", 0, hand)
            self.aim_at(widget, hand=hand, **fields)
            previous_press_time = self.get_last_press_time(hand)
            self.set_button("trigger", 1, hand)
            return self.get_last_press_time(hand) != previous_press_time

        self.tab.wait_until(try_press)

    def click_target(self, widget, hand="right", **fields):
        self.hold_trigger(widget, hand, **fields)
        self.set_button("trigger", 0, hand)

    def get_last_press_time(self, hand):
        """Return the start time of the last haptic pulse if it was a press pulse, else a falsy value."""
        gamepad = f"quest.controllers.{hand}.inputSource.gamepad"
        pulse = self.page.evaluate(f"{gamepad}.hapticActuators[0][IWER.P_GAMEPAD].lastPulse")
        return pulse and pulse["value"] >= 0.5 and pulse["startTime"]

    def capture_view(self):
        return Image.open(io.BytesIO(self.page.screenshot())).convert("RGB")

    def wait_for_color(self, color, x=0.5, y=0.5):
        """Wait until the view has `color` at (`x`, `y`), in fractions of its size."""

        def has_color():
            view = self.capture_view()
            return (
                abs(np.subtract(view.getpixel((int(x * view.width), int(y * view.height))), color)).max() <= 4
            )

        self.tab.wait_until(has_color)
