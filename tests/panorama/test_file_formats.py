"""Tests that every supported file format and color encoding decodes to the same sRGB image."""

import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from PIL.PngImagePlugin import PngInfo

from emospace_server.errors import InputError
from emospace_server.panorama.decoding import MAX_FILE_BYTES, decode_image, read_image_file
from tests.panorama import image_helpers
from tests.panorama.image_helpers import (
    CMYK_PROFILE,
    GRAY_PROFILE,
    PROPHOTO_PROFILE,
    compute_mean_difference,
    encode_test_image,
)

RGB_IMAGE = image_helpers.create_test_sphere(360).crop((0, 0, 300, 180))
GRAY_IMAGE = RGB_IMAGE.getchannel("R").convert("RGB")
IMAGE_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"]


def quantize_values(values, depth=16):
    return (np.asarray(values) * (2**depth - 1)).round().astype(f"uint{depth}")


def encode_tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **{"photometric": "rgb" if pixels.ndim == 3 else "minisblack"} | options)
    return buffer.getvalue()


def add_opaque_alpha(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)])


RGB_16_BIT = np.asarray(RGB_IMAGE, np.uint16) << 8 | 0x40  # its two bytes differ
GRAY_16_BIT = RGB_16_BIT[..., 0]
GRAY_GAMMA_1_5 = image_helpers.to_linear_rgb(GRAY_IMAGE)[..., 0] ** (1 / 1.5)
LAB_IMAGE = ImageCms.profileToProfile(
    RGB_IMAGE, *map(ImageCms.createProfile, ("sRGB", "LAB")), outputMode="LAB"
)
COLOR_ENCODERS = {
    "progressive JPEG": lambda: encode_test_image(RGB_IMAGE, "JPEG", progressive=True, quality=95),
    "JPEG with a second picture": lambda: encode_test_image(
        RGB_IMAGE, "MPO", save_all=True, append_images=[GRAY_IMAGE], quality=95
    ),
    "CMYK JPEG": lambda: encode_test_image(RGB_IMAGE.convert("CMYK"), "JPEG"),
    "CMYK TIFF": lambda: encode_test_image(RGB_IMAGE.convert("CMYK"), "TIFF"),
    "CMYK with a stale RGB profile": lambda: encode_test_image(
        RGB_IMAGE.convert("CMYK"), "TIFF", icc_profile=PROPHOTO_PROFILE
    ),
    "16-bit CMYK": lambda: encode_tiff(
        quantize_values(np.asarray(RGB_IMAGE.convert("CMYK")) / 255), photometric="separated"
    ),
    "Lab TIFF": lambda: encode_test_image(LAB_IMAGE, "TIFF"),
    "JPEG in a TIFF": lambda: encode_test_image(RGB_IMAGE, "TIFF", compression="jpeg", quality=95),
    "16-bit PNG": lambda: cv2.imencode(".png", RGB_16_BIT[..., ::-1])[1].tobytes(),
    "16-bit TIFF": lambda: encode_tiff(RGB_16_BIT),
    "16-bit TIFF, big-endian": lambda: encode_tiff(RGB_16_BIT, byteorder=">"),
    "16-bit BigTIFF": lambda: encode_tiff(RGB_16_BIT, bigtiff=True),
    "16-bit TIFF, zipped tiles": lambda: encode_tiff(
        RGB_16_BIT, tile=(64, 64), compression="zlib", predictor=True
    ),
    "16-bit TIFF, a plane each": lambda: encode_tiff(RGB_16_BIT.transpose(2, 0, 1), planarconfig="separate"),
    "16-bit TIFF, zipped planes": lambda: encode_tiff(
        RGB_16_BIT.transpose(2, 0, 1), planarconfig="separate", compression="zlib"
    ),
    "16-bit TIFF with alpha": lambda: encode_tiff(add_opaque_alpha(RGB_16_BIT), extrasamples=["unassalpha"]),
    "16-bit TIFF, premultiplied": lambda: encode_tiff(
        add_opaque_alpha(RGB_16_BIT), extrasamples=["assocalpha"]
    ),
    "16-bit ProPhoto TIFF": lambda: encode_tiff(
        quantize_values(image_helpers.to_prophoto_rgb(RGB_IMAGE)), iccprofile=PROPHOTO_PROFILE
    ),
}
GRAY_ENCODERS = {
    "JPEG": lambda: encode_test_image(GRAY_IMAGE.convert("L"), "JPEG"),
    "with alpha": lambda: encode_test_image(GRAY_IMAGE.convert("LA")),
    "with a profile": lambda: encode_test_image(
        Image.fromarray(quantize_values(GRAY_GAMMA_1_5, 8)), "JPEG", icc_profile=GRAY_PROFILE
    ),
    "with alpha and a profile": lambda: encode_test_image(
        Image.fromarray(add_opaque_alpha(quantize_values(GRAY_GAMMA_1_5, 8))), icc_profile=GRAY_PROFILE
    ),
    "16-bit PNG": lambda: encode_test_image(Image.fromarray(GRAY_16_BIT)),
    "16-bit PNG with a profile": lambda: encode_test_image(
        Image.fromarray(quantize_values(GRAY_GAMMA_1_5)), icc_profile=GRAY_PROFILE
    ),
    "16-bit TIFF, big-endian": lambda: encode_tiff(GRAY_16_BIT, byteorder=">"),
    "16-bit TIFF, white at 0": lambda: encode_tiff(~GRAY_16_BIT, photometric="miniswhite"),
    "32-bit TIFF": lambda: encode_tiff(GRAY_16_BIT.astype(np.uint32) << 16),
}


