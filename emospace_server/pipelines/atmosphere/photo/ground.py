"""Separates the ground from the people, posts and walls on it, which are finer than the network's cells."""

import cv2
import numpy as np

from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.photo.filters import (
    Mask,
    blur,
    dilate,
    erode,
    inpaint,
    max_channels,
    smooth_within_edges,
)
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane

CONTEXT_ROWS = 24  # kept above and below the uncertain rows
SEARCH_RADIUS = 12  # pixels; objects are sought this close to those that the network found


def find_ground(pixels: Plane, probability: FloatArray, is_land: Mask, elevations: FloatArray) -> FloatArray:
    """Return the coverage (H, W) of ground and water in RGB `pixels`, given the network's `probability`."""
    # Whatever is far below the horizon is underfoot, and the network has seen few poles.
    coverage = np.maximum(probability, smoothstep(-45, -65, elevations))
    uncertain_rows = np.flatnonzero((coverage.max(1) > 0.3) & (coverage.min(1) < 0.7))
    if uncertain_rows.size:
        rows = slice(max(uncertain_rows[0] - CONTEXT_ROWS, 0), uncertain_rows[-1] + CONTEXT_ROWS)
        log_colors, prior = np.log(pixels[rows] + np.float32(16)), coverage[rows]
        is_doubtful = blur(dilate(smoothstep(0.85, 0.5, prior), SEARCH_RADIUS), 3)
        evidence = _rate_objects(log_colors, prior > 0.85, elevations[rows]) * is_doubtful
        land = is_land[rows].astype(np.float32)
        coverage[rows] = smooth_within_edges(prior * (1 - evidence), blur(log_colors, 0.6), 10, 0.5, land)
    return smoothstep(0.35, 0.65, coverage)


def _rate_objects(log_colors: FloatArray, is_ground: Mask, elevations: FloatArray) -> FloatArray:
    """Return 1 where a pixel has vertical edges, which foreshortened ground lacks, or is brighter than it."""
    across, down = (max_channels(np.abs(item)) for item in np.gradient(blur(log_colors, 0.6), axis=(1, 0)))
    edges = (2.4 * (across - 0.7 * down)).clip(0)  # the slanted edge of a shadow does not count
    edges = np.asarray(cv2.morphologyEx(edges, cv2.MORPH_CLOSE, np.ones((1, 9), np.uint8)), np.float32)
    is_sample = erode(is_ground, 5)
    roughness = blur(inpaint(edges, is_sample), 8) * mix(1, 2, smoothstep(-3, -12, elevations))
    brightest = dilate(blur(inpaint(log_colors, is_sample), 5), 30)
    is_brighter = smoothstep(0.25, 0.5, max_channels(log_colors - brightest))
    return np.asarray(np.maximum(smoothstep(0.06, 0.16, edges - 1.2 * roughness), is_brighter))
