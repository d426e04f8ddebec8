"""The colors of the sky, the clouds, the air and the light on the land, for one `Atmosphere`."""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from emospace_server.atmosphere import Atmosphere
from emospace_server.pipelines.atmosphere.colors import (
    apply_tint,
    blend_hue,
    create_color,
    get_tint_weight,
    mix,
    smoothstep,
)
from emospace_server.pipelines.atmosphere.view import FloatArray

MOON_ELEVATION = 21.0  # degrees, on the sun's path, so that it casts the baked shadows and is inside the band
MOONRISE_SUN_ELEVATION = -7.0  # below it, the moon is the light source; neither shines at this elevation
OVERCAST_HUE = create_color(0.9, 1.01, 1.18)
AURORA_LIGHT = create_color(0.15, 1, 0.6)
EMBER_LIGHT = create_color(1, 0.25, 0.05)

# Art-directed colors by sun elevation. A code is the square root of a linear color, times 200. In each pair,
# the first color faces away from the sun and the second faces it.
#          zenith middle sky      horizon       lit clouds      cloud shade, sky light and sunlight on land
PALETTE_CODES = {
    -20: "060a18 0a1226 0b142a 142238 162540 000000 000000 121a2c 344670 000000",
    -14: "081026 0e1c3a 122444 182c4c 2c3c58 000000 060810 18243c 3e507c 000000",
    -9: "0c1c44 162c5c 283c68 2c4070 986050 141828 482c30 243050 586490 000000",
    -4: "163060 2c4c80 746470 686088 f07830 90545c f86030 384464 707498 000000",
    1: "244884 486c9c ac8c78 a88884 fc8c38 dc8064 ff8c40 4c5470 807c98 ff9048",
    7: "305c98 5c88b0 a89c90 b4a898 f4b464 e0b088 ffc478 646c88 8488a0 ffc078",
    16: "3466ac 608cc0 84a0c0 a8b4c0 dccca8 d8ccb8 f0dcb8 78849c 7e8cac fce0b4",
    35: "346cb8 5c90cc 6c9cd0 a0b8d0 b8c4d0 dcd8d0 e4dcd0 808ca4 8898b4 f4ecdc",
    60: "2c68bc 548cd0 5c94d0 98b8d4 a4bcd4 e4e0dc e4e0dc 8490a8 8c9cb8 ece8e0",
}
PALETTE_ELEVATIONS = list(PALETTE_CODES)
PALETTE = np.array([list(bytes.fromhex(codes)) for codes in PALETTE_CODES.values()], np.float32) / 200
SUNLIGHT_GAIN = 1.7  # sunlight exceeds the range of the codes
# What night adds to each color of the palette. Even without a moon there is a weak light source, which gives
# the land enough relief to read in a headset.
NIGHT_HUE = create_color(0.5, 0.68, 1)
STARLIGHT = np.outer(np.array([0, 0, 0, 0, 0, 0.03, 0.03, 0, 0, 0.3], "f4"), NIGHT_HUE)
MOONLIGHT = np.outer(
    np.array([0.006, 0.01, 0.018, 0.022, 0.035, 0.08, 0.2, 0.01, 0.03, 0.7], "f4"), NIGHT_HUE
)
FOG_WEIGHTS = np.array([0, 0, 0, 0.1, 0.02, 0.14, 0.02, 0.36, 0.1, 0], "f4")  # of each color of the palette


@dataclass(frozen=True)
class Lighting:
    """Linear RGB colors. A pair (2, 3) is the color facing away from the sun, and facing it.

    Attributes:
        light_elevation: Of the light source, which is the sun or the moon, in degrees.
        night: From 0 by day to 1 once the sky is dark.
        gloom: From 0 under an open sky to 1 when clouds hide all of it.
        zenith: A pair of equal colors for the clear sky overhead.
        middle: A pair for the clear sky about 15° above the horizon.
        horizon: A pair for the clear sky on the horizon, and for haze.
        glow: The halo of the light source.
        cloud_light: A pair for the direct light on clouds.
        cloud_shade: The diffuse light on clouds.
        ambient: The diffuse light on level ground.
        direct: The light source's irradiance on land, outside the shadows of clouds.
        fog: The color of fog, away from the light source.
    """

    light_elevation: float
    night: float
    gloom: float
    zenith: FloatArray
    middle: FloatArray
    horizon: FloatArray
    glow: FloatArray
    cloud_light: FloatArray
    cloud_shade: FloatArray
    ambient: FloatArray
    direct: FloatArray
    fog: FloatArray


