"""Shades the land, its snow and wetness, and the reflections in water and puddles."""

import numpy as np
from numpy.typing import NDArray

from emospace_server.pipelines.atmosphere.kernel.arithmetic import (
    BYTE_SCALE,
    blend_pair,
    get_presence,
    load_linear,
    load_square,
    saturate,
    square,
)
from emospace_server.pipelines.atmosphere.kernel.compilation import compile_inline
from emospace_server.pipelines.atmosphere.kernel.inputs import Block, Surfaces, Uniforms
from emospace_server.pipelines.atmosphere.kernel.simd import (
    Vector,
    combine,
    gather_color,
    is_any_above,
    load,
    maximum,
    minimum,
    split,
    sqrt,
)
from emospace_server.pipelines.atmosphere.layers import MAX_REFLECTION_OFFSET, MAX_SHADOW_ELEVATION, Layer
from emospace_server.pipelines.atmosphere.view import Plane

HISTORY_SCALE = 400.0  # of the square root of a radiance, to the 10 bits that reflections read
SNOW_ALBEDO = 0.47

History = NDArray[np.int32]


@compile_inline
def shade_land(
    block: Block, surfaces: Surfaces, uniforms: Uniforms, history: History, history_x: int
) -> Vector:
    """Return the land's radiance. Column `history_x` of `history` holds the finished rows above `block`."""
    land, y, x = surfaces.land, block.y, block.x
    elevation = max(uniforms.light_elevation, 0.0)
    sharpness = 1 / (3 + 0.08 * elevation)  # of a shadow's edge, per degree
    shadow = load_square(land, (Layer.SHADOW_ELEVATION.value, y, x), sharpness * MAX_SHADOW_ELEVATION)
    cloud_noise = load_linear(surfaces.cloud_shadow, (y, x), 4.0)
    cloud_shadow = saturate(4 * uniforms.cloud_shadow_threshold - cloud_noise)
    lit = saturate(0.5 + sharpness * elevation - shadow) * (1.0 - 0.8 * cloud_shadow)
    weights, middle_incidence = uniforms.direct_weights, load_square(land, (Layer.DIRECT_MIDDLE.value, y, x))
    incidence = (
        load_square(land, (Layer.DIRECT_LOW.value, y, x), weights[0])
        + weights[1] * middle_incidence
        + load_square(land, (Layer.DIRECT_HIGH.value, y, x), weights[2])
    )
    sky_light = load_square(land, (Layer.AMBIENT.value, y, x))
    sky_light *= 1 - 0.3 * uniforms.relief + uniforms.relief * middle_incidence
    irradiance = sky_light * uniforms.ambient + lit * incidence * uniforms.direct
    if uniforms.has_flash:
        flash = load(uniforms.columns, (3, x)) * saturate(load(surfaces.distance, (y, x)) - 0.1)
        irradiance += 0.7 * block.cosine * flash * sky_light * uniforms.flash

    albedo = BYTE_SCALE**2 * square(_load_color(land, Layer.ALBEDO_RED.value, y, x))
    water = load_linear(land, (Layer.WATER.value, y, x))
    if uniforms.wetness > 0:
        soaking = load_linear(land, (Layer.PUDDLE.value, y, x), 0.35 * uniforms.wetness)
        soaking = (soaking + 0.28 * uniforms.wetness) * (1.0 - water)
        albedo *= (1.0 - soaking) + soaking * albedo
    if uniforms.albedo_desaturation > 0:
        red, green, blue = split(albedo)
        amount = uniforms.albedo_desaturation
        albedo = (1 - amount) * albedo + (0.25 * amount * red + 0.55 * amount * green + 0.2 * amount * blue)
    if uniforms.snow > 0:
        retention = load_linear(land, (Layer.SNOW_RETENTION.value, y, x))
        # Thin snow shows some of the ground's texture.
        snow_albedo = SNOW_ALBEDO * retention + 0.45 * sqrt(minimum(split(albedo)[1], 0.3))
        snow_albedo *= combine(0.94, 1.0, 1.1)  # ice absorbs red
        albedo *= uniforms.snow_bounce
        albedo += maximum(snow_albedo - albedo, 0.0) * saturate(uniforms.snow * (2.0 * retention + 0.3) - 0.6)
    color = albedo * irradiance
    if uniforms.emission > 0:
        emission = _load_color(land, Layer.EMISSION_RED.value, y, x)
        color += uniforms.emission * BYTE_SCALE**3 * emission * square(emission)
    if y > 0 and block.elevation < 0 and (uniforms.wetness > 0 or is_any_above(water, 0.0)):
        return _add_reflections(color, water, lit, block, surfaces, uniforms, history, history_x)
    return color


