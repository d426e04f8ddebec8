import numba
import numpy as np
import pytest

from emospace_server.pipelines.atmosphere.kernel.arithmetic import load_linear
from emospace_server.pipelines.atmosphere.kernel.compilation import OPTIONS
from emospace_server.pipelines.atmosphere.kernel.simd import (
    LANE_COUNT,
    floor,
    gather_color,
    is_any_above,
    load,
    maximum,
    minimum,
    split,
    sqrt,
    store,
)

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("color_type", [np.array, tuple])
def test_arithmetic_broadcasts_like_numpy(color_type):
    @numba.njit(**OPTIONS)
    def compute(levels, values, color, result):
        level, value = load_linear(levels, (1, 3)), load(values, (0,))
        channels = split(
            maximum(2 - sqrt(level) / (abs(value) + 1), floor(value)) * color + minimum(level, 0.5)
        )
        for index in range(3):
            store(result, (index, 0), channels[index])
        return is_any_above(value, 2.5), is_any_above(value, 3.0)

    levels, color = RNG.integers(0, 256, (2, LANE_COUNT + 3), np.uint8), RNG.random(3, np.float32)
    values, result = np.linspace(-3, 3, LANE_COUNT, dtype=np.float32), np.empty((3, LANE_COUNT), np.float32)
    assert compute(levels, values, color_type(color), result) == (True, False)
    level = levels[1, 3:] / 255
    expected = np.maximum(2 - np.sqrt(level) / (abs(values) + 1), np.floor(values)) * color[:, None]
    np.testing.assert_allclose(result, expected + np.minimum(level, 0.5), rtol=1e-5)


def test_gathered_colors_are_repacked_as_rgbx():
    @numba.njit(**OPTIONS)
    def repack(history, rows, pixels):
        store(pixels, (0,), gather_color(history, (0, 2), load(rows, (0,))) * 0.25)

    colors, rows = RNG.integers(0, 1024, (5, LANE_COUNT + 2, 3)), RNG.uniform(0, 5, LANE_COUNT).astype("f4")
    pixels = np.empty(LANE_COUNT, np.uint32)
    repack((colors @ [1, 2**10, 2**20]).astype(np.int32), rows, pixels)
    expected = colors[rows.astype(int), np.arange(LANE_COUNT) + 2] // 4
    assert np.array_equal(pixels.view(np.uint8).reshape(-1, 4)[:, :3], expected)
