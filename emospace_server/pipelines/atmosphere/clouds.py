"""Selects the levels of the cloud textures, and lights each layer."""

from bisect import bisect_left

import numpy as np

from emospace_server.atmosphere import Atmosphere
from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.kernel.inputs import (
    CloudLayer,
    CloudLayers,
    to_color,
    to_color_pair,
)
from emospace_server.pipelines.atmosphere.lighting import MOONRISE_SUN_ELEVATION, Lighting
from emospace_server.pipelines.atmosphere.textures import (
    CIRRUS_LEVELS,
    CUMULUS_LEVELS,
    STORM_LEVELS,
    SkyTexture,
)
from emospace_server.pipelines.atmosphere.view_context import ViewContext

# From `cloud_cover` to the baked amount. It slows where the sheet closes, so that the image changes evenly.
CUMULUS_GROWTH = (0, 0.35, 0.5, 0.56, 0.7, 0.88, 1), (0, 0.35, 0.63, 0.65, 0.74, 0.86, 1)
NO_CLOUDS = np.zeros((0, 0, 0), np.uint8)


def create_cloud_layers(context: ViewContext, atmosphere: Atmosphere, lighting: Lighting) -> CloudLayers:
    """Return the cirrus, cumulus and storm layers."""
    sun_elevation, storm = atmosphere.sun_elevation, atmosphere.storm
    high_sun = smoothstep(2, 34, sun_elevation) + 0.5 * smoothstep(MOONRISE_SUN_ELEVATION, -16, sun_elevation)
    overcast = max(2.5 * atmosphere.cloud_cover - 1.5, 0)
    growth = float(np.interp(atmosphere.cloud_cover, *CUMULUS_GROWTH))

    def create_layer(
        levels: tuple[SkyTexture, ...], amount: float, high: float, shade: float, light: float
    ) -> CloudLayer:
        index = bisect_left([level.amount for level in levels], amount)
        lower_amount = levels[index - 1].amount if index else 0
        weight = (amount - lower_amount) / (levels[index].amount - lower_amount)
        upper = context.get_texture(levels[index]) if weight else NO_CLOUDS
        lower = context.get_texture(levels[index - 1]) if index and weight < 1 else upper
        weights = map(float, (index > 0, weight, 1 - high, high))
        return CloudLayer._make(
            [
                lower,
                upper,
                *weights,
                to_color(shade * lighting.cloud_shade),
                to_color_pair(light * lighting.cloud_light),
            ]
        )

    return (
        create_layer(CIRRUS_LEVELS, atmosphere.cirrus, high_sun, 0.8, 1.1),
        create_layer(CUMULUS_LEVELS, growth, high_sun * (1 - 0.25 * overcast), 1 + overcast, 1.2),
        create_layer(STORM_LEVELS, storm, mix(0.9, 0.55, storm) * high_sun, mix(1, 0.75, storm), 1),
    )
