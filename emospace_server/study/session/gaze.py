"""Measures the fraction of a panorama that entered the participant's view."""

import math
from collections.abc import Sequence

import numpy as np

from emospace_server.core.geometry import FieldOfView

# Bounds memory: each sample needs kilobytes, and an image may stay in view for hours.
SAMPLE_BATCH_SIZE = 1024


def compute_seen_fraction(samples: Sequence[Sequence[float]], fov: FieldOfView) -> float:
    """Return the fraction of the panorama's solid angle covered by at least one view.

    The panorama is divided into cells of about 1°, and each view is a rectangle in yaw and pitch.

    Args:
        samples: Shape (N, 5): time in milliseconds, then the view's yaw, pitch, width and height in degrees.
        fov: The panorama's field of view.

    Returns:
        A fraction in [0, 1], rounded to 4 decimals.
    """
    yaws, pitches = (
        (np.arange(cell_count := math.ceil(span)) + 0.5) * span / cell_count - span / 2
        for span in (fov.horizontal, fov.vertical)
    )
    seen = np.zeros((len(pitches), len(yaws)), bool)
    for start in range(0, len(samples), SAMPLE_BATCH_SIZE):
        _, yaw, pitch, width, height = np.array(samples[start : start + SAMPLE_BATCH_SIZE], np.float32).T[
            ..., None
        ]
        columns = abs((yaws - yaw + 180) % 360 - 180) <= width / 2
        rows = abs(pitches - pitch) <= height / 2
        seen |= rows.T.astype(np.float32) @ columns.astype(np.float32) > 0
    return round(float(np.average(seen.mean(axis=1), weights=np.cos(np.radians(pitches)))), 4)
