"""Hydraulic erosion of a base height map, on a square grid of azimuth and log distance.

Where uplift and river incision are in equilibrium, slope decreases with drainage area (the stream-power law).
A cell's height is then the cost of its least-cost path to an outlet, which Dijkstra's algorithm computes.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from .geometry import FloatArray

EROSION_MIN_DISTANCE = 60.0  # meters to the first row; the last row is e^2π times as far
CONCAVITY = 0.29  # exponent with which slope decreases with drainage area
HEADWATER_AREA = 5000.0  # drainage area in m² above which slopes start to flatten
MAX_SLOPE = 2.8
COARSEST_GRID_SIZE = 96  # cells per side; the main rivers converge at this resolution first
NEIGHBOR_OFFSETS = [(1, 0), (0, 1), (1, 1), (1, -1)]


def erode_terrain(base_height: FloatArray, hardness: FloatArray) -> FloatArray:
    """Compute eroded terrain whose low frequencies match `base_height`, from coarse to fine.

    Args:
        base_height: Target height in meters, (N, N). Cells at or below 0 are outlets.
        hardness: Zero-mean rock hardness, (N, N). Harder rock has steeper slopes.

    Returns:
        (N, N, 2): the height in meters, and the logarithm of the drainage area in m².
    """
    rng = np.random.default_rng(0)
    grid_size = min(COARSEST_GRID_SIZE, len(base_height))
    uplift = slope = np.full((grid_size, grid_size), 0.5)
    while True:
        stride = len(base_height) // grid_size
        target_height = np.maximum(base_height[::stride, ::stride], 0)
        hardness_factor = np.exp(0.36 * hardness[::stride, ::stride])
        cell_size = (
            EROSION_MIN_DISTANCE
            * np.exp(2 * np.pi * (np.arange(grid_size) + 0.5) / grid_size)
            * 2
            * np.pi
            / grid_size
        )[:, None]
        for _ in range(2 if stride == 1 else 3 if stride == 2 else 7):
            height, receivers = compute_heights(
                slope * cell_size * rng.lognormal(0, 0.3, slope.shape), target_height <= 0
            )
            drainage_area = accumulate_flow(receivers, np.broadcast_to(cell_size**2, slope.shape))
            uplift = np.clip(
                uplift * (blur_field(target_height + 1) / blur_field(height + 1)) ** 0.7, 0.01, 6
            )
            slope = np.minimum(
                uplift
                * hardness_factor
                * (1 + (drainage_area - cell_size**2) / HEADWATER_AREA) ** -CONCAVITY,
                MAX_SLOPE,
            )
        if stride == 1:
            return np.dstack(
                [blur_field(height, 0.7 / grid_size), blur_field(np.log(drainage_area), 0.8 / grid_size)]
            )
        uplift, slope = (ndimage.zoom(field, 2, order=1) for field in (uplift, slope))
        grid_size *= 2


def blur_field(field: FloatArray, sigma_fraction: float = 0.014) -> FloatArray:
    """Apply a Gaussian blur that wraps in azimuth, with a sigma of `sigma_fraction` of the grid size."""
    return np.asarray(
        ndimage.gaussian_filter(field, sigma_fraction * len(field), mode=("nearest", "wrap"), truncate=3)
    )


def compute_heights(
    cell_costs: FloatArray, outlet_mask: NDArray[np.bool_]
) -> tuple[FloatArray, NDArray[np.int32]]:
    """Find each cell's least-cost path to an outlet.

    Args:
        cell_costs: Height gained by crossing each cell, (H, W).
        outlet_mask: True for cells at height 0, (H, W).

    Returns:
        The heights (H, W), and the receivers (H * W,): the flat index of the cell that each cell drains
        into, negative at an outlet.
    """
    cell_indices = np.arange(cell_costs.size, dtype=np.int32).reshape(cell_costs.shape)
    neighbor_rows = [
        np.minimum(np.arange(len(cell_costs)) + row_offset, len(cell_costs) - 1)
        for row_offset, _ in NEIGHBOR_OFFSETS
    ]
    neighbors = np.dstack(
        [
            np.roll(cell_indices[row_indices], column_offset, 1)
            for row_indices, (_, column_offset) in zip(neighbor_rows, NEIGHBOR_OFFSETS, strict=True)
        ]
    )
    edge_costs = (
        (cell_costs[..., None] + cell_costs.ravel()[neighbors]) / 2 * np.linalg.norm(NEIGHBOR_OFFSETS, axis=1)
    )
    graph = sparse.csr_array(
        (edge_costs.ravel(), neighbors.ravel(), np.arange(0, edge_costs.size + 1, 4, dtype="i4"))
    )
    height, receivers, _ = sparse.csgraph.dijkstra(
        graph, directed=False, indices=cell_indices[outlet_mask], min_only=True, return_predecessors=True
    )
    return height.reshape(cell_costs.shape), receivers


def accumulate_flow(receivers: NDArray[np.int32], rainfall: FloatArray) -> FloatArray:
    """Sum `rainfall` (H, W) downstream along `receivers` (H * W,), by pointer doubling."""
    flow, downstream = rainfall.flatten(), receivers.copy()
    while (active_indices := np.flatnonzero(downstream >= 0)).size:
        flow += np.bincount(downstream[active_indices], flow[active_indices], flow.size)
        downstream[active_indices] = downstream[downstream[active_indices]]
    return flow.reshape(rainfall.shape)
