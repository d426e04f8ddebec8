"""Low-latency JPEG encoding of previews, in horizontal strips on several cores."""

import struct

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from emospace_server.panorama.pixel_view import view_pixels
from emospace_server.utils.parallel import map_in_parallel

PREVIEW_JPEG_QUALITY = 90
MCU_SIZE = 16  # pixels; the side of a minimum coded unit with 4:2:0 chroma
# A restart marker follows each row of MCUs, and the markers cycle from RST0 to RST7. A strip of eight rows
# is therefore encoded exactly as it is within the whole image.
STRIP_HEIGHT = 8 * MCU_SIZE
START_OF_FRAME, START_OF_SCAN, LAST_RESTART, END_OF_IMAGE = b"\xff\xc0", b"\xff\xda", b"\xff\xd7", b"\xff\xd9"


def encode_preview_jpeg(image: Image, uses_all_cores: bool) -> bytes:
    """Encode an RGB image as a baseline JPEG. The result does not depend on `uses_all_cores`."""
    with view_pixels(image) as pixels:
        if not uses_all_cores:
            return _encode_pixels(pixels)
        strips = [pixels[top : top + STRIP_HEIGHT] for top in range(0, image.height, STRIP_HEIGHT)]
        jpegs = map_in_parallel(_encode_pixels, strips)
    # The strips' headers differ only in the height, which follows the marker, its length and the precision.
    header_size = _find_segment(jpegs[0], START_OF_SCAN).stop
    header = bytearray(jpegs[0][:header_size])
    struct.pack_into(">H", header, _find_segment(jpegs[0], START_OF_FRAME).start + 5, image.height)
    scans = (jpeg[header_size : -len(END_OF_IMAGE)] for jpeg in jpegs)
    return b"".join([header, LAST_RESTART.join(scans), END_OF_IMAGE])


def _encode_pixels(pixels: NDArray[np.uint8]) -> bytes:
    """Encode RGBX pixels with OpenCV, which unlike Pillow releases the GIL."""
    mcus_per_row = -(-pixels.shape[1] // MCU_SIZE)
    options = (cv2.IMWRITE_JPEG_QUALITY, PREVIEW_JPEG_QUALITY, cv2.IMWRITE_JPEG_RST_INTERVAL, mcus_per_row)
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR), options)[1].tobytes()


def _find_segment(jpeg: bytes, marker: bytes) -> slice:
    """Return the extent of the header segment that starts with `marker`."""
    start = end = 2  # after the start-of-image marker
    while start == end or not jpeg.startswith(marker, start):
        start, end = end, end + 2 + struct.unpack_from(">H", jpeg, end + 2)[0]
    return slice(start, end)
