"""Runs the network on the whole photo for context, then at a higher resolution along its boundaries."""

from collections.abc import Callable

import numpy as np

from emospace_server.pipelines.atmosphere.colors import mix
from emospace_server.pipelines.atmosphere.photo.channels import PATCH_SIZE, Channel
from emospace_server.pipelines.atmosphere.photo.filters import blur, dilate, erode, get_size, resize
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane
from emospace_server.utils.parallel import map_in_parallel

Network = Callable[[Plane], FloatArray]
"""Maps RGB pixels (H, W, 3), whose sides are multiples of PATCH_SIZE, to a prediction at any resolution."""

COARSE_PATCH_COUNT = 400  # plus one for each COARSE_PIXELS_PER_PATCH
COARSE_PIXELS_PER_PATCH = 3000
TILE_WIDTH = 24 * PATCH_SIZE
TILE_OVERLAP = 3 * PATCH_SIZE
MIN_TILE_HEIGHT = 14 * PATCH_SIZE
BOUNDARY_RADIUS = 24  # pixels; the error of the coarse pass
MAX_INTERIOR_SKY_FRACTION = 0.16  # of the upper half; windows show some sky


def segment_photo(pixels: Plane, network: Network) -> tuple[FloatArray, bool]:
    """Return the prediction (H, W, len(Channel)) for RGB `pixels`, and whether they show an interior."""
    width, height = get_size(pixels)
    patch_count = COARSE_PATCH_COUNT + width * height / COARSE_PIXELS_PER_PATCH
    prediction = _predict(pixels, network, PATCH_SIZE * (patch_count / (width * height)) ** 0.5)
    upper_half = prediction[: (height + 1) // 2].mean((0, 1))
    if upper_half[Channel.INTERIOR] > 0.4 and upper_half[Channel.SKY] < MAX_INTERIOR_SKY_FRACTION:
        prediction[..., [Channel.SKY, Channel.WATER]] = 0
        return prediction, True

    sky, ground = (np.ascontiguousarray(prediction[..., item]) for item in (Channel.SKY, Channel.GROUND))
    is_boundary = dilate(sky > 0.1, BOUNDARY_RADIUS) & ~erode(sky > 0.9, BOUNDARY_RADIUS)
    is_object = prediction[..., Channel.FOLIAGE] + prediction[..., Channel.STRUCTURE] > 0.4
    is_boundary |= dilate(is_object, BOUNDARY_RADIUS) & dilate(ground > 0.5, BOUNDARY_RADIUS)
    total, total_weight = np.zeros_like(prediction), np.zeros_like(prediction[..., :1])
    tile_count = max(1, -(-(width - TILE_OVERLAP) // (TILE_WIDTH - TILE_OVERLAP)))
    windows = []
    for left in np.linspace(0, max(width - TILE_WIDTH, 0), tile_count).astype(int):
        columns = slice(left, left + TILE_WIDTH)
        if not (rows := np.flatnonzero(is_boundary[:, columns].any(1))).size:
            continue
        tile_height = min(max((int(np.ptp(rows)) // PATCH_SIZE + 1) * PATCH_SIZE, MIN_TILE_HEIGHT), height)
        top = np.clip(
            round((rows[0] + rows[-1] - tile_height) / 2 / PATCH_SIZE) * PATCH_SIZE, 0, height - tile_height
        )
        windows.append((slice(top, top + tile_height), columns))
    tiles = map_in_parallel(lambda window: _predict(pixels[window], network, 1), windows)
    for window, tile in zip(windows, tiles, strict=True):
        weight = np.bartlett(tile.shape[1] + 2)[1:-1, None].astype(np.float32)
        total[window] += weight * tile
        total_weight[window] += weight
    # A tile has too little context to tell a plain wall from the sky, so it only counts near a boundary.
    confidence = blur(is_boundary.astype(np.float32), PATCH_SIZE / 3)[..., None] * (total_weight > 0)
    channel_weights = np.array([0.9, 0.6, 0.9, 0, 0.7, 0.8, 0.7, 0.4], np.float32)
    return mix(prediction, total / np.maximum(total_weight, 1e-6), confidence * channel_weights), False


def _predict(pixels: Plane, network: Network, scale: float) -> FloatArray:
    """Run `network` on `pixels` resized by about `scale`, and return a prediction of the original size."""
    width, height = (PATCH_SIZE * max(1, round(side * scale / PATCH_SIZE)) for side in get_size(pixels))
    cells = network(resize(pixels, (width, height)))
    return resize(np.ascontiguousarray(cells), get_size(pixels))
