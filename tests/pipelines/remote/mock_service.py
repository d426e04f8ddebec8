"""An image API on loopback. It enforces the limits that the installed SDK documents."""

import base64
import io
import json
import re
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import get_args, get_type_hints

from openai.types import ImageModel
from openai.types.image_generate_params import ImageGenerateParamsNonStreaming
from PIL import Image

from emospace_server import ASSETS

API_KEY = "sk-test-0123456789abcdef"
PARAMETER_TYPES = get_type_hints(ImageGenerateParamsNonStreaming)
QUALITIES = set(get_args(get_args(PARAMETER_TYPES["quality"])[0])) - {"standard", "hd"}
CURRENT_MODELS = {name for name in get_args(ImageModel) if re.search("sunburst|flare", name)}
COMPATIBLE_MODEL = "local-model"  # takes any size, and returns a URL unless base64 is requested


@cache
def create_image_file(width, height):
    """Return a JPEG of the built-in meadow, cropped to at most 240° around the horizon."""
    with Image.open(ASSETS / "scenes" / "meadow.webp") as sphere:
        crop_width = sphere.width if width == 2 * height else min(sphere.width * 2 / 3, width / height * 683)
        margin = (sphere.height - crop_width * height / width) / 2
        image = sphere.resize((width, height), box=(0, margin, crop_width, sphere.height - margin))
    image.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def find_invalid_parameter(body):
    """Return the name of a parameter that the GPT Image models reject, or None."""
    width, height = sorted(map(int, body["size"].split("x")), reverse=True)
    validity = {
        **{name: name in PARAMETER_TYPES and name not in ("response_format", "style") for name in body},
        "model": body.get("model") in CURRENT_MODELS,
        "prompt": 0 < len(body.get("prompt", "")) <= 32_000,
        "n": 1 <= body.get("n", 1) <= 10,
        "quality": body.get("quality", "auto") in QUALITIES,
        "size": width % 16 == height % 16 == 0
        and width <= min(3840, 3 * height)
        and 655_360 <= width * height <= 8_294_400,
    }
    return next((name for name, is_valid in validity.items() if not is_valid), None)


class MockImageService(ThreadingHTTPServer):
    """The server, which a `with` block runs.

    Attributes:
        requests: The JSON body of each generation request.
        downloads: The headers of each request for an image's URL.
        responses: (status, body, headers) to send for the next requests. None closes the connection instead.
        gate: Generation responses wait until it is set.
        create_image_file: Returns the file for a width and a height.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockRequestHandler)
        self.requests, self.downloads, self.responses, self.gate = [], [], [], threading.Event()
        self.url, self.create_image_file = f"http://127.0.0.1:{self.server_port}/v1", create_image_file
        self.gate.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore a client that has timed out or was killed."""

    def create_response(self, body, authorization):
        if authorization != f"Bearer {API_KEY}" and body["model"] != COMPATIBLE_MODEL:
            return create_error(401, f"Incorrect API key provided: {authorization}", "invalid_api_key")
        if body["model"] != COMPATIBLE_MODEL and (name := find_invalid_parameter(body)):
            return create_error(400, f"Invalid value for '{name}'.", "invalid_value", param=name)
        if body["model"] == COMPATIBLE_MODEL and body.get("response_format") != "b64_json":
            return 200, {"created": 0, "data": [{"url": f"{self.url}/files/{body['size']}"}]}, {}
        return create_success(self.create_image_file(*map(int, body["size"].split("x"))))


def create_success(image_file):
    return 200, {"created": 0, "data": [{"b64_json": base64.b64encode(image_file).decode()}]}, {}


def create_error(status, message, code=None, param=None, headers=()):
    return status, {"error": {"message": message, "code": code, "param": param}}, dict(headers)


class MockRequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        service, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/images/generations":
            return self.send_body(*create_error(404, "Not found"))
        service.requests.append(body)
        service.gate.wait()
        queued = service.responses
        response = queued.pop(0) if queued else service.create_response(body, self.headers["Authorization"])
        return response and self.send_body(*response)

    def do_GET(self):
        self.server.downloads.append(dict(self.headers))
        if self.server.responses:
            return self.send_body(*self.server.responses.pop(0))
        size = map(int, self.path.rpartition("/")[2].split("x"))
        return self.send_body(200, self.server.create_image_file(*size), {})

    def send_body(self, status, body, headers):
        is_json = isinstance(body, dict)
        data = json.dumps(body).encode() if is_json else body
        self.send_response(status)
        content_type = "application/json" if is_json else "text/html"
        for name, value in {"Content-Type": content_type, "Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
