"""Tests of terrain erosion and flow accumulation."""

import numpy as np
from scipy import ndimage

from shaders.scenes.erosion import accumulate_flow, compute_heights, erode_terrain


def test_flow_accumulation_conserves_rainfall():
    rng = np.random.default_rng(0)
    outlet_mask, rainfall = rng.random((24, 24)) < 0.02, rng.random((24, 24))
    _, receivers = compute_heights(rng.uniform(1, 3, (24, 24)), outlet_mask)
    assert np.isclose(accumulate_flow(receivers, rainfall)[outlet_mask].sum(), rainfall.sum())


def test_heights_have_minima_only_at_outlets_and_wrap_at_seam():
    outlet_mask = np.zeros((24, 24), bool)
    outlet_mask[12, 0] = True
    height, _ = compute_heights(np.random.default_rng(0).uniform(1, 3, (24, 24)), outlet_mask)
    is_local_minimum = height == ndimage.minimum_filter(height, 3, mode=("nearest", "wrap"))
    assert (is_local_minimum == outlet_mask).all()
    assert height[12, -1] <= 3


def test_eroded_height_correlates_with_base_height():
    rows, columns = np.indices((96, 96))
    base_height = 700 * np.exp(-((rows - 60) ** 2 + (columns - 30) ** 2) / 150) - 20
    height = erode_terrain(base_height, np.zeros_like(base_height))[..., 0]
    assert np.corrcoef(height.ravel(), base_height.ravel())[0, 1] > 0.9
