"""Conversion to sRGB of images that declare ITU-T H.273 code points or a gamma, and no ICC profile."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from emospace_server.errors import InputError

HDR_ERROR_MESSAGE = (
    "the image has high dynamic range as PQ, HLG or a float TIFF; "
    "save it as .exr or .hdr, or as SDR with 8 or 16 bits per channel"
)
# Matches the primaries and transfer code points in AVIF's colr box or PNG's cICP chunk. Pillow reads neither.
CODE_POINT_PATTERNS = {
    "AVIF": re.compile(rb"colrnclx\0(.)\0(.)", re.S),
    "PNG": re.compile(rb"\x00\x04cICP(.)(.)", re.S),
}
HEADER_SEARCH_BYTES = 2**16
TRANSFER_LINEAR, TRANSFER_PQ, TRANSFER_HLG = 8, 16, 18
# The xy chromaticities of red, green and blue. Every white point is D65.
SRGB_PRIMARIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
WIDE_GAMUT_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # Rec. 2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
LUT_SIZE = 52  # grid points per axis: one for every fifth 8-bit level


def create_srgb_lut(image: Image.Image, data: bytes) -> ImageFilter.Color3DLUT | None:
    """Create the lookup table that converts `image` to sRGB.

    Args:
        image: The opened image.
        data: The contents of its file, whose header is searched for code points.

    Returns:
        The table, or None if the image is already sRGB or has an ICC profile.

    Raises:
        InputError: The image has an HDR transfer function.
    """
    code_points = _read_code_points(image, data)
    primaries, transfer = code_points or (1, 13)
    if transfer in (TRANSFER_PQ, TRANSFER_HLG):
        raise InputError(HDR_ERROR_MESSAGE)
    gamma: float | None = None  # None selects the sRGB transfer function
    if transfer == TRANSFER_LINEAR:
        gamma = 1
    elif not code_points and "srgb" not in image.info:
        gamma = image.info.get("gamma")
    if gamma and abs(gamma - 1 / 2.2) <= 0.05:
        gamma = None
    if image.info.get("icc_profile") or not (gamma or primaries in WIDE_GAMUT_PRIMARIES):
        return None
    levels = np.linspace(0, 1, LUT_SIZE)
    linear = levels ** (1 / gamma) if gamma else decode_srgb(levels)
    cube = np.stack(np.meshgrid(linear, linear, linear, indexing="ij")[::-1], axis=-1)  # red varies fastest
    cube = cube @ compute_srgb_matrix(WIDE_GAMUT_PRIMARIES.get(primaries, SRGB_PRIMARIES)).T
    return ImageFilter.Color3DLUT(LUT_SIZE, encode_srgb(cube).astype(np.float32))


def encode_srgb(linear: NDArray[Any]) -> NDArray[Any]:
    """Apply the sRGB transfer function to linear values, without clamping them."""
    power_segment = 1.055 * linear.clip(0) ** (1 / 2.4) - 0.055
    return np.asarray(np.where(linear <= 0.0031308, 12.92 * linear, power_segment))


def decode_srgb(encoded: NDArray[Any]) -> NDArray[Any]:
    """Invert `encode_srgb` for values from 0 to 1."""
    return np.asarray(np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4))


def compute_srgb_matrix(primaries: tuple[tuple[float, float], ...]) -> NDArray[Any]:
    """Return the matrix that converts linear RGB with `primaries` to linear sRGB, and keeps white white."""
    srgb_to_xyz, source_to_xyz = map(_compute_rgb_to_xyz_matrix, (SRGB_PRIMARIES, primaries))
    return np.asarray(np.linalg.solve(srgb_to_xyz, source_to_xyz))


def _read_code_points(image: Image.Image, data: bytes) -> tuple[int, int] | None:
    """Return the (primaries, transfer function) that the file declares, if any."""
    if profile := image.info.get("nclx_profile"):  # HEIC
        return profile["color_primaries"], profile["transfer_characteristics"]
    pattern = CODE_POINT_PATTERNS.get(image.format or "")
    match = pattern and pattern.search(data, 0, HEADER_SEARCH_BYTES)
    return (ord(match[1]), ord(match[2])) if match else None


def _compute_rgb_to_xyz_matrix(primaries: tuple[tuple[float, float], ...]) -> NDArray[np.float64]:
    columns = np.array([(x, y, 1 - x - y) for x, y in primaries]).T
    return np.asarray(columns * np.linalg.solve(columns, (0.9505, 1, 1.089)))
