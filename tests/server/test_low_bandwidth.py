"""Tests of adaptive preview size on a low-bandwidth connection."""

import io
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from PIL import Image

from emospace_server import protocol as p
from emospace_server.client import Client
from emospace_server.panorama.encoding import to_jpeg
from emospace_server.server.connection import downscale_jpeg
from tests.fakes import NOISE_SCENE
from tests.servers import WAIT_TIMEOUT_S


@contextmanager
def run_throttled_proxy(port):
    """Run a loopback proxy that buffers like `adb reverse` and forwards `throttle["rate"]` bytes/s."""
    throttle, buffer = {"rate": float("inf")}, bytearray()

    def copy_stream(source, write):
        with suppress(OSError):
            while data := source.recv(2**16):
                write(data)

    def serve_connection():
        with (
            listener.accept()[0] as client_socket,
            socket.create_connection(("127.0.0.1", port)) as server_socket,
            suppress(OSError),
        ):
            for endpoints in ((client_socket, server_socket.sendall), (server_socket, buffer.extend)):
                threading.Thread(target=copy_stream, args=endpoints, daemon=True).start()
            while throttle:
                chunk = buffer[: 2**16]
                del buffer[: len(chunk)]
                time.sleep(len(chunk) / throttle.get("rate", 1e9) or 0.001)
                client_socket.sendall(chunk)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_connection, daemon=True).start()
        try:
            yield f"ws://127.0.0.1:{listener.getsockname()[1]}/ws", throttle
        finally:
            throttle.clear()


def get_jpeg_width(jpeg):
    return Image.open(io.BytesIO(jpeg)).width


def test_low_bandwidth_reduces_previews_but_not_finals(server):
    with run_throttled_proxy(server.port) as (url, throttle), Client(url, timeout=WAIT_TIMEOUT_S) as client:
        client.socket.close_timeout = 0  # the proxy does not forward the server's TCP close
        full_size_bytes = len(client.render(scene=NOISE_SCENE).image)
        throttle["rate"] = full_size_bytes  # one full-size preview per second
        client.send(p.Sculpt(intensity=0))
        for step in range(1, 31):
            time.sleep(0.02)
            client.send(p.Sculpt(job=str(step), intensity=step / 30))
        previews = [client.wait(p.Preview)]
        while previews[-1].job != "30":
            previews.append(client.wait(p.Preview))
        assert get_jpeg_width(previews[-1].image) < 2048 or get_jpeg_width(client.sculpt("joy").image) < 2048
        # an unbounded queue would deliver 30
        assert sum(len(preview.image) for preview in previews) < 3 * full_size_bytes
        throttle["rate"] = float("inf")
        assert len(client.render().image) == full_size_bytes
        assert any(get_jpeg_width(client.sculpt(intensity=n / 100).image) == 2048 for n in range(100))


@pytest.mark.parametrize(("budget_fraction", "expected"), [(0.9, 1024), (0.2, 512), (1e-6, 512)])
def test_preview_is_downscaled_to_budget_with_minimum_width(budget_fraction, expected):
    jpeg = to_jpeg(Image.effect_noise((2048, 512), 40).convert("RGB"))
    assert get_jpeg_width(downscale_jpeg(jpeg, budget_fraction * len(jpeg))) == expected
