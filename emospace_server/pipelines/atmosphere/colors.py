"""Arithmetic on linear RGB colors, and the ramps that shape the atmosphere's parameters."""

import colorsys
from functools import lru_cache
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from emospace_server.panorama.tone_mapping import LUMINANCE_WEIGHTS
from emospace_server.pipelines.atmosphere.view import FloatArray

IDENTITY = np.eye(3, dtype=np.float32)
TO_GRAY = np.outer(LUMINANCE_WEIGHTS, np.ones(3, np.float32))
FULL_TINT_SATURATION = 0.7  # a tint at least this saturated replaces a color's hue entirely


def create_color(red: float, green: float, blue: float) -> FloatArray:
    return np.array([red, green, blue], np.float32)


@overload
def mix(start: float, end: float, weight: float) -> float: ...  # type: ignore[overload-overlap]
@overload
def mix(start: float | FloatArray, end: float | FloatArray, weight: float | FloatArray) -> FloatArray: ...
def mix(start: Any, end: Any, weight: Any) -> Any:
    """Interpolate linearly from `start` to `end`."""
    return start + (end - start) * weight


@overload
def smoothstep(start: float, end: float, value: float) -> float: ...
@overload
def smoothstep(start: float | FloatArray, end: float | FloatArray, value: NDArray[Any]) -> FloatArray: ...
def smoothstep(start: Any, end: Any, value: Any) -> Any:
    """Return a smooth ramp from 0 at `start` to 1 at `end`. `start` may be the greater."""
    ramp = (value - start) / (end - start)
    if isinstance(ramp, np.ndarray):
        ramp = ramp.clip(0, 1).astype(np.float32, copy=False)
    elif not 0 < ramp < 1:
        return float(ramp >= 1)
    return ramp * ramp * (3 - 2 * ramp)


def blend_hue(colors: FloatArray, hue: FloatArray, weight: float) -> FloatArray:
    """Blend `colors` (..., 3) toward `hue` (3,), scaled by each color's luminance."""
    return mix(colors, colors.dot(TO_GRAY) * hue, weight)


def apply_tint(colors: FloatArray, tint: str, strength: float = 1) -> FloatArray:
    """Recolor `colors` (..., 3) with a `Tint` of `Atmosphere`."""
    return colors.dot(_compute_tint_matrix(tint, strength)) if get_tint_weight(tint) else colors


def get_tint_weight(tint: str) -> float:
    """Return the strength of `tint`, from 0 for a gray to 1."""
    return _parse_tint(tint)[1]


def _compute_tint_matrix(tint: str, strength: float) -> FloatArray:
    """The original hue fades faster than the new one grows, or blue would pass through purple to orange."""
    terms, weight = _parse_tint(tint)
    weight *= strength
    original = (1 - weight) ** 2
    matrix: FloatArray = np.array((original, weight, 1 - weight - original), np.float32).dot(terms)
    return matrix.reshape(3, 3)


@lru_cache(16)
def _parse_tint(tint: str) -> tuple[FloatArray, float]:
    """Return the flattened matrices (3, 9) that keep a color, tint it and make it gray, and the weight."""
    hue, saturation, _ = colorsys.rgb_to_hsv(*bytes.fromhex(tint[1:]))
    red, green, blue = colorsys.hsv_to_rgb(hue, max(saturation, 0.8), 1)
    color = create_color(red, green, blue) ** 2
    # Red or blue of unit luminance would clip its channel, so those hues are allowed to darken a color.
    color /= 0.65 * (color @ LUMINANCE_WEIGHTS) + 0.33
    terms = np.array([IDENTITY, LUMINANCE_WEIGHTS[:, None] * color, TO_GRAY], np.float32)
    return terms.reshape(3, 9), min(saturation / FULL_TINT_SATURATION, 1)
