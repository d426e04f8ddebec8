"""Test images whose pixels encode their direction, with GPano metadata and ICC profiles."""

import io
import struct

import numpy as np
from PIL import Image

from emospace_server.panorama.projection import compute_pixel_directions


def encode_test_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def create_test_sphere(width=720):
    """Create a sphere with red and green as the cosine and sine of longitude, and blue as latitude."""
    longitude = np.radians((np.arange(width) + 0.5) / width * 360 - 180)
    latitude = 90 - (np.arange(width // 2)[:, None] + 0.5) / width * 360
    planes = np.broadcast_arrays(128 + 120 * np.cos(longitude), 128 + 120 * np.sin(longitude), 128 + latitude)
    return Image.fromarray(np.dstack(planes).round().astype(np.uint8))


def create_textured_sphere(seed=0, width=512):
    """Create a sphere of smooth noise over directions, which has no seam, and true poles."""
    rng = np.random.default_rng(seed)
    frequencies = rng.normal(size=(3, 24)) * np.geomspace(2, 20, 24)
    waves = np.sin(
        compute_pixel_directions(width // 2) @ frequencies.astype("f") + rng.uniform(0, 7, 24).astype("f")
    )
    return Image.fromarray((128 + waves @ rng.normal(8, 4, (24, 3))).clip(0, 255).astype(np.uint8))


def decode_angles(image, column, row):
    """Return the longitude and latitude, in degrees, that a pixel from `create_test_sphere` encodes."""
    red, green, blue = np.subtract(image.getpixel((column, row)), 128)
    return np.degrees(np.arctan2(green, red)), blue


def create_gpano_packet(width, height, left, top, full_width=720, projection="equirectangular", **properties):
    """Create a GPano XMP packet in attribute form, as phones write it. None omits a property."""
    properties = {"ProjectionType": projection, "FullPanoHeightPixels": full_width // 2} | properties
    attributes = " ".join(
        f'GPano:{name}="{value}"' for name, value in properties.items() if value is not None
    )
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
    <rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"
    {attributes}
    GPano:CroppedAreaImageWidthPixels="{width}" GPano:CroppedAreaImageHeightPixels="{height}"
    GPano:CroppedAreaLeftPixels="{left}" GPano:CroppedAreaTopPixels="{top}"
    GPano:FullPanoWidthPixels="{full_width}"/>
    </rdf:RDF></x:xmpmeta>""".encode()


def create_phone_panorama(width, height, left, top):
    """Encode a crop of the 720×360 test sphere as a JPEG with GPano metadata."""
    crop = Image.fromarray(np.roll(create_test_sphere(), -left, axis=1)).crop((0, top, width, top + height))
    return encode_test_image(
        crop, "JPEG", quality=98, subsampling=0, xmp=create_gpano_packet(width, height, left, top)
    )


def compute_mean_difference(first, second):
    """Return the mean absolute difference of two images, in 8-bit levels."""
    return np.abs(np.asarray(first, np.int16) - np.asarray(second, np.int16)).mean()


def has_seam(image):
    pixels = np.asarray(image, np.int16)
    column_differences = np.abs(pixels - np.roll(pixels, 1, axis=1)).mean(axis=(0, 2))
    return column_differences[0] > np.percentile(column_differences[1:], 95)


def _pack_fixed_point(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def _create_icc_profile(device_class, color_space, connection_space, tags):
    white = _pack_fixed_point(0.9642, 1, 0.8249)
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white} | tags
    table, body = struct.pack(">I", len(tags)), b""
    for name, data in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = (
        struct.pack(">I4xI", 128 + len(table + body), 0x02100000)
        + device_class
        + color_space
        + connection_space
    )
    return ((header + bytes(12) + b"acsp").ljust(68, b"\0") + white).ljust(128, b"\0") + table + body


def _create_gamma_curve(value):
    return b"curv" + struct.pack(">4xIH", 1, round(value * 256))


def to_linear_rgb(image):
    values = np.asarray(image) / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


# The XYZ of red, green and blue in columns, under D50.
SRGB_TO_XYZ = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
PROPHOTO_TO_XYZ = np.array([[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]])
GRAY_PROFILE = _create_icc_profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": _create_gamma_curve(1.5)})
PROPHOTO_PROFILE = _create_icc_profile(
    b"mntr",
    b"RGB ",
    b"XYZ ",
    {
        bytes([c]) + b"XYZ": b"XYZ \0\0\0\0" + _pack_fixed_point(*xyz)
        for c, xyz in zip(b"rgb", PROPHOTO_TO_XYZ.T, strict=True)
    }
    | {bytes([c]) + b"TRC": _create_gamma_curve(1.8) for c in b"rgb"},
)
# A CMYK profile in which lightness falls linearly with K, and C, M and Y have no effect.
_RAMP = bytes(range(256))
_CMYK_TO_LAB_TABLE = (
    b"mft1\0\0\0\0\4\3\2\0"
    + _pack_fixed_point(*np.eye(3).flat)
    + _RAMP * 4
    + b"\xff\x80\x80\0\x80\x80" * 8
    + _RAMP * 3
)
CMYK_PROFILE = _create_icc_profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": _CMYK_TO_LAB_TABLE})


def to_prophoto_rgb(image):
    """Convert an sRGB image to ProPhoto RGB values in [0, 1]."""
    return (to_linear_rgb(image) @ (np.linalg.inv(PROPHOTO_TO_XYZ) @ SRGB_TO_XYZ).T).clip(0, 1) ** (1 / 1.8)
