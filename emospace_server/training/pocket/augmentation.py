"""Pocket's data augmentation: procedural relighting of small photos, separately for sky and land."""

import torch
from torch import Tensor

from emospace_server.backbones.pocket import compute_sun_proximity
from emospace_server.panorama.color import LOG_RGB_TOE, compute_luminance, from_log_rgb, to_log_rgb
from emospace_server.training.pocket.lighting_vocabulary import CaptionLighting

OKLAB_TO_LMS = torch.tensor([[1, 0.39634, 0.21580], [1, -0.10556, -0.06385], [1, -0.08948, -1.29149]])
LMS_TO_LINEAR_RGB = torch.tensor(
    [[4.07674, -3.30771, 0.23097], [-1.26844, 2.60976, -0.34132], [-0.00420, -0.70342, 1.70761]]
)


def apply_lighting(log_rgb: Tensor, sky_mask: Tensor, lighting: CaptionLighting) -> Tensor:
    """Relight a batch of images procedurally.

    Args:
        log_rgb: Images [n, 3, h, w].
        sky_mask: Soft sky masks [n, 1, h, w] in [0, 1].
        lighting: The target lighting of each image.

    Returns:
        The relit images in log RGB, [n, 3, h, w].
    """
    rows = (torch.arange(log_rgb.shape[2])[:, None] + 0.5) / log_rgb.shape[2]
    # Lower edge of the sky.
    horizon = _compute_weighted_mean(rows**4, sky_mask + 1e-4).mul(5).pow(0.25).clamp(0.25, 0.8)
    sunward = compute_sun_proximity(log_rgb)
    relit_sky = _relight_sky(log_rgb, sky_mask, (horizon - rows) / horizon.clamp(min=0.45), sunward, lighting)
    return _relight_land(log_rgb, 1 - sky_mask, rows - horizon, sunward, lighting).lerp(relit_sky, sky_mask)


def _relight_sky(
    log_rgb: Tensor, sky_mask: Tensor, height: Tensor, sunward: Tensor, lighting: CaptionLighting
) -> Tensor:
    """Render a gradient that keeps the photo's clouds. They are lit from below, in the horizon's color."""
    log_color = torch.log(from_log_rgb(log_rgb) + 0.02)
    log_luminance = torch.log(compute_luminance(log_color.exp()))
    detail = 1.3 * _remove_linear_trend(log_luminance, height, sky_mask).mul(1.2).tanh()
    cloud = _remove_linear_trend(log_color[:, :1] - log_color[:, 2:], height, sky_mask).mul(1.3).tanh()
    height = height.clamp(min=0)
    sky_weight = torch.sigmoid(4.4 * height**0.85 - 1.1 * cloud - 0.45 * detail - 0.7 * sunward - 1.7)
    sky_weight = (1.16 * sky_weight - 0.08).clamp(0, 1) * (1 - 0.3 * lighting.haze)
    lightness, red, yellow = lighting.horizon.lerp(lighting.sky, sky_weight).split(1, dim=1)

    # Blend a golden horizon into a blue sky through rose instead of gray.
    dusk = (lighting.horizon[:, 2:].clamp(min=0) * (-lighting.sky[:, 2:]).clamp(min=0)).sqrt()
    red = red + 1.8 * dusk * sky_weight * (1 - sky_weight)
    glow = detail * lighting.contrast * (1 - 0.4 * lighting.haze)
    glow = glow + (0.45 + 0.6 * sunward) * torch.exp(-2.2 * height)
    # Highlights shift toward yellow in a red sky, and toward white in any other.
    warmth = torch.sigmoid(60 * yellow) * torch.sigmoid(60 * red)
    chroma_scale = 1 - (1 - warmth) * (0.2 * cloud.clamp(min=0) + 0.4 * glow.clamp(min=0).tanh())
    yellow_shift = warmth * red * glow.clamp(max=1.5)
    color = _convert_to_linear_rgb(
        torch.cat(
            [
                lightness,
                (red - 0.28 * yellow_shift) * chroma_scale,
                (yellow + 0.22 * yellow_shift) * chroma_scale,
            ],
            dim=1,
        )
    )
    return to_log_rgb(torch.sigmoid(torch.logit(0.95 * color) + glow - 0.1))


