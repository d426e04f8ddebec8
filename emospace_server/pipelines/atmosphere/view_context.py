"""The arrays of a render that do not depend on the atmosphere."""

from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from emospace_server.panorama.directions import to_directions
from emospace_server.pipelines.atmosphere.array_cache import ArrayCache
from emospace_server.pipelines.atmosphere.kernel.inputs import Surfaces
from emospace_server.pipelines.atmosphere.layers import LandLayers, Landscape, SceneProperties
from emospace_server.pipelines.atmosphere.textures import MIST, WAVES, SkyTexture, sample_texture
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

CREATION_BYTES_PER_PIXEL = 45  # the surfaces, and the temporary arrays that decoding needs

_rotate_view = lru_cache(64)(View.rotate)


@dataclass(frozen=True, eq=False)
class ViewContext:
    """A landscape in one view.

    Attributes:
        heading: The azimuth in degrees of the center of the whole image, of which `view` may be a part.
        sky_view: The rows of `view` down to the horizon.
        low_sky_view: The rows that hold the moon, lightning and the rainbow.
        azimuths: Of each column, in radians.
    """

    view: View
    heading: float
    seed: int
    properties: SceneProperties
    surfaces: Surfaces
    sky_view: View
    low_sky_view: View
    azimuths: FloatArray
    array_cache: ArrayCache

    @classmethod
    def create(
        cls, landscape: Landscape, view: View, heading: float, seed: int, array_cache: ArrayCache
    ) -> "ViewContext":
        array_cache.reserve(CREATION_BYTES_PER_PIXEL * view.width * view.height)
        land = landscape.get_layers(view)
        sky_view = view.clip_rows(90, 0)
        surfaces = _create_surfaces(land, seed)
        azimuths = np.radians(view.azimuths)
        return cls(
            view,
            heading,
            seed,
            land.properties,
            surfaces,
            sky_view,
            view.clip_rows(46, -4),
            azimuths,
            array_cache,
        )

    @property
    def nbytes(self) -> int:
        return sum(getattr(array, "nbytes", 0) for array in self.surfaces)

    def get_texture(self, texture: SkyTexture, rotation: float = 0) -> Plane:
        """Return the planes of `texture` in `sky_view`, centered `rotation` degrees right of the sunrise."""
        view = _rotate_view(self.sky_view, -self.properties.sunrise_azimuth - rotation)
        return self.array_cache.get(sample_texture, texture, view)


def _compute_gradient_weights(elevations: FloatArray) -> FloatArray:
    elevations = elevations.clip(0, 90)
    horizon = np.exp(-elevations / 9.5) * (1 - elevations / 90)
    middle = (1 - horizon) * np.exp(-((elevations / 30) ** 1.6)) * (1 - elevations / 90)
    return np.stack([1 - horizon - middle, middle, horizon], -1)


def _create_surfaces(land: LandLayers, seed: int) -> Surfaces:
    view, elevations = land.view, land.view.elevations
    distance = land.distance / np.float32(land.properties.fog_distance)
    rows = to_directions(0, elevations)
    return Surfaces(
        land=land.planes,
        distance=distance,
        cloud_shadow=_project_cloud_shadows(view, distance, seed),
        mist=sample_texture(MIST, view.rotate(53 * seed))[0],
        waves=sample_texture(WAVES, view),
        elevations=np.column_stack([elevations, rows[:, 1:]]),
        gradient_weights=_compute_gradient_weights(
            np.column_stack([elevations, 0.45 * elevations + 1, 9 - elevations])
        ),
        pixels_per_degree=view.pixels_per_degree,
        horizon_row=view.sphere_width / 4 - view.top,
        dither=_get_dither().take(np.arange(view.width) + view.left, 1, mode="wrap"),
    )


def _project_cloud_shadows(view: View, distance: FloatArray, seed: int) -> Plane:
    """Sample noise at each pixel's position on the ground. The viewer stands in a gap between shadows."""
    size, cell_size = 512, 16
    noise = np.random.default_rng([seed, 8]).uniform(30, 225, (size // cell_size,) * 2)
    noise[15:17, 15:17] = 165
    texture = cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)
    columns = to_directions(view.azimuths, 0)
    scales = 3.5 * cell_size * to_directions(0, view.elevations)[:, 2:]
    shadows = np.empty(distance.shape, np.uint8)
    for rows in (slice(top, top + 64) for top in range(0, view.height, 64)):  # strips stay in the CPU's cache
        radius = np.log1p(1.5 * distance[rows]) * scales[rows]
        x, z = (radius * columns[:, axis] + size / 2 for axis in (0, 2))
        shadows[rows] = cv2.remap(texture, x, z, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    return shadows


@cache
def _get_dither() -> FloatArray:
    """Return offsets that replace rounding, which would leave bands in a dark sky."""
    return 0.999 * np.random.default_rng(0).random((64, 256), np.float32)  # 255 plus any of them is below 256