@pytest.mark.parametrize("encoding", COLOR_ENCODERS)
def test_color_encodings_decode_to_srgb(encoding):
    assert compute_mean_difference(decode_image(COLOR_ENCODERS[encoding]()), RGB_IMAGE) < 1.5


@pytest.mark.parametrize("encoding", GRAY_ENCODERS)
def test_gray_encodings_decode_to_srgb(encoding):
    assert compute_mean_difference(decode_image(GRAY_ENCODERS[encoding]()), GRAY_IMAGE) < 1


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
def test_wide_gamut_profile_is_converted_to_srgb(image_format):
    prophoto_image = Image.fromarray(quantize_values(image_helpers.to_prophoto_rgb(RGB_IMAGE), 8))
    assert (
        compute_mean_difference(
            decode_image(
                encode_test_image(
                    prophoto_image,
                    image_format,
                    icc_profile=PROPHOTO_PROFILE,
                    **get_high_quality_options(image_format),
                )
            ),
            RGB_IMAGE,
        )
        < 3
    )
    assert compute_mean_difference(prophoto_image, RGB_IMAGE) > 15


def encode_with_code_points(image, image_format, primaries, transfer):
    if image_format == "AVIF":
        data = encode_test_image(image, image_format, quality=98)
        return data.replace(b"nclx\0\1\0\x0d", b"nclx" + bytes([0, primaries, 0, transfer]))
    chunks = PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    return encode_test_image(image, pnginfo=chunks)


@pytest.mark.parametrize("image_format", ["AVIF", "PNG"])
def test_display_p3_is_converted_and_hdr_is_rejected(image_format):
    red = Image.new("RGB", (16, 16), (234, 51, 35))  # sRGB's red, in Display P3
    assert decode_image(encode_with_code_points(red, image_format, 12, 13)).getpixel((8, 8)) == pytest.approx(
        (255, 0, 0), abs=5
    )
    with pytest.raises(InputError, match="high dynamic range"):
        decode_image(encode_with_code_points(red, image_format, 9, 16))


@pytest.mark.parametrize(("gamma", "expected"), [(100000, 188), (45455, 128)])
def test_png_gamma_chunk_is_applied(gamma, expected):
    chunks = PngInfo()
    chunks.add(b"gAMA", gamma.to_bytes(4))
    image = decode_image(encode_test_image(Image.new("L", (4, 4), 128), pnginfo=chunks))
    assert image.getpixel((0, 0)) == pytest.approx((expected,) * 3, abs=1)


