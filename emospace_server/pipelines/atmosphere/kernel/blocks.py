"""Computes the values that the sky and the land share, for a row and for a block of its pixels."""

import math

from emospace_server.pipelines.atmosphere.kernel.arithmetic import square
from emospace_server.pipelines.atmosphere.kernel.compilation import compile_inline
from emospace_server.pipelines.atmosphere.kernel.inputs import Block, ColorPair, RowColors, Surfaces, Uniforms
from emospace_server.pipelines.atmosphere.kernel.simd import combine, load, maximum
from emospace_server.pipelines.atmosphere.view import FloatArray


@compile_inline
def compute_row_colors(y: int, surfaces: Surfaces, uniforms: Uniforms) -> RowColors:
    """Return the colors of row `y`."""
    weights, roots, clouds = surfaces.gradient_weights[y], uniforms.sky_roots, uniforms.reflected_clouds
    reflected_sky, share = _blend_gradient(weights[2], roots), uniforms.reflected_sky
    return RowColors(
        _blend_gradient(weights[0], roots),
        _blend_gradient(weights[1], roots),
        ColorPair(share * reflected_sky.away + clouds.away, share * reflected_sky.change + clouds.change),
        1 - math.exp(-uniforms.sky_haze_density / (max(surfaces.elevations[y, 1], 0) + 0.06)),
    )


@compile_inline
def _blend_gradient(weights: FloatArray, roots: FloatArray) -> ColorPair:
    away = toward = combine(0.0, 0.0, 0.0)
    for index in range(3):
        weight = combine(weights[index], weights[index], weights[index])
        away, toward = away + weight * roots[index, 0], toward + weight * roots[index, 1]
    return ColorPair(square(away), square(toward) - square(away))


@compile_inline
def create_block(
    y: int, x: int, elevation: float, sine: float, cosine: float, colors: RowColors, uniforms: Uniforms
) -> Block:
    """Return the block at column `x` of row `y`, whose `elevation` has the given `sine` and `cosine`."""
    light_cosine = cosine * uniforms.light_cosine * load(uniforms.columns, (0, x))
    light_distance = maximum(1 - sine * uniforms.light_sine - light_cosine, 0.0)
    halo = 1.0 / (1.0 + light_distance * (34.0 + 30.0 * light_distance))
    facing = cosine * load(uniforms.columns, (2, x))
    return Block(y, x, elevation, sine, cosine, colors, facing, light_distance, halo)
