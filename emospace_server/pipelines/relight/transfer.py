"""Transferring the lighting change of a reduced image to its full-resolution original.

A lighting change is a grid of affine maps [3, 4, rows, columns]: at each cell, a 3×4 matrix from a pixel's
(log R, log G, log B, 1) to its change in log RGB.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from emospace_server.panorama.color import from_log_rgb, to_srgb

FIT_SIGMA = 2.0  # the Gaussian window of each local fit, in reduced pixels: about 5° in a band
FIT_RIDGE = 0.08  # squared log RGB; variation below about 30% is texture, and follows the global grade
MIN_CONTRAST_GAIN, MIN_SATURATION_GAIN, MAX_GAIN = 0.85, 0.15, 1.25
LUT_RANGE, LUT_SIZE = 8.0, 4096  # the display lookup table covers log RGB in ±LUT_RANGE
BLACK_LIMIT, WHITE_LIMIT = 9 / 255, 249 / 255  # sRGB asymptotes of the soft clip


def compute_gaussian_weights(squared_distances: Tensor, sigma: float) -> Tensor:
    """Return weights that sum to 1 along the last axis. Tails are set to 0, as subnormals are slow."""
    return torch.softmax(F.threshold(-squared_distances / (2 * sigma**2), -50, -torch.inf), dim=-1)


def blur_planes(planes: Tensor, sigma: float) -> Tensor:
    """Blur `planes` [..., H, W] with a Gaussian of `sigma` pixels, renormalized at the borders."""

    def build_kernel(length: int) -> Tensor:
        positions = torch.arange(length, dtype=planes.dtype)
        return compute_gaussian_weights((positions[:, None] - positions) ** 2, sigma)

    return build_kernel(planes.shape[-2]) @ planes @ build_kernel(planes.shape[-1]).T


def fit_guided_filter(
    guide: Tensor,
    target: Tensor,
    sigma: float,
    ridge: float,
    blur: Callable[[Tensor, float], Tensor] = blur_planes,
) -> Tensor:
    """Fit local affine maps [C, 4, h, w] from `guide` [3, h, w] to `target` [C, h, w].

    Args:
        guide: The input of the maps.
        target: Their expected output.
        sigma: The Gaussian window of each fit, in pixels.
        ridge: The regularization of the slopes.
        blur: The windowed mean, which defines the image's topology.
    """
    guide_mean, target_mean = blur(guide, sigma), blur(target, sigma)
    variance = blur(guide[:, None] * guide, sigma) - guide_mean[:, None] * guide_mean
    covariance = blur(guide[:, None] * target, sigma) - guide_mean[:, None] * target_mean
    slope = torch.linalg.solve(
        variance.permute(2, 3, 0, 1) + ridge * torch.eye(3), covariance.permute(2, 3, 0, 1)
    ).permute(3, 2, 0, 1)
    offset = target_mean - (slope * guide_mean).sum(1)
    return blur(torch.cat([slope, offset[:, None]], dim=1), sigma / 2)


def apply_affine_maps(maps: Tensor, log_rgb: Tensor) -> Tensor:
    """Upsample `maps` [C, 4, h, w] bilinearly, and apply them to `log_rgb` [3, H, W]. Returns [C, H, W]."""
    return torch.cat(list(_apply_maps_in_strips(maps, log_rgb)), dim=1)


def _apply_maps_in_strips(maps: Tensor, log_rgb: Tensor) -> Iterator[Tensor]:
    """Yield one strip per row of `maps`, so that the upsampled maps stay in the CPU cache."""
    row_count, (height, width) = maps.shape[2], log_rgb.shape[1:]
    widened = F.interpolate(maps.transpose(0, 1).contiguous(), (row_count, width), mode="bilinear")
    map_rows = widened.split(1, dim=2)
    positions = ((torch.arange(height) + 0.5) * (row_count / height) - 0.5).clamp(min=0)
    strip_heights = positions.long().bincount(minlength=row_count).tolist()
    strips, fractions = log_rgb.split(strip_heights, dim=1), positions.frac()[:, None].split(strip_heights)
    row_pairs = pairwise((*map_rows, map_rows[-1]))
    for strip, fraction, (above, below) in zip(strips, fractions, row_pairs, strict=True):
        # The same order of operations as F.interpolate, for the same rounding.
        red, green, blue, offset = (below * fraction).addcmul_(above, 1 - fraction)
        yield offset.addcmul_(red, strip[0]).addcmul_(green, strip[1]).addcmul_(blue, strip[2])


def fit_lighting_maps(before: Tensor, after: Tensor) -> Tensor:
    """Fit the lighting change [3, 4, h, w] between two log RGB images [3, h, w]."""
    grade = fit_color_grade(before, after - before)
    residual = after - before - torch.tensordot(grade, before, 1)
    return fit_guided_filter(before, residual, FIT_SIGMA, FIT_RIDGE) + F.pad(grade, (0, 1))[..., None, None]


def fit_color_grade(before: Tensor, change: Tensor) -> Tensor:
    """Fit the global change of contrast and saturation as a 3×3 matrix, from two tensors [3, h, w].

    Detail that is finer than the local maps follows this matrix.
    """
    detail, detail_change = (planes - blur_planes(planes, FIT_SIGMA) for planes in (before, change))
    to_gray = torch.full((3, 3), 1 / 3)
    grade = torch.zeros(3, 3)
    for projection, min_gain in ((to_gray, MIN_CONTRAST_GAIN), (torch.eye(3) - to_gray, MIN_SATURATION_GAIN)):
        component = torch.tensordot(projection, detail, 1)
        slope = (component * detail_change).mean() / (component.square().mean() + 1e-4)
        grade += slope.clamp(min_gain - 1, MAX_GAIN - 1) * projection
    return grade


def relight_image(log_rgb: Tensor, maps: Tensor, intensity: float) -> Image.Image:
    """Apply `intensity` times the lighting change `maps` to `log_rgb` [3, H, W]. At 0 no pixel changes."""
    strips = _apply_maps_in_strips(to_lut_index_maps(maps, intensity), log_rgb)
    return assemble_image(strips, (log_rgb.shape[2], log_rgb.shape[1]), intensity)


def assemble_image(strips: Iterable[Tensor], size: tuple[int, int], intensity: float) -> Image.Image:
    """Build an sRGB image of `size` (width, height) from top-down strips [3, rows, width] of LUT indices."""
    lut, image, top = build_display_lut(min(intensity, 1)), Image.new("RGB", size, None), 0
    for strip in strips:
        planes = lut.index_select(0, strip.clamp_(0, LUT_SIZE - 1).int().flatten()).view(strip.shape).numpy()
        image.paste(Image.merge("RGB", [Image.fromarray(plane) for plane in planes]), (0, top))
        top += strip.shape[1]
    return image


def to_lut_index_maps(maps: Tensor, intensity: float) -> Tensor:
    """Convert a lighting change to affine maps of the same shape from log RGB to display LUT indices."""
    index_maps = intensity * maps + torch.eye(3, 4)[..., None, None]
    index_maps[:, 3] += LUT_RANGE
    return index_maps * (LUT_SIZE / (2 * LUT_RANGE))


def build_display_lut(soft_clip: float) -> Tensor:
    """Return the uint8 table [LUT_SIZE] from log RGB to sRGB. `soft_clip` (0 to 1) rolls off both ends."""
    linear = from_log_rgb((torch.arange(LUT_SIZE) + 0.5) * (2 * LUT_RANGE / LUT_SIZE) - LUT_RANGE)
    clipped = to_srgb(linear)
    extended = clipped + 12.92 * linear.clamp(max=0) + 0.44 * (linear - 1).clamp(min=0)  # sRGB's end slopes
    rolled_off = (
        BLACK_LIMIT
        + F.softplus(extended - BLACK_LIMIT, beta=30)
        - F.softplus(extended - WHITE_LIMIT, beta=40)
    )
    return (255 * clipped.lerp(rolled_off, soft_clip)).round().to(torch.uint8)