def get_high_quality_options(image_format):
    return {} if image_format == "TIFF" else {"quality": 98}


def test_cmyk_is_converted_with_embedded_profile():
    cmyk_image = Image.new("CMYK", (8, 8), (255, 0, 0, 128))
    middle_gray = (119, 119, 119)  # L* 50
    assert decode_image(encode_test_image(cmyk_image, "JPEG", icc_profile=CMYK_PROFILE)).getpixel(
        (0, 0)
    ) == pytest.approx(middle_gray, abs=2)


@pytest.mark.parametrize("image_format", IMAGE_FORMATS)
@pytest.mark.parametrize(
    ("orientation", "transpose"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (5, "TRANSPOSE"), (6, "ROTATE_90"), (8, "ROTATE_270")],
)
def test_exif_orientation_is_applied_and_metadata_is_removed(image_format, orientation, transpose):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = orientation, "a camera"
    image = decode_image(
        encode_test_image(
            RGB_IMAGE.transpose(Image.Transpose[transpose]),
            image_format,
            exif=exif,
            **get_high_quality_options(image_format),
        )
    )
    assert compute_mean_difference(image, RGB_IMAGE) < 1.5 and not image.info and not image.getexif()


@pytest.mark.parametrize("image_format", ["PNG", "WEBP", "AVIF", "TIFF"])
def test_transparent_pixels_become_gray(image_format):
    rgba_image = RGB_IMAGE.convert("RGBA")
    rgba_image.paste((255, 0, 0, 0), (0, 0, 96, 180))
    image = decode_image(
        encode_test_image(rgba_image, image_format, **get_high_quality_options(image_format))
    )
    assert image.getpixel((10, 10)) == (128, 128, 128)
    assert (
        compute_mean_difference(*(compared.crop((112, 0, 300, 180)) for compared in (image, RGB_IMAGE))) < 1.5
    )


@pytest.mark.parametrize("image_format", [*IMAGE_FORMATS, "BMP"])
@pytest.mark.parametrize("fraction", [0.02, 0.5, 0.9])
def test_truncated_file_is_rejected(image_format, fraction):
    data = encode_test_image(RGB_IMAGE, image_format)
    with pytest.raises(InputError, match="damaged"):
        decode_image(data[: int(fraction * len(data))])


@pytest.mark.parametrize(
    ("create_file", "message"),
    [
        (lambda: b"", "not a JPEG"),
        (lambda: b"%!PS-Adobe-3.0 EPSF-3.0", "not a JPEG"),
        (lambda: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC file is damaged or truncated"),
        (lambda: b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(40), "HEIC file is damaged or truncated"),
        (lambda: b"#?RADIANCE\n", "Radiance HDR file is damaged or truncated"),
        (lambda: encode_tiff(np.zeros((8, 8, 3), np.float32)), "8 or 16 bits"),
        (lambda: encode_tiff(np.zeros((8, 8), np.float32)), "8 or 16 bits"),
        (lambda: encode_test_image(RGB_IMAGE, "TIFF", compression="tiff_lzw")[:9000], "damaged"),
        (lambda: encode_test_image(Image.new("1", (13000, 13000))), "million pixels"),
        (lambda: encode_test_image(Image.new("1", (70000, 1))), "65,500 pixels"),
    ],
)
def test_unreadable_file_error_names_cause(create_file, message):
    with pytest.raises(InputError, match=message):
        decode_image(create_file())


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (path := tmp_path / "film.tif").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match=r"film\.tif: .* larger than 1100 MB"):
        read_image_file(path)


def test_8k_16_bit_tiff_is_decoded(tmp_path):
    tifffile.imwrite(
        path := tmp_path / "sphere.tif", shape=(4096, 8192, 3), dtype="uint16", photometric="rgb"
    )
    assert read_image_file(path)[1].size == (8192, 4096)
