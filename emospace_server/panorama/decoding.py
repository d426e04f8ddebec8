"""Decoding of input image files to 8-bit sRGB, and extraction of a band without distortion."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFilter, ImageOps, UnidentifiedImageError
from pydantic import ValidationError

from emospace_server.core.geometry import BAND_SIZE
from emospace_server.errors import InputError, format_error
from emospace_server.panorama import gamuts
from emospace_server.panorama.hdr import ExrImageFile, RadianceImageFile
from emospace_server.panorama.heic import open_heic

MAX_UPLOAD_BYTES = 260 * 2**20  # upload limit: an 8192×4096 TIFF with four 16-bit channels is 256 MB
MAX_FILE_BYTES = 1100 * 2**20  # a TIFF of MAX_PIXELS with four 16-bit channels is 1,024 MB
MAX_PIXELS = 16384 * 8192
MAX_SIDE = 65500  # pixels; JPEG's limit
INPUT_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".tif", ".tiff", ".bmp", ".hdr", ".exr"),
)
SIGNATURE_BYTES = 64
# The pattern that matches a file's first bytes, by format. AVIF shares the brand "mif1", so precedes HEIC.
SIGNATURES_BY_FORMAT = {
    "JPEG": rb"\xff\xd8",
    "PNG": rb"\x89PNG",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(....)*avi[fs]",
    "HEIC": rb"....ftyp(he[iv].|m[is]f1)",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM",
    "Radiance HDR": rb"#\?R",
    "OpenEXR": rb"v/1\x01",
}
FORMAT_NAMES = " or ".join(", ".join(SIGNATURES_BY_FORMAT).rsplit(", ", 1))
BAND_MIN_ASPECT = 3.8  # a wider image fills the band's width
# The Pillow mode that an ICC profile converts from, by (profile color space, whether the image is CMYK).
PROFILE_INPUT_MODES = {("RGB", False): "RGB", ("GRAY", False): "L", ("CMYK", True): "CMYK"}


@contextmanager
def open_image(file: bytes | Path) -> Iterator[Image.Image]:
    """Open an image file, reading only its header, and enforce the size limits.

    Decoding errors, including those raised inside the `with` block, become an `InputError` with the cause.
    """
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        format_name = _identify_format(stream)
        try:
            with warnings.catch_warnings(action="ignore"):  # Pillow warns of large sizes and bad metadata
                image = _open_stream(stream, format_name)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if max(image.size) > MAX_SIDE:
                raise InputError(
                    f"image size {image.width}×{image.height} exceeds {MAX_SIDE:,} pixels per side"
                )
            yield image
        except InputError:
            raise
        except Image.DecompressionBombError:
            raise InputError(
                f"the {format_name} image has more than {MAX_PIXELS // 10**6} million pixels; "
                "reduce it to at most 16384×8192"
            ) from None
        except (OSError, EOFError, ValueError, SyntaxError, RuntimeError, ImageCms.PyCMSError) as error:
            cause = f": {format_error(error)}"
            if isinstance(error, UnidentifiedImageError):  # its message is only the stream's address
                cause = ", or does not have 8 or 16 bits per channel" if format_name == "TIFF" else ""
            raise InputError(f"the {format_name} file is damaged or truncated{cause}") from None


def _identify_format(stream: IO[bytes]) -> str:
    first_bytes = stream.read(SIGNATURE_BYTES)
    stream.seek(0)
    for format_name, signature in SIGNATURES_BY_FORMAT.items():
        if re.match(signature, first_bytes, re.S):
            return format_name
    raise InputError(f"that is not a {FORMAT_NAMES} image")


def _open_stream(stream: IO[bytes], format_name: str) -> Image.Image:
    """Open `stream` without registering a plugin, which would change Pillow for the whole program."""
    match format_name:
        case "HEIC":
            return open_heic(stream)
        case "Radiance HDR":
            return RadianceImageFile(stream)
        case "OpenEXR":
            return ExrImageFile(stream)
    return Image.open(stream, formats=[format_name.upper()])


def get_xmp_packet(image: Image.Image) -> bytes:
    """Return the image's XMP packet, or empty bytes if it has none."""
    packet = image.info.get("xmp")
    return packet if isinstance(packet, bytes) else b""


