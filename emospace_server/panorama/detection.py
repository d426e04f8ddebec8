"""Evidence in an image's pixels of how it maps to the sphere, for files without GPano metadata.

Each test compares a difference that is small in a panorama with one of the same image that is not, so it
depends neither on contrast nor on resolution. docs/pictures.md gives the measured error rates.
"""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from emospace_server.panorama.cubemaps import is_cubemap
from emospace_server.recipe import Projection

ASPECT_TOLERANCE = 0.01
NOISE_FLOOR = 0.1  # 8-bit levels; added to both sides of a ratio, so that a plain image is no evidence
THUMBNAIL_SIZE = (512, 256)
EYE_THUMBNAIL_SIZE = (48, 48)  # small enough that the disparity between the eyes is about one pixel
STEREO_ASPECTS: dict[Projection, tuple[int, ...]] = {"stereo-tb": (1, 2), "stereo-sbs": (2, 4)}
MAX_EYE_MISMATCH = 0.4
MIN_SEAM_TEST_WIDTH = 64  # pixels
# Limits of the difference across the seam, relative to three references.
MAX_SEAM_TO_DISTANT_COLUMNS, MAX_SEAM_TO_EDGE_DETAIL, MAX_SEAM_TO_ADJACENT_COLUMNS = 0.8, 0.9, 2.5
MAX_NADIR_DETAIL = 0.38  # horizontal detail in the last row, relative to the rows above it
MAX_POLE_DEVIATION = 4  # 8-bit levels along a plain pole's row
CLIPPED_LEVEL = 250  # an overexposed sky is plain at any elevation


def has_aspect(size: tuple[int, int], aspect: float) -> bool:
    """Return whether width / height is `aspect`, within `ASPECT_TOLERANCE`."""
    return math.isclose(size[0] / size[1], aspect, rel_tol=ASPECT_TOLERANCE)


def detect_packing(image: Image.Image) -> Projection | None:
    """Return the projection of an image that holds several views: a cubemap or a stereo pair."""
    for projection, aspects in STEREO_ASPECTS.items():
        if any(has_aspect(image.size, aspect) for aspect in aspects) and _is_stereo_pair(image, projection):
            return projection
    return "cubemap" if is_cubemap(image) else None


def is_sphere(image: Image.Image) -> bool:
    """Return whether `image` is 2:1, with continuous or matching sides, or with two plain poles."""
    if not has_aspect(image.size, 2):
        return False
    gray = _create_gray_thumbnail(image)
    column_differences = np.abs(gray - np.roll(gray, 1, axis=1)).mean(axis=0)
    is_continuous = column_differences[0] <= 1.5 * column_differences[[-2, -1, 1, 2]].mean()
    has_plain_poles = max(gray[0].std(), gray[-1].std()) < MAX_POLE_DEVIATION
    return bool(is_continuous or has_plain_poles or has_matching_sides(image))


def has_matching_sides(image: Image.Image) -> bool:
    """Return whether the first and last columns show the same detail, even at different exposures."""
    if image.width < MIN_SEAM_TEST_WIDTH:
        return False
    width = min(image.width, THUMBNAIL_SIZE[0])  # enlarging would make adjacent columns identical
    detail = _remove_vertical_trend(_create_gray_thumbnail(image, (width, THUMBNAIL_SIZE[1])), sigma=16)
    mirror_differences = np.abs(detail - detail[:, ::-1]).mean(axis=0) + NOISE_FLOOR
    # Distant columns match in a symmetric image or an empty seascape, and a frame's edges have no detail.
    distant_difference = np.median(mirror_differences[width // 32 : width // 4])
    edge_detail = np.abs(detail[:, [0, -1]]).mean() + NOISE_FLOOR
    adjacent_difference = np.abs(np.diff(detail, axis=1)[:, [0, 1, -2, -1]]).mean() + NOISE_FLOOR
    limit = min(
        MAX_SEAM_TO_DISTANT_COLUMNS * distant_difference,
        MAX_SEAM_TO_EDGE_DETAIL * edge_detail,
        MAX_SEAM_TO_ADJACENT_COLUMNS * adjacent_difference,
    )
    return bool(mirror_differences[0] < limit)


def estimate_elevation(image: Image.Image, vertical_degrees: float) -> float:
    """Return the elevation of a 360° image's center: 0, unless it ends at the nadir or at the zenith."""
    if vertical_degrees <= 100:  # the horizon would be at the other edge, or outside the image
        return 0
    gray = _create_gray_thumbnail(image)
    row_detail = np.abs(gray - np.roll(gray, 2, axis=1)).mean(axis=1) + NOISE_FLOOR
    if row_detail[-1] < MAX_NADIR_DETAIL * row_detail[-64:-16].mean():
        return vertical_degrees / 2 - 90
    is_zenith = gray[0].std() < MAX_POLE_DEVIATION / 2 and gray[0].mean() < CLIPPED_LEVEL
    return 90 - vertical_degrees / 2 if is_zenith else 0


def _is_stereo_pair(image: Image.Image, projection: Projection) -> bool:
    """Return whether the image's halves differ much less than they do when one is shifted sideways."""
    width, height = EYE_THUMBNAIL_SIZE
    axis, size = (0, (width, 2 * height)) if projection == "stereo-tb" else (1, (2 * width, height))
    first_eye, second_eye = (
        _remove_vertical_trend(eye - eye.mean(axis=1, keepdims=True), sigma=4)
        for eye in np.split(_create_gray_thumbnail(image, size), 2, axis)
    )
    aligned_difference, *shifted_differences = (
        np.abs(first_eye - np.roll(second_eye, shift, axis=1)).mean() + NOISE_FLOOR for shift in (0, -6, 6)
    )
    return bool(aligned_difference < MAX_EYE_MISMATCH * np.mean(shifted_differences))


def _create_gray_thumbnail(image: Image.Image, size: tuple[int, int] = THUMBNAIL_SIZE) -> NDArray[np.float32]:
    return np.asarray(image.resize(size, Image.Resampling.BOX).convert("L"), dtype=np.float32)


def _remove_vertical_trend(gray: NDArray[np.float32], sigma: float) -> NDArray[np.float32]:
    """Subtract a vertical Gaussian blur of `sigma` rows."""
    rows = np.arange(len(gray), dtype=np.float32)
    weights = np.exp(-0.5 * ((rows[:, None] - rows) / sigma) ** 2)
    return np.asarray(gray - weights @ gray / weights.sum(axis=1, keepdims=True), np.float32)
