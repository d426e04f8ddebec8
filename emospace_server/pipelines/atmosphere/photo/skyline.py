"""Aligns the network's coarse sky probability with the photo's edges, at the resolution of the analysis."""

import cv2
import numpy as np

from emospace_server.pipelines.atmosphere.photo.filters import (
    Mask,
    blur,
    dilate,
    erode,
    get_size,
    inpaint,
    max_channels,
    resize,
    select_components,
    smooth_within_edges,
    sum_channels,
)
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane

CONTEXT_ROWS = 24  # kept above and below the uncertain rows
HORIZON_SPAN = 401  # columns
MAX_COLOR_LOG_ODDS = 3.5  # color cannot overrule a network that is more certain than this


def find_sky(pixels: Plane, probability: FloatArray) -> Mask:
    """Return the open sky in RGB `pixels` (H, W, 3), given the network's `probability` (H, W)."""
    is_sky = probability > 0.5
    uncertain_rows = np.flatnonzero((probability.max(1) > 0.1) & (probability.min(1) < 0.9))
    if not uncertain_rows.size or not is_sky.any():
        return is_sky
    rows = slice(max(uncertain_rows[0] - CONTEXT_ROWS, 0), uncertain_rows[-1] + CONTEXT_ROWS)
    colors, prior = pixels[rows].astype(np.float32) / 255, probability[rows].clip(0.003, 0.997)
    guide = blur(colors, 0.6)
    posterior = smooth_within_edges(prior, guide, 40, 0.25, (2 * prior - 1) ** 4)
    for _ in range(2):
        color_log_odds = _compute_log_likelihood(colors, posterior > 0.85) - _compute_log_likelihood(
            colors, posterior < 0.15
        )
        mean = (prior + posterior) / 2
        odds = mean / (1 - mean) * np.exp(color_log_odds.clip(-MAX_COLOR_LOG_ODDS, MAX_COLOR_LOG_ODDS))
        posterior = smooth_within_edges(odds / (1 + odds), guide, 16, 0.15)
    is_sky[rows] = _remove_islands(_grow_sky(snap_to_edges(pixels[rows], posterior, 1), guide, prior), prior)
    return is_sky


def _compute_log_likelihood(colors: FloatArray, is_sample: Mask) -> FloatArray:
    """Return each color's log likelihood under a Student's t distribution of the nearby samples."""
    width, height = get_size(colors)
    size = -(-width // 4), -(-height // 4)
    weight = erode(is_sample, 1).astype(np.float32)
    coverage = resize(weight, size)
    moments = [resize(values * weight[..., None], size) for values in (colors, colors * colors)]
    mean, square = (
        blur(inpaint(moment / (coverage[..., None] + np.float32(1e-6)), coverage), 1.5) for moment in moments
    )
    variance = resize(sum_channels(square - mean * mean).clip(0), (width, height)) + np.float32(0.04**2)
    squared_distance = sum_channels((colors - resize(mean, (width, height))) ** 2)
    log_likelihood: FloatArray = -3 * np.log1p(squared_distance / variance) - 1.5 * np.log(variance)
    return log_likelihood


def snap_to_edges(pixels: Plane, probability: FloatArray, radius: float) -> Mask:
    """Return the region of high `probability` (H, W), with its boundary moved to an edge of RGB `pixels`.

    A watershed floods the uncertain pixels, and those within `radius` pixels of them.
    """
    markers = erode(probability > 0.8, radius) + 2 * erode(probability < 0.2, radius).astype(np.int32)
    # OpenCV labels the outermost pixels, and those between two regions, as -1.
    labels = cv2.watershed(np.pad(pixels, ((1, 1), (1, 1), (0, 0)), "edge"), np.pad(markers, 1))[1:-1, 1:-1]
    is_flooded = (labels > 0) & (dilate(markers.astype(np.uint8), 3 + radius) > 0)
    return np.where(is_flooded, labels == 1, probability > 0.5)


def _grow_sky(is_sky: Mask, colors: FloatArray, prior: FloatArray) -> Mask:
    """Add the pixels that continue the sky's color without an edge, unless `prior` rules them out."""
    difference = max_channels(np.abs(colors - inpaint(colors, erode(is_sky, 1))))
    is_smooth = max_channels(dilate(colors, 1) - erode(colors, 1)) < 0.03
    is_candidate = is_smooth & (difference < 0.07) & (dilate(prior, 8) > 0.08)
    return is_sky | select_components(is_candidate, is_sky)


def _remove_islands(is_sky: Mask, prior: FloatArray) -> Mask:
    """Remove floating land that the network doubts, such as a dark cloud, and sky below the open sky."""
    is_land = prior < 0.15
    is_land[-1] = True
    is_sky = ~select_components(~is_sky, is_land)
    return is_sky & find_rows_above(select_components(is_sky, prior > 0.9))


def find_rows_above(is_sky: Mask) -> Mask:
    """Return the pixels that are no lower than some sky nearby. Gaps in the land can only be there."""
    is_above = np.maximum.accumulate(is_sky[::-1])[::-1].astype(np.uint8)
    return cv2.dilate(is_above, np.ones((9, HORIZON_SPAN), np.uint8)) > 0
