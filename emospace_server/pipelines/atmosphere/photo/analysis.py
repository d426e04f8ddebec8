"""Everything that is estimated once for a photo, at a resolution that does not depend on the photo's."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from emospace_server.core.geometry import FieldOfView, Placement
from emospace_server.panorama.projection import Panorama
from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.layers import SceneProperties
from emospace_server.pipelines.atmosphere.photo import illumination
from emospace_server.pipelines.atmosphere.photo.channels import Channel
from emospace_server.pipelines.atmosphere.photo.clipping import ClonePatch, find_clone_patch
from emospace_server.pipelines.atmosphere.photo.filters import compute_weighted_quantile, get_size, resize
from emospace_server.pipelines.atmosphere.photo.geometry import (
    PhotoGeometry,
    estimate_geometry,
    level_horizon,
)
from emospace_server.pipelines.atmosphere.photo.ground import find_ground
from emospace_server.pipelines.atmosphere.photo.matting import MatteFields, estimate_matte_fields
from emospace_server.pipelines.atmosphere.photo.sampling import PhotoTile, merge_seam, pad_seam
from emospace_server.pipelines.atmosphere.photo.segmentation import Network, segment_photo
from emospace_server.pipelines.atmosphere.photo.skyline import find_sky
from emospace_server.pipelines.atmosphere.photo.surfaces import (
    EXPOSURE,
    SurfaceFields,
    estimate_surface_fields,
)
from emospace_server.pipelines.atmosphere.photo.windows import find_windows
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane

SPHERE_PIXEL_COUNT = 2016 * 1008  # a narrower photo is analyzed with fewer pixels, but more for each degree
MIN_PIXEL_COUNT = 300_000
MAX_ANALYSIS_SIDE = 3072
OVEREXPOSED_LEVEL = 240
SEAM_MARGIN = 48  # pixels at half resolution

Fields = TypeVar("Fields", MatteFields, SurfaceFields)


@dataclass(frozen=True, eq=False)
class PhotoAnalysis:
    """A photo's smooth fields, which span it at their own resolutions.

    Attributes:
        placement: The photo's position, with its horizon at elevation 0.
        matte: None if the photo has no sky.
        patch: Replaces the land that the sun has overexposed, if there is any.
        windows: From `find_windows`. None outdoors.
    """

    placement: Placement
    properties: SceneProperties
    matte: MatteFields | None
    surfaces: SurfaceFields
    patch: ClonePatch | None
    windows: FloatArray | None


def analyze_photo(panorama: Panorama, pixels: Plane, network: Network) -> PhotoAnalysis:
    """Analyze `panorama`, whose RGB image is `pixels`."""
    fov = panorama.placement.fov
    width, height = _select_half_size(fov, get_size(pixels))
    margin = min(SEAM_MARGIN, width // 4) if fov.horizontal == 360 else 0
    pixels = pad_seam(resize(pixels, (2 * width, 2 * height)), 2 * margin)

    prediction, is_interior = segment_photo(pixels, network)
    # A white wall resembles the sky, but not to the class of structures.
    probability = prediction[..., Channel.SKY] / (1 + prediction[..., Channel.STRUCTURE])
    is_sky = find_sky(pixels, probability)
    placement = level_horizon(panorama, is_sky, prediction)
    elevations = _compute_elevations(placement, 2 * height)
    # Glare can overexpose the land under a low sun, which then looks like sky.
    is_sky &= (elevations > 0.3) | (pixels[..., 1] < OVEREXPOSED_LEVEL)
    matte, is_land = estimate_matte_fields(pixels, is_sky, probability)

    level = find_ground(
        pixels, prediction[..., Channel.GROUND] + prediction[..., Channel.WATER], is_land, elevations
    )
    windows = find_windows(pixels, prediction, elevations) if is_interior else None

    size = width + 2 * margin, height
    sky, land = (resize(mask.astype(np.float32), size) ** 4 for mask in (is_sky, is_land))
    pixels, prediction = resize(pixels, size), resize(prediction, size)
    tile = PhotoTile((width, height), margin > 0, range(-margin, width + margin), range(height))
    azimuths, elevations = tile.compute_angles(placement)
    geometry = estimate_geometry(
        pixels / np.float32(255), land, resize(level, size), prediction, azimuths, elevations
    )

    radiance = illumination.RADIANCE_LEVELS[pixels]
    sun = illumination.find_sun(radiance, sky, geometry)
    light = (
        illumination.estimate_indoor_light(radiance, geometry, windows is not None)
        if is_interior
        else illumination.estimate_outdoor_light(radiance, sky, geometry, sun)
    )
    sunrise_azimuth = sun[0] if sun else illumination.find_lowest_skyline(sky, azimuths)
    properties = _create_properties(geometry, sunrise_azimuth, is_interior)
    surfaces = estimate_surface_fields(pixels, level, geometry, light, properties, windows is not None)
    patch = None
    if sun and matte:
        sun_column = int(np.abs(azimuths - sun[0]).argmin() - margin) % width
        dry_land = resize(matte.bounds[..., 1], size) * (1 - geometry.water)
        colors = light.gain * np.maximum(radiance - light.veil, 0)
        crop = np.s_[:, margin : margin + width]
        patch = find_clone_patch(
            pixels[crop],
            colors[crop],
            dry_land[crop],
            geometry.ground[crop],
            elevations,
            sun_column,
            margin > 0,
        )
    return PhotoAnalysis(
        placement,
        properties,
        _pack(matte, margin / size[0], placement) if matte else None,
        _pack(surfaces, margin / size[0], placement),
        patch,
        merge_seam(windows, 2 * margin).astype(np.float16) if windows is not None else None,
    )


def _select_half_size(fov: FieldOfView, image_size: tuple[int, int]) -> tuple[int, int]:
    """Return half the (width, height) of the analysis. Only the matte needs the full size."""
    coverage = fov.horizontal * fov.vertical / (360 * 180)
    pixel_count = max(min(SPHERE_PIXEL_COUNT * coverage**0.4, image_size[0] * image_size[1]), MIN_PIXEL_COUNT)
    aspect = fov.horizontal / fov.vertical
    width, height = (
        min(max((pixel_count * ratio) ** 0.5, 32), MAX_ANALYSIS_SIDE) for ratio in (aspect, 1 / aspect)
    )
    return round(width / 2), round(height / 2)


def _compute_elevations(placement: Placement, height: int) -> FloatArray:
    return PhotoTile((1, height), False, range(1), range(height)).compute_angles(placement)[1]


def _create_properties(geometry: PhotoGeometry, sunrise_azimuth: float, is_interior: bool) -> SceneProperties:
    near_horizon = geometry.land * (np.abs(geometry.elevations - 8) < 14)
    middle_ground = float(np.exp(compute_weighted_quantile(geometry.log_distance, near_horizon, 0.6)))
    fog_distance = middle_ground * (200 if is_interior else 3.6)
    return SceneProperties(
        sunrise_azimuth=sunrise_azimuth,
        sun_drift_sign=1 if sunrise_azimuth < 0 else -1,
        fog_distance=fog_distance,
        visibility=25 * fog_distance,
        exposure=EXPOSURE,
        water_roughness=_estimate_water_roughness(geometry),
        foreground_fog=0.1 if is_interior else 0.35,
        bounce_light=0.3 if is_interior else 0.9,
        is_interior=is_interior,
        has_photo_shadows=not is_interior,
    )


def _estimate_water_roughness(geometry: PhotoGeometry) -> float:
    """Water that reaches the sky is a sea, and water below a shore is a calm lake."""
    is_open = (geometry.land * (1 - geometry.water) * (geometry.elevations > 1.5)).sum(0) < 1
    water = geometry.water.sum(0)
    return 0.1 + 0.55 * min(2 * float(water @ is_open / (water.sum() + 1e-6)), 1)


def _pack(padded: Fields, margin: float, placement: Placement) -> Fields:
    """Crop `margin` of the width from each field, make its poles uniform, and halve its memory."""

    def pack_field(field: FloatArray) -> NDArray[np.float16]:
        merged = merge_seam(field, round(margin * field.shape[1]))
        pole_weights = smoothstep(70, 88, np.abs(_compute_elevations(placement, len(field))[:, 0]))
        if isinstance(padded, SurfaceFields):
            for row in np.flatnonzero(pole_weights):
                merged[row] = mix(merged[row], merged[row].mean(0), pole_weights[row])
        return merged.astype(np.float16)

    packed: dict[str, Any] = {item.name: pack_field(getattr(padded, item.name)) for item in fields(padded)}
    return replace(padded, **packed)