def _relight_land(
    log_rgb: Tensor, land_mask: Tensor, below_horizon: Tensor, sunward: Tensor, lighting: CaptionLighting
) -> Tensor:
    """Light the photo's own colors with the sun and the sky, and add haze that increases with distance."""
    log_color = torch.log(from_log_rgb(log_rgb) + LOG_RGB_TOE)
    log_luminance = torch.log(compute_luminance(log_color.exp()))
    mean_luminance, chroma = _compute_weighted_mean(log_luminance, land_mask), log_color - log_luminance
    detail = log_luminance - mean_luminance

    def get_sky_color(sky_weight: Tensor) -> Tensor:
        return _convert_to_linear_rgb(lighting.horizon.lerp(lighting.sky, sky_weight - 0.2 * sunward))

    # Bright areas are lit by the sun and the horizon, and dark areas only by the sky above.
    sunlit = torch.sigmoid(2 * detail + 0.6 + 0.6 * sunward)
    illuminant = _compute_log_chroma(_convert_to_linear_rgb(lighting.shadow)).lerp(
        _compute_log_chroma(_convert_to_linear_rgb(lighting.sun)), sunlit
    )
    diffuse = (
        (chroma - 0.2 * _compute_weighted_mean(chroma, land_mask)) * lighting.saturation
        + illuminant
        + 0.2 * _compute_log_chroma(get_sky_color(0.8 - 0.6 * sunlit))
    )
    # Blue on land is mostly reflected or scattered skylight: water, snow and distant terrain.
    reflectance = torch.sigmoid(7 * (chroma[:, 2:] - chroma[:, :1] - 0.2))
    reflected = (
        0.6 * _compute_log_chroma(get_sky_color((0.42 + 1.2 * below_horizon).clamp(0.42, 0.8)))
        + 0.35 * illuminant
    )
    color = diffuse.lerp(reflected, 0.85 * reflectance)

    # The sky lights the land, so the land must stay darker than the sky.
    haze_color = get_sky_color(torch.tensor(0.36))
    level = (lighting.level**-2 + (0.5 * compute_luminance(haze_color)) ** -2).rsqrt()
    level = level.log() + 0.45 * (mean_luminance + 2.2) + detail * lighting.contrast + 0.14 * sunward
    radiance = torch.exp(level + _compute_log_chroma(color.exp()))
    radiance = radiance / (1 + radiance**2).sqrt()

    # Estimate distance: distant terrain lies near the horizon and has no deep shadows.
    distance = torch.exp(-below_horizon.clamp(min=0) / 0.16) * torch.sigmoid(
        1.5 * log_color.amin(1, keepdim=True) + 4
    )
    return to_log_rgb(radiance.lerp(0.75 * haze_color, lighting.haze * (0.03 + 0.97 * distance)))


def _convert_to_linear_rgb(oklab: Tensor) -> Tensor:
    lms = torch.einsum("ij,njhw->nihw", OKLAB_TO_LMS, oklab) ** 3
    linear = torch.einsum("ij,njhw->nihw", LMS_TO_LINEAR_RGB, lms)
    return torch.maximum(linear, 0.07 * compute_luminance(linear)).clamp(max=0.93)


def _compute_log_chroma(linear: Tensor) -> Tensor:
    return torch.log(linear / compute_luminance(linear))


def _compute_weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum((2, 3), keepdim=True) / (weight.sum((2, 3), keepdim=True) + 1e-3)


def _remove_linear_trend(values: Tensor, trend: Tensor, weight: Tensor) -> Tensor:
    """Return the residual of a weighted linear regression of `values` on `trend`."""
    values, trend = (
        values - _compute_weighted_mean(values, weight),
        trend - _compute_weighted_mean(trend, weight),
    )
    return values - trend * _compute_weighted_mean(values * trend, weight) / (
        _compute_weighted_mean(trend**2, weight) + 1e-2
    )
