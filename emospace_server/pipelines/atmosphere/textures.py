"""The baked textures that all landscapes share. Their center column is the azimuth of the sunrise."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from PIL import Image

from emospace_server import ASSETS
from emospace_server.core.geometry import BAND_FOV, SPHERE_SIZE
from emospace_server.pipelines.atmosphere.view import Plane, View

SKY_DIRECTORY = ASSETS / "atmosphere" / "sky"
BAND_TOP, HORIZON_ZONE_TOP = BAND_FOV.vertical / 2, 33.75  # degrees; a texture's two files blend between them
CLOUD_PLANE_COUNT = 5


@dataclass(frozen=True)
class SkyTexture:
    """Planes that span 360°, from elevation `top` down to `bottom`.

    They are stored at half resolution, and their `horizon_zone` again at full resolution. A band reads
    only that.

    Attributes:
        kind: The shader in shaders/sky that bakes it, and describes its planes.
        amount: For clouds, the value of their parameter that it shows.
    """

    kind: str
    plane_count: int
    amount: float = 0
    top: float = 90
    bottom: float = 0

    @property
    def horizon_zone(self) -> "SkyTexture":
        return replace(self, top=min(self.top, HORIZON_ZONE_TOP), bottom=max(self.bottom, -HORIZON_ZONE_TOP))

    @property
    def width(self) -> int:
        return SPHERE_SIZE[0] if self == self.horizon_zone else SPHERE_SIZE[0] // 2

    @property
    def file_name(self) -> str:
        level = f"-{round(100 * self.amount)}" if self.amount else ""
        return f"{self.kind}{level}{'-horizon' if self == self.horizon_zone else ''}.avif"


def _list_cloud_levels(kind: str, *amounts: float) -> tuple[SkyTexture, ...]:
    return tuple(SkyTexture(kind, CLOUD_PLANE_COUNT, amount) for amount in amounts)


# Each level of a kind is the same cloud field, grown further, so that two neighbors can be cross-faded.
CIRRUS_LEVELS = _list_cloud_levels("cirrus", 0.3, 0.65, 1)
CUMULUS_LEVELS = _list_cloud_levels("cumulus", 0.1, 0.22, 0.35, 0.5, 0.62, 0.74, 0.86, 1)
STORM_LEVELS = _list_cloud_levels("storm", 0.2, 0.4, 0.6, 0.8, 1)
NIGHT_SKY = SkyTexture("night", 4)
MIST = SkyTexture("mist", 1, bottom=-90)
WAVES = SkyTexture("waves", 2, top=0, bottom=-90)
SKY_TEXTURES = (*CIRRUS_LEVELS, *CUMULUS_LEVELS, *STORM_LEVELS, NIGHT_SKY, MIST, WAVES)


def sample_texture(texture: SkyTexture, view: View) -> Plane:
    """Return the planes of `texture` in `view`, as (plane_count, height, width)."""
    zone = texture.horizon_zone
    if np.abs(view.elevations).max() <= BAND_TOP:
        return _sample_planes(_get_horizon_planes(zone), zone.top, view)
    planes = _sample_planes(_decode_texture(texture), texture.top, view)
    zone_view = view.clip_rows(HORIZON_ZONE_TOP, -HORIZON_ZONE_TOP)
    zone_planes = _sample_planes(_get_horizon_planes(zone), zone.top, zone_view)
    weights = np.interp(np.abs(zone_view.elevations), (BAND_TOP, HORIZON_ZONE_TOP), (1, 0))
    for row, weight in enumerate(weights):
        target = planes[:, zone_view.top - view.top + row]
        target[:] = cv2.addWeighted(zone_planes[:, row], weight, target, 1 - weight, 0)
    return planes


def _sample_planes(planes: Plane, top: float, view: View) -> Plane:
    return np.stack([view.sample_plane(plane, top) for plane in planes])


def _decode_texture(texture: SkyTexture) -> Plane:
    """Return the planes (plane_count, height, width) of one file."""
    with Image.open(SKY_DIRECTORY / texture.file_name) as image:
        return np.asarray(image).reshape(texture.plane_count, -1, image.width)


# Only these are kept, at 80 MB in all. The rest of a sphere decodes in a fraction of its frame's time.
_get_horizon_planes = cache(_decode_texture)


def preload_textures() -> None:
    """Decode every texture that a band needs, so that a moving control never waits for one."""
    for texture in SKY_TEXTURES:
        _get_horizon_planes(texture.horizon_zone)
