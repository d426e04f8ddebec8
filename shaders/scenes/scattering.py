"""Distributes mesh instances over the terrain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from .geometry import FloatArray

# The terrain maps cover TERRAIN_MIN_DISTANCE meters to e^TERRAIN_LOG_RANGE times that distance.
TERRAIN_MIN_DISTANCE, TERRAIN_LOG_RANGE = 0.25, 12.4

MeshGenerator = Callable[[Generator, int], FloatArray]


@dataclass(frozen=True)
class ScatterLayer:
    """A mesh generator and the distribution of its instances over the terrain."""

    generator: MeshGenerator
    size_range: tuple[float, float] = (1, 1)  # minimum and maximum, in meters
    density_channel: int = 0  # index, 0 to 3, into the result of the scene's computeDensities()
    density: float = 0  # instances per m² where that channel is 1
    distance_range: tuple[float, float] = (0, 1)  # minimum and maximum, in meters from the camera
    tint: tuple[float, float, float] = (1, 1, 1)
    fixed_instances: Sequence[tuple[float, float, float]] = ()  # each is (azimuth in degrees, distance, size)
    is_floating: bool = False  # place instances at water level instead of on the terrain


@dataclass(frozen=True)
class Terrain:
    """Log-polar maps of the terrain: rows are log distance and columns are azimuth.

    Attributes:
        heights: Height in meters, (H, W).
        horizon_slopes: Steepest line-of-sight slope to the terrain up to each distance, (H, W).
        densities: Four scatter density channels from 0 to 1, (H', W', 4).
        eye_height: The camera's y coordinate, in meters.
    """

    heights: FloatArray
    horizon_slopes: FloatArray
    densities: FloatArray
    eye_height: float

    def get_point(self, x: float, z: float) -> FloatArray:
        """Return the terrain point (3,) at `x` and `z`, in meters."""
        (y,) = sample_polar_map(self.heights, np.arctan2([x], [z]), np.hypot([x], [z]))
        return np.array([x, y, z])

    def get_polar_point(self, azimuth_degrees: float, distance: float) -> FloatArray:
        """Return the terrain point (3,) at an azimuth and a horizontal distance in meters from the camera."""
        return self.get_point(
            distance * np.sin(np.radians(azimuth_degrees)), distance * np.cos(np.radians(azimuth_degrees))
        )


def sample_polar_map(field: FloatArray, azimuth: FloatArray, distance: FloatArray) -> FloatArray:
    """Bilinearly sample a log-polar `field` (H, W) at each `azimuth` (radians) and `distance` (meters)."""
    rows = np.clip(
        np.log(distance / TERRAIN_MIN_DISTANCE) / TERRAIN_LOG_RANGE * field.shape[0] - 0.5,
        0,
        field.shape[0] - 1,
    )
    columns = (azimuth / (2 * np.pi) + 0.5) * field.shape[1] - 0.5
    return np.asarray(ndimage.map_coordinates(field, [rows, columns], order=1, mode="grid-wrap"))


def scatter_instances(layer: ScatterLayer, terrain: Terrain, rng: Generator) -> FloatArray:
    """Sample the instances of `layer` on `terrain`.

    Returns:
        (N, 9): position (3), tint (3), size, yaw and azimuth, in meters and radians.
    """
    min_distance, max_distance = layer.distance_range
    candidate_count = int(layer.density * np.pi * (max_distance**2 - min_distance**2))
    azimuth = rng.uniform(-np.pi, np.pi, candidate_count)
    distance = np.sqrt(rng.uniform(min_distance**2, max_distance**2, candidate_count))
    min_size, max_size = layer.size_range
    local_density = sample_polar_map(terrain.densities[..., layer.density_channel], azimuth, distance)
    size = min_size * (max_size / min_size) ** (rng.random(candidate_count) * (0.6 + 0.4 * local_density))
    # Cull instances far below the horizon: neither they nor their shadows are visible.
    top_slope = (
        sample_polar_map(terrain.heights, azimuth, distance) + 2 * size - terrain.eye_height
    ) / distance
    keep_mask = (rng.random(candidate_count) < local_density) & (
        top_slope > sample_polar_map(terrain.horizon_slopes, azimuth, distance)
    )
    fixed_instances = np.reshape(layer.fixed_instances, (-1, 3)) * [np.pi / 180, 1, 1]
    azimuth, distance, size = np.concatenate(
        [fixed_instances.T, np.stack([azimuth, distance, size])[:, keep_mask]], 1
    )

    x, z = distance * np.sin(azimuth), distance * np.cos(azimuth)
    wave_vectors = rng.normal(0, 0.5, (6, 2)) / max_size
    tint_noise = np.sin(wave_vectors @ [x, z] + rng.uniform(0, 7, (6, 1))).sum(0) / 1.7
    log_tint = (tint_noise + rng.normal(0, 0.6, len(x)))[:, None] * [0.17, 0.1, 0.05]
    tint = layer.tint * np.exp(log_tint + rng.normal(0, 0.14, (len(x), 1)))
    y = np.zeros_like(x) if layer.is_floating else sample_polar_map(terrain.heights, azimuth, distance)
    return np.column_stack([x, y, z, tint, size, rng.uniform(0, 7, len(x)), azimuth])


def duplicate_seam_instances(instances: FloatArray) -> FloatArray:
    """Append a copy, offset by 2π in azimuth, of each of `instances` (N, 9) that may cross the seam."""
    copies = instances[(np.abs(instances[:, 0]) < 1.3 * instances[:, 6]) & (instances[:, 2] < 0)]
    copies[:, 8] -= 2 * np.pi * np.sign(copies[:, 8])
    return np.concatenate([instances, copies])
