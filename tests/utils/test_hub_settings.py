"""The Hub's client must work under the very long timeouts that model mirrors set."""

import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

PROGRAM = """
import {first}, {second}
from huggingface_hub import constants, get_hf_file_metadata
import sys
print(get_hf_file_metadata(sys.argv[1]).etag)
print(constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT)
"""


class MetadataHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("ETag", "abc")
        self.send_header("Content-Length", "1")
        self.end_headers()


@pytest.fixture
def file_url():
    with HTTPServer(("127.0.0.1", 0), MetadataHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}/config.json"
        server.shutdown()


@pytest.mark.parametrize(
    ("first", "second"),
    [("emospace", "huggingface_hub.constants"), ("huggingface_hub.constants", "emospace")],
)
def test_overflowing_timeout_is_capped_in_either_import_order(file_url, first, second):
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_DOWNLOAD_TIMEOUT": "300"}
    environment.pop("HF_HUB_OFFLINE", None)
    command = [sys.executable, "-c", PROGRAM.format(first=first, second=second), file_url]
    assert subprocess.check_output(command, env=environment, text=True).split() == ["abc", "86400", "300"]