def decode_image(data: bytes) -> Image.Image:
    """Decode an image file to an upright, opaque, 8-bit sRGB image without metadata."""
    with open_image(data) as image:
        srgb_lut = gamuts.create_srgb_lut(image, data)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        decoded = _convert_to_srgb(image, srgb_lut)
        decoded = image.copy() if decoded is image else decoded  # detach it from the file and the decoder
    decoded.info.clear()
    return decoded


def read_image_file(path: Path) -> tuple[bytes, Image.Image]:
    """Return the contents of an image file and the decoded image. Error messages start with `path`."""
    with prefix_errors(path):
        data = read_image_bytes(path)
        return data, decode_image(data)


def read_image_bytes(path: Path) -> bytes:
    """Read an image file. Raise `InputError` if it is missing or larger than `MAX_FILE_BYTES`."""
    if not path.is_file():
        raise InputError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"the image file is larger than {MAX_FILE_BYTES // 2**20} MB")
    return path.read_bytes()


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Re-raise input and validation errors as `InputError`, prefixed with `location` (a file or a line)."""
    try:
        yield
    except (InputError, ValidationError) as error:
        raise InputError(f"{location}: {format_error(error)}") from None


def _convert_to_srgb(image: Image.Image, srgb_lut: ImageFilter.Filter | None) -> Image.Image:
    """Convert `image` to 8-bit sRGB, compositing any transparency over middle gray."""
    if image.mode == "F":
        raise InputError(gamuts.HDR_ERROR_MESSAGE)
    profile_data = image.info.get("icc_profile")
    profile = ImageCms.ImageCmsProfile(io.BytesIO(profile_data)) if profile_data else None
    if image.mode.startswith("I"):
        image = _reduce_gray_to_8_bits(image)
    alpha = _ensure_mode(image, "RGBA").getchannel("A") if image.has_transparency_data else None
    if profile and (
        mode := PROFILE_INPUT_MODES.get((profile.profile.xcolor_space.strip(), image.mode == "CMYK"))
    ):
        srgb_profile = ImageCms.createProfile("sRGB")
        image = (
            ImageCms.profileToProfile(_ensure_mode(image, mode), profile, srgb_profile, outputMode="RGB")
            or image
        )
    rgb_image = _ensure_mode(image, "RGB").filter(srgb_lut) if srgb_lut else _ensure_mode(image, "RGB")
    if alpha and alpha.getextrema()[0] != 255:
        return Image.composite(rgb_image, Image.new("RGB", image.size, "grey"), alpha)
    return rgb_image


def _reduce_gray_to_8_bits(image: Image.Image) -> Image.Image:
    """Reduce a grayscale image of more than 8 bits to 8 bits. Pillow's conversion would clip it."""
    tags = getattr(image, "tag_v2", {})
    bit_depth = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
    gray = Image.fromarray((np.asarray(image) >> (bit_depth - 8)).astype(np.uint8))
    is_white_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return ImageOps.invert(gray) if is_white_zero else gray


def _ensure_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)  # `convert` copies even in the same mode


def extract_band(sphere: Image.Image, heading: float) -> Image.Image:
    """Extract the 240°×60° band centered `heading` degrees to the right of the sphere's center."""
    width, height = sphere.size
    margin = height // 20  # extra rows for the support of the resampling filter
    top, bottom = height // 3 - margin, 2 * height // 3 + margin + 1
    rows = np.asarray(sphere.crop((0, top, width, bottom)))
    rotated = Image.fromarray(np.roll(rows, -round(heading / 360 * width), axis=1))
    box = (width / 6, height / 3 - top, 5 * width / 6, 2 * height / 3 - top)
    return rotated.resize(BAND_SIZE, Image.Resampling.LANCZOS, box)


def fit_photo_to_band(photo: Image.Image) -> Image.Image:
    """Fit a photo to `BAND_SIZE` without stretching it.

    A wide photo is center-cropped. A narrower one is scaled to fit and padded with its blurred mirror image.
    """
    width, height = BAND_SIZE
    if photo.width / photo.height > BAND_MIN_ASPECT:
        return ImageOps.fit(photo, BAND_SIZE, Image.Resampling.LANCZOS)
    size = (max(1, round(height * photo.width / photo.height)), height)
    resized = photo.resize(size, Image.Resampling.LANCZOS)
    left = (width - resized.width) // 2
    mirrored = np.pad(
        np.asarray(resized), ((0, 0), (left, width - resized.width - left), (0, 0)), "symmetric"
    )
    band = Image.fromarray(mirrored).filter(ImageFilter.GaussianBlur((96, 16)))
    band.paste(resized, (left, 0))
    return band
