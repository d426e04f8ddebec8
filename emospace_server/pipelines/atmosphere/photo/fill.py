"""The land outside a partial photo: its blurred mirror image, under a skyline that sinks to distant hills."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emospace_server.pipelines.atmosphere.colors import mix, smoothstep
from emospace_server.pipelines.atmosphere.layers import LandLayers, Layer
from emospace_server.pipelines.atmosphere.photo.filters import blur, inpaint, to_bytes
from emospace_server.pipelines.atmosphere.photo.sampling import PhotoTile, reflect_indices
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

FILL_SPHERE_WIDTH = 512
SKYLINE_SPAN = 35.0  # degrees from the photo's side at which the skyline no longer depends on that side


@dataclass(frozen=True, eq=False)
class PhotoFill:
    """A smooth landscape over the whole sphere.

    Attributes:
        planes: (H, W, len(Layer)). The SKY plane is unused.
        log_distance: (H, W).
        skyline: (1, W, 2): the elevation where the sky starts, and the width of that edge, in degrees.
    """

    planes: Plane
    log_distance: FloatArray
    skyline: FloatArray

    @classmethod
    def from_photo(cls, photo: LandLayers) -> "PhotoFill":
        """Extend `photo`, whose view is exactly the photo in a sphere FILL_SPHERE_WIDTH wide."""
        view, sky = photo.view, photo.planes[Layer.SKY] / np.float32(255)
        values = np.dstack([*(photo.planes / np.float32(255)), np.log(photo.distance)])
        # Under the sky, each layer continues the land's top row.
        values = inpaint(values, (1 - sky) ** 2 + np.float32(1e-4))
        # The photo is centered, so that the farthest columns on both sides meet at the array's edges.
        margin = (view.sphere_width - view.width) // 2
        columns, rows = np.arange(view.sphere_width) - margin, np.arange(view.sphere_width // 2) - view.top
        side_distance, end_distance = (
            np.maximum(-indices, indices - count + 1).clip(0) / view.pixels_per_degree
            for indices, count in ((columns, view.width), (rows, view.height))
        )
        mirror = reflect_indices(columns, view.width)
        far_distance = max(side_distance[0], 1e-3)
        remoteness = smoothstep(0, min(far_distance, 2 * SKYLINE_SPAN), side_distance)
        extended = _extend(values[rows.clip(0, view.height - 1)][:, mirror], remoteness, end_distance)
        skyline = _extend_skyline(
            view, sky, mirror, smoothstep(0, min(far_distance, SKYLINE_SPAN), side_distance)
        )
        if photo.properties.is_interior:
            skyline[..., 0] = 360
        extended, skyline = (np.roll(array, view.left - margin, 1) for array in (extended, skyline))
        return cls(to_bytes(extended[..., :-1]), np.ascontiguousarray(extended[..., -1]), skyline)

    def sample_view(self, view: View) -> tuple[Plane, FloatArray]:
        """Return the planes and the distance in `view`."""
        columns, size = range(view.left, view.left + view.width), (view.sphere_width, view.sphere_width // 2)
        tile = PhotoTile(size, True, columns, range(view.top, view.top + view.height))
        planes = np.stack([tile.sample_image(self.planes[..., layer]) for layer in Layer])
        skyline = PhotoTile((view.sphere_width, 1), True, columns, range(1)).sample_field(self.skyline)
        half_width = np.maximum(skyline[..., 1], 0.7 / view.pixels_per_degree)
        planes[Layer.SKY] = to_bytes(
            smoothstep(-half_width, half_width, view.elevations[:, None] - skyline[..., 0])
        )
        return planes, np.exp(tile.sample_field(self.log_distance))


def _blur_columns(values: FloatArray, sigma: float) -> FloatArray:
    """Blur around the sphere by `sigma` columns."""
    frequencies = np.fft.rfftfreq(values.shape[1]).astype(np.float32)[:, None]
    spectrum = np.fft.rfft(values, axis=1) * np.exp(-2 * (np.pi * sigma * frequencies) ** 2)
    return np.asarray(np.fft.irfft(spectrum, values.shape[1], axis=1), np.float32)


def _extend(mirrored: FloatArray, remoteness: FloatArray, end_distance: FloatArray) -> FloatArray:
    """Blur `mirrored` more with each column's `remoteness`, and to one value at each pole."""
    extended = mix(_blur_columns(mirrored, 3), _blur_columns(mirrored, 20), np.sqrt(remoteness)[:, None])
    end_weight = smoothstep(0, min(40, max(end_distance[[0, -1]].min(), 1)), end_distance)[:, None, None]
    extended = mix(extended, _blur_columns(mirrored, 20), np.sqrt(end_weight))
    return blur(mix(extended, mirrored.mean(1, keepdims=True), end_weight), 0.6)


def _extend_skyline(
    view: View, sky: FloatArray, mirror: NDArray[np.int_], remoteness: FloatArray
) -> FloatArray:
    top = float(view.elevations[0])
    elevations = top - sky.sum(0) / view.pixels_per_degree + 6 * (1 - sky[0]) * (1 - sky.mean(0))
    mirrored = _blur_columns(elevations[None, mirror, None], 1.5)[0, :, 0]
    noise = np.random.default_rng(0).standard_normal((1, len(mirror), 1), np.float32)
    hills = (2.5 * _blur_columns(noise, 9) + 0.25 * _blur_columns(noise, 1.5))[0, :, 0]
    base = max(float(np.quantile(elevations, 0.25)), 0.5)
    skyline = mix(mirrored, base + 0.4 + hills * (1 + min(base, 20) / 5), remoteness).clip(0)
    # Land that the photo's top edge cuts off has no known outline, so it fades out.
    return np.dstack([skyline, 0.12 + 4 * smoothstep(top - 8, top + 4, skyline)])
