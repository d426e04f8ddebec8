"""Quantizes and compresses rendered layers into the archive that `scene_archive` describes."""

import io
import json
from bisect import bisect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from itertools import product
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import cv2
import numpy as np
from PIL import Image

from emospace_server.pipelines.atmosphere.layers import (
    MAX_DIRECT_LIGHT,
    MAX_EMISSION,
    MAX_REFLECTION_OFFSET,
    MAX_SHADOW_ELEVATION,
    Layer,
)
from emospace_server.pipelines.atmosphere.scene_archive import (
    DISTANCE_GROUP,
    DISTANCE_STEP,
    LAYER_GROUPS,
    MIN_DISTANCE,
    PROPERTIES_NAME,
    ZONES,
    Zone,
    append_overlap,
)

from .geometry import FloatArray
from .layer_rendering import RenderedLayers


@dataclass(frozen=True)
class GroupFormat:
    """The resolution and WebP quality of a group's images."""

    horizon_scale: float  # of the render's width, in the horizon zone
    polar_scale: float  # in the other zones
    min_quality: int | None = None  # None is lossless
    # The quality is raised while the image stays within this size, since smooth surfaces show blocks first.
    bits_per_pixel: float = 0


GROUP_FORMATS = {
    "albedo": GroupFormat(1, 0.75, 80, 0.65),
    "emission": GroupFormat(1, 0.5, 75, 0.45),
    "ambient": GroupFormat(1, 0.5, 50, 0.35),
    "direct_low": GroupFormat(0.75, 0.5, 35, 0.7),
    "direct_middle": GroupFormat(1, 0.5, 30, 0.7),
    "direct_high": GroupFormat(0.75, 0.5, 35, 0.7),
    "shadow_elevation": GroupFormat(0.75, 0.5, 60, 0.45),
    "sky": GroupFormat(1, 0.75),
    "snow_retention": GroupFormat(0.75, 0.375, 25, 0.25),
    "puddle": GroupFormat(0.375, 0.25, 45, 0.3),
    "water": GroupFormat(0.75, 0.5, 70, 0.1),
    "reflectance": GroupFormat(0.75, 0.5, 80, 0.2),
    "reflection_offset": GroupFormat(0.75, 0.5, 80, 0.35),
    DISTANCE_GROUP: GroupFormat(0.75, 0.375),
}
MAX_QUALITY, QUALITY_STEP = 95, 5
SKY_STEP = 17  # 16 levels of coverage
MAX_DISTANCE_CODE = 1023  # 58 km, which is also stored under open sky
MIN_COVERAGE = 0.01
GLOW_KERNELS = ((0.12, 0.12), (0.5, 0.06))  # the deviation in degrees and the weight of each Gaussian


