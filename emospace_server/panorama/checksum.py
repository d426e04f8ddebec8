"""A checksum inside an image file, which tells an unmodified output from one that the user has edited.

The checksum is a private chunk that holds the SHA-256 of the rest of the file. An editor either drops the
chunk or changes the bytes that it covers.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

from emospace_server.errors import InputError
from emospace_server.panorama.decoding import open_image
from emospace_server.panorama.encoding import read_embedded_recipe

CHECKSUM_IDENTIFIER = b"emospace.checksum\0"
PAYLOAD_SIZE = len(CHECKSUM_IDENTIFIER) + hashlib.sha256().digest_size  # even, as RIFF requires
# The chunk follows the file's first one, so that a truncated file still has it: IHDR, JFIF or VP8X.
CHUNK_OFFSETS = {b"\x89P": 33, b"\xff\xd8": 20, b"RI": 30}  # by the file's first two bytes
MAX_LISTED_PATHS = 5  # in an error message


def add_checksum(data: bytes) -> bytes:
    """Insert the checksum into a PNG, a JPEG, or a WebP with metadata, as Pillow encodes them."""
    if data.startswith(b"RIFF"):  # the header holds the size of the rest of the file
        data = data[:4] + struct.pack("<I", len(data) + PAYLOAD_SIZE) + data[8:]
    offset = CHUNK_OFFSETS[data[:2]]
    return data[:offset] + _create_chunk(data) + data[offset:]


def _create_chunk(data: bytes) -> bytes:
    """Return the checksum chunk for `data`, which is a file without that chunk."""
    payload = CHECKSUM_IDENTIFIER + hashlib.sha256(data).digest()
    if data.startswith(b"RIFF"):
        return b"EMCK" + struct.pack("<I", PAYLOAD_SIZE) + payload
    if data.startswith(b"\xff\xd8"):
        return b"\xff\xef" + struct.pack(">H", PAYLOAD_SIZE + 2) + payload  # APP15
    chunk = b"emCK" + payload  # the letter case means ancillary, private and unsafe to copy
    return struct.pack(">I", PAYLOAD_SIZE) + chunk + struct.pack(">I", zlib.crc32(chunk))


def is_unmodified(path: Path) -> bool:
    """Return whether the file at `path` has a checksum that matches its contents."""
    data = path.read_bytes()
    if (start := CHUNK_OFFSETS.get(data[:2])) is None:
        return False
    end = start + len(_create_chunk(data[:start]))
    return data[start:end] == _create_chunk(data[:start] + data[end:])


def is_truncated(path: Path) -> bool:
    """Return whether `path` is empty, or is a file by EmoSpace whose image data is incomplete."""
    with path.open("rb") as file:
        first_bytes = file.read(max(CHUNK_OFFSETS.values()) + PAYLOAD_SIZE)
    is_own_file = not first_bytes or CHECKSUM_IDENTIFIER in first_bytes
    try:
        is_own_file = is_own_file or read_embedded_recipe(path) is not None
        with open_image(path) as image:
            (image.verify if image.format == "PNG" else image.load)()
    except InputError:
        return is_own_file
    return False


def validate_replaceable(paths: Iterable[Path]) -> None:
    """Raise `InputError` unless each of `paths` is missing, truncated, or exactly as EmoSpace wrote it."""
    protected_paths = [
        path for path in paths if path.exists() and not is_unmodified(path) and not is_truncated(path)
    ]
    if protected_paths:
        names = ", ".join(map(str, protected_paths[:MAX_LISTED_PATHS]))
        omitted_count = len(protected_paths[MAX_LISTED_PATHS:])
        more = f" and {omitted_count} more" if omitted_count else ""
        raise InputError(
            f"cannot replace {names}{more}: a file that was modified, or that has no EmoSpace checksum, "
            "is never replaced; move or delete it"
        )