@compile_inline
def _load_color(planes: Plane, first_plane: int, y: int, x: int) -> Vector:
    """Return three planes as a color from 0 to 255."""
    return combine(
        load(planes, (first_plane, y, x)),
        load(planes, (first_plane + 1, y, x)),
        load(planes, (first_plane + 2, y, x)),
    )


@compile_inline
def _add_reflections(
    color: Vector,
    water: Vector,
    lit: Vector,
    block: Block,
    surfaces: Surfaces,
    uniforms: Uniforms,
    history: History,
    history_x: int,
) -> Vector:
    land, y, x, depression = surfaces.land, block.y, block.x, -block.elevation
    slope = load_linear(surfaces.waves, (0, y, x), 2.0) - 1.0
    tilt = slope * (uniforms.wave_amount * water + 0.05 * uniforms.wetness)
    offset = load_linear(land, (Layer.REFLECTION_OFFSET.value, y, x), 255 / 127) - 128 / 127
    elevation = depression + MAX_REFLECTION_OFFSET * (offset * abs(offset) + tilt)
    # Rough water averages two jittered samples, which antialiases the edges of what it reflects.
    puddle = load_linear(land, (Layer.PUDDLE.value, y, x))
    pool = saturate(6.0 * puddle - 4.8) * min(2 * uniforms.wetness, 1.0)  # calm water, which hides the ground
    jitter = uniforms.roughness * (1.0 + 7.0 * load(surfaces.dither, (y % 64, x))) * (1.0 - 0.8 * pool)
    upper = lower = _sample_history(elevation + jitter, y, surfaces, history, history_x)
    if uniforms.roughness > 0.02:
        lower = _sample_history(elevation - jitter, y, surfaces, history, history_x)
    miss = (elevation - uniforms.light_elevation) * (1 / 9)
    spread = 1.0 + miss * miss + (1.0 - load(uniforms.columns, (0, x))) * (900 / (1 + 0.012 * depression**2))
    glitter = 6.0 * block.cosine * lit / square(spread)
    blurred = blend_pair(block.colors.rough_reflection, block.facing) + glitter * uniforms.glow

    fresnel = load_linear(land, (Layer.REFLECTANCE.value, y, x)) * maximum(
        1 - 0.2 * uniforms.wave_amount - 2.2 * tilt, 0.1
    )
    film = uniforms.wetness * (0.1 + 0.9 * (1 + block.sine) ** 2) * min(depression, 1.0)
    weight = minimum(fresnel * get_presence(water) + film * (square(puddle) + 0.6 * pool), 1.0)
    color *= (1.0 - 0.75 * pool) * (1.0 - 0.55 * uniforms.wave_amount * water)  # waves hide the bed
    color += (1 - uniforms.roughness) / (2 * HISTORY_SCALE**2) * weight * (upper + lower)
    color += uniforms.roughness * weight * blurred
    # Near water is shallow, and has no whitecaps.
    foam_threshold = uniforms.foam_threshold + 0.02 * max(depression - 17, 0)
    foam = water * saturate(load_linear(surfaces.waves, (1, y, x), 5.0) - 5 * foam_threshold)
    if not is_any_above(foam, 0.0):
        return color
    return color + foam * (0.2 * lit * uniforms.direct + uniforms.ambient - color)


@compile_inline
def _sample_history(
    elevation: Vector, y: int, surfaces: Surfaces, history: History, history_x: int
) -> Vector:
    """Return HISTORY_SCALE² times the radiance at `elevation`, from a row above `y`.

    Rows above the view are mirrored into it.
    """
    rows = minimum(abs(surfaces.horizon_row - surfaces.pixels_per_degree * elevation), y - 1.0)
    return square(gather_color(history, (0, history_x), rows))
