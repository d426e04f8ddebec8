"""A scripted WebSocket server on loopback."""

import threading
from contextlib import suppress

import msgpack
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from emospace_server.protocol import MSGPACK
from tests.servers import REPO_ROOT

GOLDEN_DIRECTORY = REPO_ROOT / "protocols" / "golden"
CLOCK_OFFSET_MS = 1.8e12  # from the device's clock to the mock server's


def load_golden(name, **overrides):
    """Return the golden message `name` as a dict, with `overrides` applied."""
    return msgpack.unpackb((GOLDEN_DIRECTORY / f"{name}.msgpack").read_bytes()) | overrides


class MockServer:
    """Answers hello with `hello_responses`, sync with clock, an action with ack, and others with pong.

    Every incoming message is appended to `received`. Answers are never acknowledged, and actions only while
    `acknowledges_actions` is true.
    """

    def __init__(self, **options):
        self.hello_responses = [load_golden("welcome", role="operator"), load_golden("panel")]
        self.received, self.acknowledges_actions = [], True
        self.server = serve(self._handle_connection, "127.0.0.1", 0, **{"subprotocols": [MSGPACK]} | options)
        self.port = self.server.socket.getsockname()[1]
        self.ws = f"ws://127.0.0.1:{self.port}/ws"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()

    def _handle_connection(self, connection):
        self.connection = connection
        with suppress(ConnectionClosed):
            for frame in connection:
                message = msgpack.unpackb(frame)
                self.send_messages(*self._get_responses(message))
                self.received.append(message)

    def _get_responses(self, message):
        if message["type"] == "hello":
            return self.hello_responses
        if message["type"] == "sync":
            device_ms = message["device_ms"]
            return [load_golden("clock", device_ms=device_ms, server_ms=device_ms + CLOCK_OFFSET_MS)]
        if self.acknowledges_actions and "id" in message and message["type"] != "answer":
            return [load_golden("ack", id=message["id"])]
        return [load_golden("pong")]

    def show_panel(self, headset, **overrides):
        """Send the golden panel with `overrides`, and wait until `headset` has decoded it."""
        decode_count = headset.decode_count
        self.send_messages(load_golden("panel", **overrides))
        headset.wait_until(lambda: headset.decode_count > decode_count)
        headset.step()

    def reconnect_headset(self, headset):
        """Close the connection, and wait until `headset` is online again."""
        hello_count = len(self.get_received("hello"))
        self.connection.close()
        headset.wait_until(
            lambda: len(self.get_received("hello")) > hello_count and headset.connection_state == "Online"
        )

    def send_messages(self, *messages):
        """Send each message, a dict or raw bytes, on the latest connection."""
        for message in messages:
            self.connection.send(message if isinstance(message, bytes) else msgpack.packb(message))

    def get_received(self, message_type):
        """Return the messages of `message_type` received so far."""
        return [message for message in self.received if message["type"] == message_type]

    def sync_received(self, headset, message_type):
        """Return all messages of `message_type` that `headset` has sent.

        A marker message on the same socket ensures that none is still in transit.
        """
        marker_count = len(self.get_received("mark"))
        headset.send_command("send", message={"type": "mark"})
        headset.wait_until(lambda: len(self.get_received("mark")) > marker_count)
        return self.get_received(message_type)

    def sync_inputs(self, headset):
        """Return the (widget, value, live) of each input that `headset` has sent."""
        inputs = self.sync_received(headset, "input")
        return [(message["widget"], message["value"], message["live"]) for message in inputs]
