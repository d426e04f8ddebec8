"""The image service's settings, from the environment and `--size`."""

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from platformdirs import user_data_path

from emospace_server.errors import InputError, ModelError
from emospace_server.utils.files import compute_digest

DEFAULT_BASE_URL = "https://api.openai.com/v1"
DEFAULT_MODEL = "gpt-image-2.6-flare"
DEFAULT_SIZE = (2304, 768)  # the API's widest aspect ratio, at a little over the band's resolution
DEFAULT_TIMEOUT_S = 600.0  # long, because a request that times out may still be charged
GPT_IMAGE_PREFIXES = ("gpt-image", "chatgpt-image")
# The limits of the GPT Image models, from the SDK's `ImageGenerateParams.size`.
SIZE_MULTIPLE, MAX_SIDE, MAX_ASPECT, MIN_PIXELS, MAX_PIXELS = 16, 3840, 3, 655_360, 8_294_400
API_KEY_PATTERN = re.compile(r"[!-~]*")  # anything else is invalid in an HTTP header


@dataclass(frozen=True)
class ServiceSettings:
    """Where and how images are requested.

    Attributes:
        api_key: Empty for a server that needs none.
        base_url: The API's root, without a trailing slash. It may contain credentials, so show `host`.
        model: The service's name for the image model.
        size: The requested width and height, in pixels.
        quality: The API's `quality`, or None for the service's default.
        timeout_s: The maximum time without a response.
        directory: Where generated images are stored.
    """

    api_key: str = field(repr=False)
    base_url: str = field(repr=False)
    model: str
    size: tuple[int, int]
    quality: str | None
    timeout_s: float
    directory: Path

    @classmethod
    def from_environment(cls, size: tuple[int, int] | None) -> Self:
        """Read and validate the environment variables in docs/openai.md. `size` None selects the default."""
        api_key, base_url = _read_variable("OPENAI_API_KEY"), _read_variable("OPENAI_BASE_URL")
        if not api_key and not base_url:
            raise ModelError(
                "--model openai needs OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server"
            )
        if not API_KEY_PATTERN.fullmatch(api_key):
            raise ModelError("OPENAI_API_KEY contains a space or a non-ASCII character; copy the key again")
        directory = _read_variable("EMOSPACE_IMAGE_DIRECTORY")
        settings = cls(
            api_key,
            _validate_base_url(base_url.rstrip("/") or DEFAULT_BASE_URL),
            _read_variable("EMOSPACE_IMAGE_MODEL") or DEFAULT_MODEL,
            size or DEFAULT_SIZE,
            _read_variable("EMOSPACE_IMAGE_QUALITY").lower() or None,
            _parse_timeout(_read_variable("EMOSPACE_IMAGE_TIMEOUT")),
            Path(directory).expanduser()
            if directory
            else user_data_path("EmoSpace", appauthor=False) / "generated-scenes",
        )
        if settings.is_gpt_image:
            _validate_gpt_image_size(settings.model, *settings.size)
        return settings

    @property
    def is_gpt_image(self) -> bool:
        """Whether the model has the limits and the response format that the SDK documents."""
        return self.model.startswith(GPT_IMAGE_PREFIXES)

    @property
    def host(self) -> str:
        """The server's host and port, without credentials."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2].lower()

    @property
    def size_text(self) -> str:
        """The size as the API's WIDTHxHEIGHT."""
        return "{}x{}".format(*self.size)

    @property
    def model_id(self) -> str:
        """The id that recipes record. It holds each setting that affects an image, and no address."""
        is_default_server = self.base_url == DEFAULT_BASE_URL
        server_id = compute_digest((self.host + urlsplit(self.base_url).path).encode())[:8]
        parts = ["openai", self.model, self.size_text, self.quality, None if is_default_server else server_id]
        return ":".join(filter(None, parts))


def _read_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _validate_base_url(base_url: str) -> str:
    try:
        url = urlsplit(base_url)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ModelError("OPENAI_BASE_URL must be an http or https URL, such as http://localhost:8080/v1")
    return base_url


def _parse_timeout(text: str) -> float:
    try:
        timeout_s = float(text or DEFAULT_TIMEOUT_S)
    except ValueError:
        timeout_s = math.nan
    if not 0 < timeout_s <= 86_400:
        raise ModelError(f"EMOSPACE_IMAGE_TIMEOUT must be from 0 to 86400 seconds, got {text!r:.40}")
    return timeout_s


def _validate_gpt_image_size(model: str, width: int, height: int) -> None:
    long_side, short_side = max(width, height), min(width, height)
    violations = {
        f"sides that are multiples of {SIZE_MULTIPLE}": width % SIZE_MULTIPLE or height % SIZE_MULTIPLE,
        f"sides of at most {MAX_SIDE}": long_side > MAX_SIDE,
        f"an aspect ratio of at most {MAX_ASPECT}:1": long_side > MAX_ASPECT * short_side,
        f"{MIN_PIXELS:,} to {MAX_PIXELS:,} pixels": not MIN_PIXELS <= width * height <= MAX_PIXELS,
    }
    for requirement, is_violated in violations.items():
        if is_violated:
            raise InputError(f"{model} needs {requirement}, got --size {width}x{height}; try 2304x768")