def extend_values(premultiplied: FloatArray, coverage: FloatArray) -> FloatArray:
    """Divide `premultiplied` (H, W) by `coverage`, and continue it smoothly where that is 0."""
    values = premultiplied / np.maximum(coverage, 1e-9)
    is_covered = coverage > MIN_COVERAGE * coverage.max()
    if is_covered.all() or min(coverage.shape) < 2:
        return values
    height, width = coverage.shape
    reduced = (
        np.asarray(cv2.resize(image, (width // 2, height // 2), interpolation=cv2.INTER_AREA), "f4")
        for image in (premultiplied, coverage)
    )
    return np.where(is_covered, values, cv2.resize(extend_values(*reduced), (width, height)))


def filter_panorama(image_filter: Callable[..., FloatArray], *images: FloatArray) -> FloatArray:
    """Return `image_filter(*images)` for panoramas (H, W), with their columns wrapping around."""
    margin = images[0].shape[1] // 32
    padded_images = (np.pad(image, ((0, 0), (margin, margin)), "wrap") for image in images)
    return image_filter(*padded_images)[:, margin:-margin]


def extend_channels(premultiplied: FloatArray, coverage: FloatArray) -> list[FloatArray]:
    """Apply `extend_values` to each channel of a panorama (H, W, C)."""
    channels = np.moveaxis(premultiplied, 2, 0)
    return [filter_panorama(extend_values, channel, coverage[..., 0]) for channel in channels]


def extend_reflection_offset(offset: FloatArray) -> FloatArray:
    """Give shore pixels, which average `offset` with the land's 0, the offset of the water beside them."""
    is_water = (offset != 0).astype("f4")
    is_open_water = np.asarray(cv2.erode(is_water, np.ones((5, 5), "u1")), "f4")
    # Further inland it returns to 0, which is the mirror of a puddle.
    weight = cv2.blur(cv2.dilate(is_water, np.ones((9, 9), "u1")), (5, 5))
    return weight * extend_values(offset * is_open_water, is_open_water)


def add_glow(emission: FloatArray) -> FloatArray:
    """Return `emission` (H, W) with a small halo around its bright parts."""
    pixels_per_degree = len(emission) / 180
    return emission + sum(
        weight * (cv2.GaussianBlur(emission, (0, 0), deviation * pixels_per_degree) - emission)
        for deviation, weight in GLOW_KERNELS
    )


def quantize_distance(log_distance: FloatArray, coverage: FloatArray) -> FloatArray:
    """Return the integer codes of `log_distance`, smoothed within surfaces so that they compress."""
    codes = ((log_distance - np.log(MIN_DISTANCE)) / DISTANCE_STEP).astype("f4")
    for _ in range(2):
        codes = cv2.bilateralFilter(codes, d=5, sigmaColor=14, sigmaSpace=2)
    is_near_land = cv2.dilate((coverage > MIN_COVERAGE).astype("u1"), np.ones((7, 7), "u1"))
    return np.where(is_near_land, np.rint(codes).clip(0, MAX_DISTANCE_CODE), MAX_DISTANCE_CODE)


def compute_planes(layers: RenderedLayers) -> dict[Layer, FloatArray]:
    """Return each `Layer`'s plane, from 0 to 1."""
    surface, sunlight = layers.surface, layers.sunlight
    (shadow_elevation,) = extend_channels(sunlight.shadow_elevation, sunlight.coverage)
    offset = filter_panorama(extend_reflection_offset, surface.reflection_offset[..., 0])
    planes = [
        *map(np.sqrt, extend_channels(surface.color, surface.coverage)),
        *(np.sqrt(light / MAX_DIRECT_LIGHT) for light in extend_channels(sunlight.direct, sunlight.coverage)),
        np.sqrt(shadow_elevation / MAX_SHADOW_ELEVATION),
        1 - surface.coverage[..., 0],
        *extend_channels(surface.masks[..., :2], surface.coverage),
        *np.moveaxis(surface.masks[..., 2:], 2, 0),
        (128 + 127 * np.sign(offset) * np.sqrt(np.abs(offset) / MAX_REFLECTION_OFFSET)) / 255,
        *(
            np.cbrt(filter_panorama(add_glow, light) / MAX_EMISSION)
            for light in extend_channels(surface.emission, surface.coverage)
        ),
    ]
    return {layer: plane.clip(0, 1) for layer, plane in zip(Layer, planes, strict=True)}


def encode_image(pixels: FloatArray, group_format: GroupFormat) -> bytes:
    """Encode `pixels`, from 0 to 255, as WebP with the overlap of its seam."""
    rounded = np.rint(pixels).astype("u1")
    is_constant = (rounded == rounded[0, 0]).all()
    image = Image.fromarray(append_overlap(rounded[:1, :1] if is_constant else rounded))

    @cache
    def encode_at_quality(quality: int, lossless: bool = False) -> bytes:
        image.save(file := io.BytesIO(), "WEBP", quality=quality, lossless=lossless)
        return file.getvalue()

    if is_constant or group_format.min_quality is None:
        return encode_at_quality(40, lossless=True)  # here `quality` is the encoder's effort
    qualities = range(group_format.min_quality, MAX_QUALITY + 1, QUALITY_STEP)
    max_size = group_format.bits_per_pixel * image.width * image.height / 8
    if len(encode_at_quality(qualities[0])) >= max_size:
        return encode_at_quality(qualities[0])
    index = bisect(qualities, max_size, lo=1, key=lambda quality: len(encode_at_quality(quality)))
    return encode_at_quality(qualities[index - 1])


def write_scene_archive(path: Path, layers: RenderedLayers) -> None:
    """Encode `layers` to the archive `path`."""
    planes = compute_planes(layers)
    (log_distance,) = extend_channels(layers.surface.log_distance, layers.surface.coverage)

    def encode_member(zone: Zone, group: str) -> bytes:
        group_format = GROUP_FORMATS[group]
        scale = group_format.horizon_scale if zone.name == "horizon" else group_format.polar_scale

        def resize_plane(plane: FloatArray) -> FloatArray:
            return np.asarray(cv2.resize(plane, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), "f4")

        if group == DISTANCE_GROUP:
            coverage = 1 - resize_plane(planes[Layer.SKY])
            codes = filter_panorama(quantize_distance, resize_plane(log_distance), coverage)
            pixels = np.dstack([codes // 256, codes % 256, 0 * codes])
        elif group == "sky":
            pixels = SKY_STEP * np.rint(255 / SKY_STEP * resize_plane(planes[Layer.SKY]))
        else:
            pixels = 255 * np.dstack([resize_plane(planes[layer]) for layer in LAYER_GROUPS[group]]).squeeze()
        return encode_image(pixels[zone.get_rows(len(pixels))], group_format)

    with ThreadPoolExecutor(4) as executor, ZipFile(path, "w") as archive:
        members = {
            f"{zone.name}/{group}.webp": executor.submit(encode_member, zone, group)
            for zone, group in product(ZONES, GROUP_FORMATS)
        }
        # ZipInfo has a fixed date, so the same layers give the same file.
        archive.writestr(ZipInfo(PROPERTIES_NAME), json.dumps(asdict(layers.properties), indent=2))
        for name, member in members.items():
            archive.writestr(ZipInfo(name), member.result())
