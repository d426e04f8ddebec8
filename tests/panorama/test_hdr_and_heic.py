"""Tests of Radiance HDR, OpenEXR and HEIC files, and of tone mapping."""

import base64
import io
import struct
import subprocess
import sys

import cv2
import numpy as np
import OpenEXR
import pytest

from emospace_server.errors import InputError
from emospace_server.panorama import hdr
from emospace_server.panorama.decoding import decode_image
from emospace_server.panorama.encoding import read_embedded_recipe
from emospace_server.panorama.projection import TONE_MAPPING_NOTE, Panorama
from emospace_server.panorama.tone_mapping import tone_map_image
from tests.panorama.image_helpers import compute_mean_difference, create_textured_sphere, to_linear_rgb

# 64×64 in Display P3, with sRGB's red on the left and a blue on the right, and a clockwise quarter turn.
HEIC_FILE = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAACwAAgAAAAAB8QABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAA"
    "AAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAA"
    "kAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq"
    "SSmubhgaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAAMAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBw"
    "aXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAFht"
    "ZGF0AAAAKCgBrwngITl1X//6X///88pch++dvZ//6qFB399Zf//AwCPVf1/+PP8AAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAAB"
    "AAYAAAAAAAA="
)
SDR_SPHERE = create_textured_sphere(width=128)
RADIANCE = (40 * to_linear_rgb(SDR_SPHERE)).astype(np.float32)


def encode_radiance(radiance):
    return cv2.imencode(".hdr", radiance[..., ::-1])[1].tobytes()


def encode_exr(channels, **header):
    buffer = io.BytesIO()
    OpenEXR.File({"type": OpenEXR.scanlineimage} | header, channels).write(buffer)
    return buffer.getvalue()


def split_layer(name, pixels):
    return {f"{name}.{channel}": pixels[..., index].copy() for index, channel in enumerate("RGB")}


HDR_ENCODERS = {
    "Radiance HDR": lambda: encode_radiance(RADIANCE),
    "OpenEXR, half": lambda: encode_exr(
        {"RGB": RADIANCE.astype(np.float16)}, compression=OpenEXR.PIZ_COMPRESSION
    ),
    "OpenEXR, alpha": lambda: encode_exr({"RGBA": np.dstack([RADIANCE, np.ones_like(RADIANCE[..., 0])])}),
    "OpenEXR, bottom up": lambda: encode_exr({"RGB": RADIANCE}, lineOrder=OpenEXR.DECREASING_Y),
    "OpenEXR, tiles": lambda: encode_exr(
        {"RGB": RADIANCE}, type=OpenEXR.tiledimage, tiles=OpenEXR.TileDescription()
    ),
    "OpenEXR, layers": lambda: encode_exr(
        split_layer("ViewLayer.AO", RADIANCE * 0) | split_layer("ViewLayer.Combined", RADIANCE)
    ),
}


@pytest.mark.parametrize("encoding", HDR_ENCODERS)
def test_hdr_sphere_is_tone_mapped(encoding):
    panorama = Panorama.from_bytes(data := HDR_ENCODERS[encoding]())
    assert (panorama.kind, panorama.notes[-1], read_embedded_recipe(data)) == (
        "sphere",
        TONE_MAPPING_NOTE,
        None,
    )
    assert compute_mean_difference(panorama.image, tone_map_image(RADIANCE)) < 1


@pytest.mark.parametrize("encoding", [*HDR_ENCODERS, "HEIC"])
def test_truncated_file_is_rejected_by_name_without_other_output(encoding, capfd):
    data = HEIC_FILE if encoding == "HEIC" else HDR_ENCODERS[encoding]()
    pixels_end = data.index(b"\0\0\0\x06Exif") if encoding == "HEIC" else len(data)
    for length in (30, len(data) // 2, pixels_end - 4):
        with pytest.raises(InputError, match=f"the {encoding.split(',')[0]} file is damaged or truncated"):
            decode_image(data[:length])
    assert capfd.readouterr() == ("", "")


def test_oversized_file_is_rejected_from_its_header(monkeypatch):
    with pytest.raises(InputError, match="Radiance HDR image has more than 134 million pixels"):
        decode_image(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 12288 +X 24576\n")
    data = encode_exr({"RGB": RADIANCE})
    with pytest.raises(InputError, match="OpenEXR image has more than 134 million pixels"):
        decode_image(data.replace(struct.pack("<4i", 0, 0, 127, 63), struct.pack("<4i", 0, 0, 24575, 12287)))
    with pytest.raises(InputError, match="HEIC image has more than 134 million pixels"):
        decode_image(HEIC_FILE.replace(struct.pack(">2I", 64, 64), struct.pack(">2I", 16000, 16000)))
    monkeypatch.setattr(hdr, "MAX_EXR_SAMPLES", RADIANCE.size - 1)
    with pytest.raises(InputError, match="24,576 samples in all its channels"):
        decode_image(data)


def test_unsupported_hdr_content_is_named():
    with pytest.raises(InputError, match="no RGB layer, only Z"):
        decode_image(encode_exr({"Z": RADIANCE[..., 0].copy()}))
    with pytest.raises(InputError, match=r"not RGBE in -Y \+X order"):
        decode_image(encode_radiance(RADIANCE).replace(b"\n-Y", b"\n+Y"))


def test_exr_without_high_range_keeps_its_levels_and_chromaticities_are_applied():
    assert decode_image(encode_exr({"RGB": RADIANCE / 40})) == SDR_SPHERE
    assert decode_image(encode_exr({"Y": np.full((4, 4), 0.216, "f")})).getpixel((0, 0)) == (128, 128, 128)
    red_in_rec_2020 = np.full((4, 4, 3), (0.6274, 0.0691, 0.0164), np.float32)
    rec_2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
    image = decode_image(encode_exr({"RGB": red_in_rec_2020}, chromaticities=rec_2020))
    assert image.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=1)


def test_exposure_ignores_the_unit_the_sun_and_invalid_values():
    radiance = RADIANCE * 300
    radiance[0, :4] = np.array([1e9, np.inf, np.nan, -5])[:, None]
    image = tone_map_image(radiance)
    assert [image.getpixel((x, 0)) for x in range(4)] == [(255,) * 3] * 2 + [(0,) * 3] * 2
    assert compute_mean_difference(image, tone_map_image(RADIANCE)) < 0.5
    assert 100 < np.median(image) < 150


def test_bright_sky_keeps_detail_above_dark_ground():
    radiance = RADIANCE.copy()
    radiance[:24] *= 30
    sky, ground = np.split(np.asarray(tone_map_image(radiance)), [24])
    assert (sky == 255).mean() < 0.01 and sky.std() > 15 and np.median(ground) > 25


def test_heic_is_rotated_once_and_converted_to_srgb():
    image = decode_image(HEIC_FILE)
    assert image.getpixel((8, 8)) == image.getpixel((56, 8)) == pytest.approx((255, 0, 0), abs=12)
    assert image.getpixel((8, 56))[2] > 180 and not image.info
    with pytest.raises(InputError, match="high dynamic range as PQ, HLG"):
        decode_image(HEIC_FILE.replace(b"nclx\0\x0c\0\x0d", b"nclx\0\x09\0\x12"))


def test_heic_with_damaged_metadata_keeps_its_pixels():
    for data in (HEIC_FILE.replace(b"Exif", b"E\xb6if", 1), HEIC_FILE[:-4]):
        assert decode_image(data) == decode_image(HEIC_FILE)


def test_format_libraries_are_imported_lazily():
    code = (
        "import sys, emospace_server.api.picture; print(*{'cv2', 'OpenEXR', 'pillow_heif'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
