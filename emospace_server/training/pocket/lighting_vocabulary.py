"""The vocabulary of lighting captions, and the numeric parameters of each phrase.

Only pocket's training uses it, to synthesize lighting that few photos show. It contains no emotion terms.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# Oklch hue angles, in degrees.
HUES = {
    "crimson": 17, "red": 28, "coral": 38, "orange": 52, "amber": 68, "gold": 83, "yellow": 100,
    "olive": 115, "green": 142, "teal": 192, "cyan": 215, "azure": 245, "blue": 260, "indigo": 278,
    "violet": 300, "magenta": 330, "rose": 358,
}  # fmt: skip
# Oklch lightness and chroma.
COLOR_TONES = {
    "pale": (0.86, 0.055), "bright": (0.73, 0.115), "dull": (0.61, 0.038), "vivid": (0.6, 0.15),
    "murky": (0.44, 0.042), "deep": (0.42, 0.105), "blackish": (0.3, 0.036),
}  # fmt: skip
GRAY_LIGHTNESS = {"white": 0.92, "pale grey": 0.8, "dull grey": 0.62, "dark grey": 0.44, "black": 0.27}
LAND_LUMINANCE = {"brilliant": 0.26, "bright": 0.18, "soft": 0.11, "dim": 0.05, "faint": 0.025}
HAZE_LEVELS = {"clear air": 0.0, "light haze": 0.1, "thick mist": 0.3, "dense fog": 0.55}
CONTRASTS = {"flat": 0.8, "gentle": 0.92, "crisp": 1.03, "hard": 1.16}
SATURATIONS = {"drained": 0.25, "muted": 0.55, "natural": 0.85, "rich": 1.05, "saturated": 1.25}
LIGHT_CHROMA, SHADOW_CHROMA = 0.048, 0.036


def _convert_to_oklab(lightness: float, chroma: float, hue: str) -> tuple[float, float, float]:
    angle = math.radians(HUES[hue])
    return lightness, chroma * math.cos(angle), chroma * math.sin(angle)


def _build_sky_colors() -> dict[str, tuple[float, float, float]]:
    colors = {name: (lightness, 0.0, 0.0) for name, lightness in GRAY_LIGHTNESS.items()}
    for tone, (lightness, chroma) in COLOR_TONES.items():
        for hue, angle in HUES.items():
            # Raise the lightness of saturated yellows, which would otherwise look brown.
            lift = max(0.0, math.cos(math.radians(angle - 90))) ** 2 * chroma * (tone in ("bright", "vivid"))
            colors[f"{tone} {hue}"] = _convert_to_oklab(lightness + lift, chroma, hue)
    return colors


def _build_tints(chroma: float, neutral: str) -> dict[str, tuple[float, float, float]]:
    return {neutral: (0.75, 0.0, 0.0)} | {hue: _convert_to_oklab(0.75, chroma, hue) for hue in HUES}


# A caption has one phrase from each category, in this order.
PHRASE_CATEGORIES: tuple[dict[str, tuple[float, ...]], ...] = (
    {f"{name} sky": color for name, color in _build_sky_colors().items()},
    {f"{name} horizon": color for name, color in _build_sky_colors().items()},
    {
        f"{level} {name} light": (*tint, luminance)
        for level, luminance in LAND_LUMINANCE.items()
        for name, tint in _build_tints(LIGHT_CHROMA, "white").items()
    },
    {f"{name} shadows": tint for name, tint in _build_tints(SHADOW_CHROMA, "grey").items()},
    {name: (haze,) for name, haze in HAZE_LEVELS.items()},
    {f"{name} contrast": (slope,) for name, slope in CONTRASTS.items()},
    {f"{name} colours": (saturation,) for name, saturation in SATURATIONS.items()},
)


@dataclass(frozen=True)
class CaptionLighting:
    """Lighting parameters of a batch: colors are Oklab [n, 3, 1, 1], and scalars are [n, 1, 1, 1]."""

    sky: Tensor
    horizon: Tensor
    sun: Tensor
    level: Tensor
    shadow: Tensor
    haze: Tensor
    contrast: Tensor
    saturation: Tensor

    @classmethod
    def from_captions(cls, captions: Sequence[Sequence[str]]) -> "CaptionLighting":
        """Look up the parameters of captions that have one phrase from each of `PHRASE_CATEGORIES`."""
        rows = []
        for caption in captions:
            pairs = zip(PHRASE_CATEGORIES, caption, strict=False)
            rows.append([value for category, phrase in pairs for value in category[phrase]])
        return cls(*torch.tensor(rows)[..., None, None].split([3, 3, 3, 1, 3, 1, 1, 1], dim=1))


def sample_caption(rng: random.Random) -> list[str]:
    """Sample a phrase from each category independently, so that the model learns each phrase's effect."""
    return [rng.choice(list(category)) for category in PHRASE_CATEGORIES]
