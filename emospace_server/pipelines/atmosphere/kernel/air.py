"""Haze, fog and shafts of light."""

from emospace_server.pipelines.atmosphere.kernel.arithmetic import attenuate, blend_pair, load_square, square
from emospace_server.pipelines.atmosphere.kernel.compilation import compile_inline
from emospace_server.pipelines.atmosphere.kernel.inputs import Block, Surfaces, Uniforms
from emospace_server.pipelines.atmosphere.kernel.simd import Vector, combine, floor, load, minimum, sqrt

AIR_GLOW = 0.4  # the weight of the light's halo in the color of haze
FOG_AIR = 0.25  # the weight of the color of haze in that of fog


@compile_inline
def compute_air(block: Block, uniforms: Uniforms) -> Vector:
    """Return the radiance of haze."""
    return blend_pair(block.colors.air, block.facing) + (AIR_GLOW * block.halo) * uniforms.glow


@compile_inline
def apply_haze(color: Vector, air: Vector, optical_depth: Vector) -> Vector:
    """Blend `color` toward `air`, most in blue."""
    transmittance = attenuate(optical_depth)
    dispersion = 0.35 * transmittance * (1.0 - transmittance)
    return air + (color - air) * combine(
        transmittance + dispersion, transmittance, transmittance - dispersion
    )


@compile_inline
def apply_fog(
    color: Vector, air: Vector, distance: Vector, block: Block, surfaces: Surfaces, uniforms: Uniforms
) -> Vector:
    """Blend `color`, at `distance`, toward the color of fog."""
    mist = load_square(surfaces.mist, (block.y, block.x), 4.0) - 1.0
    # Fog thins with height, so a rising ray's path through it is at most 1 / falloff long. Its top is soft
    # and uneven.
    rise = block.sine - 0.022 * mist
    rise = 0.5 * (rise + sqrt(rise * rise + 0.0004))
    # Patchy fog is a layer, which a ray that descends into a valley also crosses.
    descent = 22 * uniforms.fog_patchiness * max(-block.sine, 0.0)
    path = distance / (1.0 + distance * (uniforms.fog_falloff * rise + (descent + 0.05)))
    # Near wisps are weaker, as they would look like stains.
    mist *= minimum(
        uniforms.fog_patchiness * 0.4 + uniforms.fog_patchiness * 3 * distance, uniforms.fog_patchiness
    )
    optical_depth = uniforms.fog_density * path + uniforms.near_fog_density * sqrt(path)
    transmittance = attenuate(optical_depth + optical_depth * mist)
    fog = uniforms.fog + FOG_AIR * air + (uniforms.fog_glow * block.halo) * uniforms.glow
    return transmittance * color + ((1.0 - transmittance) * (1.0 + 0.15 * mist)) * fog


@compile_inline
def compute_rays(block: Block, uniforms: Uniforms) -> Vector:
    """Return the brightness of shafts that radiate from the light."""
    right = block.cosine * load(uniforms.columns, (1, block.x))
    up = block.sine * uniforms.light_cosine - block.cosine * uniforms.light_sine * load(
        uniforms.columns, (0, block.x)
    )
    angle = right / (abs(right) + abs(up) + 1e-6)  # monotonic in the true angle within each quadrant
    # Warping the angle makes the shafts' widths and spacing irregular.
    angle += 0.07 * _compute_wave(1.7 * angle + 0.4)
    shafts = (
        _compute_wave(2.3 * angle + 0.1)
        + 0.55 * _compute_wave(5.9 * angle)
        + 0.17 * _compute_wave(14.3 * angle)
    )
    light_distance = block.light_distance
    falloff = light_distance / (
        (light_distance + 0.02) * (1.0 + light_distance * (4.0 + 24.0 * light_distance))
    )
    return falloff * square(shafts)


@compile_inline
def _compute_wave(phase: Vector) -> Vector:
    """Return a smooth wave from 0 to 1, of period 1."""
    fraction = phase - floor(phase)
    return square(4.0 * fraction * (1.0 - fraction))
