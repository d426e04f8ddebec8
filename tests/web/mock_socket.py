"""A mock WebSocket server that sends golden frames, with field overrides, on a test's request."""

import base64
import io
import json

from PIL import Image

from emospace_server.protocol import decode_client_message
from tests.servers import REPO_ROOT

CLOCK_OFFSET_MS = 1.8e12  # from the page's clock to the mock server's


def load_golden_frame(message_type):
    return json.loads(
        (REPO_ROOT / "protocols" / "golden" / f"{message_type}.json").read_text(encoding="utf-8")
    )


class MockSocketServer:
    """Intercepts a page's WebSocket, records its messages, and answers each hello, ping and sync.

    It acknowledges each input and phase report while `acknowledges_inputs` is true, and closes each new
    socket while `is_reachable` is false.
    """

    hello_responses = (load_golden_frame("welcome"),)

    def __init__(self, tab, url):
        self.tab, self.received, self.sockets = tab, [], []
        self.acknowledges_inputs = self.is_reachable = True
        tab.page.route_web_socket("**/ws", self._accept_socket)
        tab.page.goto(url)
        self.wait_for_message("hello")

    def _accept_socket(self, socket):
        self.sockets.append(socket)
        socket.on_message(self._handle_frame)

    def _handle_frame(self, frame):
        self.received.append(message := json.loads(frame))
        match message:
            case {"type": "hello"} if not self.is_reachable:
                self.sockets[-1].close()
            case {"type": "hello"}:
                self.send_frames(*self.hello_responses)
            case {"type": "sync", "device_ms": device_ms}:
                self.send_message("clock", device_ms=device_ms, server_ms=device_ms + CLOCK_OFFSET_MS)
            case {"type": "ping"}:
                self.send_message("pong")
            case {"type": "input" | "phase", "id": action_id} if self.acknowledges_inputs:
                self.send_message("ack", id=action_id)

    def send_message(self, message_type, **overrides):
        """Send the golden frame of this type, with `overrides` applied."""
        self.send_frames(load_golden_frame(message_type) | overrides)

    def send_frames(self, *frames):
        for frame in frames:
            self.sockets[-1].send(json.dumps(frame))

    def send_image(self, message_type, image, **overrides):
        """Send a picture message. `image` is a color name or a uint8 array of shape (height, width, 3)."""
        is_color = isinstance(image, str)
        buffer = io.BytesIO()
        (Image.new("RGB", (64, 16), image) if is_color else Image.fromarray(image)).save(buffer, "PNG")
        self.send_message(message_type, image=base64.b64encode(buffer.getvalue()).decode(), **overrides)

    def get_received(self, message_type, **fields):
        """Return the messages from the page that have this type and these field values."""
        return [
            message
            for message in self.received
            if message["type"] == message_type and fields.items() <= message.items()
        ]

    def wait_for_message(self, message_type, count=1, **fields):
        """Wait for `count` matching messages, validate the last against the protocol, and return it."""
        self.tab.wait_until(lambda: len(self.get_received(message_type, **fields)) >= count)
        message = self.get_received(message_type, **fields)[-1]
        decode_client_message(json.dumps(message))
        return message
