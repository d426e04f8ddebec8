"""Shades the clear sky and the clouds."""

from typing import NamedTuple

from emospace_server.pipelines.atmosphere.kernel.arithmetic import (
    blend_pair,
    get_presence,
    load_linear,
    load_square,
    saturate,
    square,
)
from emospace_server.pipelines.atmosphere.kernel.compilation import compile_inline
from emospace_server.pipelines.atmosphere.kernel.inputs import (
    BEHIND_CLOUDS,
    Block,
    CloudLayer,
    CloudLayers,
    SpriteTable,
    Uniforms,
)
from emospace_server.pipelines.atmosphere.kernel.simd import Vector, combine, is_any_above, load, maximum
from emospace_server.pipelines.atmosphere.kernel.sprites import sum_sprites

OPACITY_GAIN = (
    255 / 252
)  # the codec leaves noise in an opaque cloud, which would make it slightly translucent


class CloudSums(NamedTuple):
    """The light of the cloud layers so far, from front to back."""

    color: Vector  # from the sky and the sun
    direct: Vector  # the weight of other light from the sun's direction
    haze: Vector  # the weight of the haze in front of the clouds
    flash: Vector  # the weight of lightning
    transmittance: Vector


@compile_inline
def shade_sky(
    block: Block,
    uniforms: Uniforms,
    cloud_layers: CloudLayers,
    sprites: SpriteTable,
    noise: Vector,
) -> tuple[Vector, Vector]:
    """Return the sky's radiance without that of haze, and the weight of haze.

    Args:
        block: The pixels.
        uniforms: The frame's values.
        cloud_layers: The clouds.
        sprites: The frame's sprites, of which those behind the clouds are drawn.
        noise: About 0.5; where it is higher, the storm dissolves into its upper level sooner.
    """
    sums = CloudSums(combine(0.0, 0.0, 0.0), 0.0 * noise, 0.0 * noise, 0.0 * noise, 1.0 + 0.0 * noise)
    sums = _add_clouds(sums, block, cloud_layers[2], noise, True)
    sums = _add_clouds(sums, block, cloud_layers[1], noise, False)
    sums = _add_clouds(sums, block, cloud_layers[0], noise, False)
    # Silver linings and the horizon's glow are both scaled by a cloud's direct light, so they keep its form.
    color, glow = sums.color, 1.3 * sums.direct * block.halo
    horizon_light = uniforms.horizon_light * max(1 - 2.3 * abs(block.sine), 0) ** 2
    if is_any_above(sums.transmittance, 0.0):
        disk = 3.0 * saturate(3.5 - 12000.0 * block.light_distance) + 1.0 / (
            1.0 + 900.0 * block.light_distance
        )
        glow += sums.transmittance * (block.halo + uniforms.disk * disk)
        clear_sky = blend_pair(block.colors.sky, block.facing) + sum_sprites(sprites, BEHIND_CLOUDS, block)
        color += sums.transmittance * clear_sky
    if uniforms.has_flash:
        flash = load(uniforms.columns, (3, block.x)) * (block.cosine / (1 + 24 * (block.sine - 0.36) ** 2))
        color += flash * sums.flash * uniforms.flash
    return color + glow * uniforms.glow, 0.85 * sums.haze + horizon_light * sums.direct


@compile_inline
def _add_clouds(
    sums: CloudSums, block: Block, layer: CloudLayer, noise: Vector, dissolves: bool
) -> CloudSums:
    """Add `layer` behind the clouds in `sums`.

    If it `dissolves`, its levels are cross-faded in patches, which leaves no translucent clouds.
    """
    if layer.upper_weight == 0 or not is_any_above(sums.transmittance, 0.0):
        return sums
    lower, upper, y, x = layer.lower, layer.upper, min(block.y, layer.lower.shape[1] - 1), block.x
    upper_weight = layer.upper_weight + 0.0 * noise
    if dissolves:
        upper_weight = saturate(saturate(4.0 * noise - 1.5) + (3 * layer.upper_weight - 1.5))
    lower_weight = layer.lower_scale * (1.0 - upper_weight)
    opacity = load_linear(lower, (0, y, x), lower_weight) + load_linear(upper, (0, y, x), upper_weight)
    if not is_any_above(opacity, 0.0):
        return sums
    near_opacity = load_linear(lower, (1, y, x), lower_weight) + load_linear(upper, (1, y, x), upper_weight)
    ambient = load_square(lower, (2, y, x), lower_weight) + load_square(upper, (2, y, x), upper_weight)
    low_sun = load_square(lower, (3, y, x), lower_weight) + load_square(upper, (3, y, x), upper_weight)
    high_sun = load_square(lower, (4, y, x), lower_weight) + load_square(upper, (4, y, x), upper_weight)
    direct = layer.low_sun_weight * low_sun + layer.high_sun_weight * high_sun
    weight = sums.transmittance * get_presence(opacity)
    direct *= weight
    return CloudSums(
        sums.color + weight * ambient * layer.shade + direct * blend_pair(layer.light, block.facing),
        sums.direct + direct,
        sums.haze + weight * maximum(opacity - near_opacity, 0.0),
        sums.flash + weight * (0.6 * low_sun + square(ambient)),
        sums.transmittance * maximum(1.0 - OPACITY_GAIN * opacity, 0.0),
    )