def compute_lighting(atmosphere: Atmosphere) -> Lighting:
    """Look up the palette, then apply the moon, the weather and the tints."""
    sun_elevation, storm, haze = atmosphere.sun_elevation, atmosphere.storm, atmosphere.haze
    night = smoothstep(0, -16, sun_elevation)
    moonrise = smoothstep(MOONRISE_SUN_ELEVATION, -16, sun_elevation)
    gloom = 1 - min(2 - 2 * atmosphere.cloud_cover, 1) * (1 - smoothstep(0.25, 1, storm))
    palette = _interpolate_palette(sun_elevation) + moonrise * (STARLIGHT + atmosphere.moon * MOONLIGHT)
    direct = palette[9] * (SUNLIGHT_GAIN * smoothstep(-6, 1, sun_elevation) + moonrise)
    sun_glow = smoothstep(MOONRISE_SUN_ELEVATION, 0, sun_elevation) * mix(
        0.5, 0.18, smoothstep(3, 25, sun_elevation)
    )
    glow = palette[6] * (sun_glow + moonrise * atmosphere.moon) * (1 - 0.8 * gloom)

    # Clouds, rain and haze dim the light and take its color, less so at sunset, when it passes beneath them.
    grayness = gloom * mix(0.9, 0.6, smoothstep(12, 2, abs(sun_elevation)))
    palette[:5] = blend_hue(palette[:5], OVERCAST_HUE, max(grayness, 0.5 * haze**2))
    palette[5:7] = blend_hue(palette[5:7], OVERCAST_HUE, grayness**2)
    palette[7:9] = blend_hue(palette[7:9], OVERCAST_HUE, grayness)
    dimming = mix((1 - 0.5 * storm) * (1 - 0.3 * atmosphere.rain), 1, 0.6 * night)
    palette[:3] *= (
        mix(1, 1.4 - 0.8 * storm, gloom * (1 - night)) * dimming
    )  # a gap in an overcast sky is brighter than it
    palette[3:5] *= mix(1, 0.62, gloom * (1 - night)) * dimming
    palette[5:7] *= mix(1, 0.7, gloom) * dimming
    palette[7] *= dimming**0.7 * (1 + 1.3 * night * gloom)  # at night, land is a silhouette against clouds
    transmission = (1 - 0.94 * gloom) * (1 - 0.8 * smoothstep(0.3, 1, atmosphere.fog)) * (1 - 0.4 * haze**2)
    scattered = blend_hue(direct, OVERCAST_HUE, grayness)
    ambient = (palette[8] + 0.11 * (1 - transmission) * scattered) * mix(
        dimming, 1, smoothstep(0, -12, sun_elevation)
    )
    fog = FOG_WEIGHTS @ palette * mix(0.85, 1.9, night)

    sky_tint, light_tint, fog_tint = atmosphere.sky_tint, atmosphere.light_tint, atmosphere.fog_tint
    middle = apply_tint(palette[1:3], sky_tint, 0.8)
    middle[1] = apply_tint(middle[1], fog_tint, 0.3)
    # A tinted horizon glows at night, as it does over a fire or a city.
    horizon = apply_tint(palette[3:5] * (1 + 1.5 * night * get_tint_weight(fog_tint)), fog_tint, 0.95)
    horizon = apply_tint(horizon, sky_tint, 0.4 * (1 - get_tint_weight(fog_tint)))
    horizon[1] = apply_tint(horizon[1], light_tint, 0.35)
    airglow = night * atmosphere.aurora * AURORA_LIGHT + (0.1 + 0.9 * night) * atmosphere.embers * EMBER_LIGHT
    return Lighting(
        light_elevation=sun_elevation if sun_elevation > MOONRISE_SUN_ELEVATION else MOON_ELEVATION,
        night=night,
        gloom=gloom,
        zenith=apply_tint(palette[[0, 0]], sky_tint),
        middle=middle,
        horizon=horizon + 0.025 * airglow,
        glow=apply_tint(glow, light_tint),
        cloud_light=apply_tint(apply_tint(palette[5:7], sky_tint, 0.4 * gloom), light_tint),
        cloud_shade=apply_tint(palette[7], sky_tint, 0.65) + 0.02 * airglow,
        ambient=apply_tint(apply_tint(ambient, sky_tint, 0.2 + 0.12 * gloom), light_tint, 0.3 * gloom)
        + 0.1 * airglow,
        direct=apply_tint(direct * transmission, light_tint, 0.7),
        fog=apply_tint(fog + 0.02 * airglow, fog_tint, 0.8),
    )


def _interpolate_palette(sun_elevation: float) -> FloatArray:
    """Return the palette's linear colors (10, 3). The codes are interpolated, as they are near perceptual."""
    index = min(bisect(PALETTE_ELEVATIONS, sun_elevation), len(PALETTE) - 1)
    lower, upper = PALETTE_ELEVATIONS[index - 1 : index + 1]
    codes: FloatArray = mix(PALETTE[index - 1], PALETTE[index], (sun_elevation - lower) / (upper - lower))
    return np.square(codes).reshape(-1, 3)
