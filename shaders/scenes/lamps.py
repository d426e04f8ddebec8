"""Lamps, which light a scene's layers at night. The daylight image has none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .geometry import MATERIAL_LAMP, Y_AXIS, FloatArray
from .primitives import create_boxes, merge_meshes, revolve_profile

FLAME_COLOR = (1.0, 0.36, 0.07)
TUNGSTEN_COLOR = (1.0, 0.56, 0.2)
WHITE_LIGHT_COLOR = (1.0, 0.8, 0.55)
BRONZE_COLOR = (0.06, 0.04, 0.02)
FIXTURE_COLOR = (0.02, 0.018, 0.016)
MIN_BULB_ANGLE = 0.0007  # radians; the radius of a distant bulb, which keeps it about a pixel wide


@dataclass(frozen=True, eq=False)
class Lamp:
    """A point light, and the mesh of its fixture.

    Attributes:
        position: In world space, (3,).
        color: Linear RGB, whose largest channel is 1.
        intensity: The irradiance at 1 m. A lamp of intensity 0 is seen, but lights nothing.
        radius: The distance in meters within which the irradiance stops rising.
        meshes: The fixture, in world space.
    """

    position: ArrayLike
    color: ArrayLike
    intensity: float
    radius: float = 0.5
    meshes: Sequence[FloatArray] = ()


def create_bulb(position: ArrayLike, color: ArrayLike, intensity: float = 0, size: float = 0.15) -> Lamp:
    """Return a bare bulb of radius `size`, which is enlarged where it would be smaller than a pixel."""
    radius = max(size, MIN_BULB_ANGLE * float(np.linalg.norm(position)))
    angles = np.linspace(0, np.pi, 5)
    sphere = revolve_profile(np.sin(angles), np.cos(angles), color, 6, MATERIAL_LAMP)
    return Lamp(position, color, intensity, 4 * radius, [merge_meshes([sphere], position, scale=radius)])


def create_lantern(base: ArrayLike, post_height: float, intensity: float = 4) -> Lamp:
    """Return a lantern 0.4 m tall, on a post that rises `post_height` meters from `base`."""
    parts = [
        create_boxes(-post_height * Y_AXIS, (0.05, post_height, 0.05), FIXTURE_COLOR),
        revolve_profile([0, 0.1, 0.1], [0, 0, 0.04], FIXTURE_COLOR, 6),
        revolve_profile([0.08, 0.115], [0.04, 0.27], TUNGSTEN_COLOR, 6, MATERIAL_LAMP),
        revolve_profile([0, 0.16, 0.03, 0], [0.27, 0.27, 0.36, 0.42], FIXTURE_COLOR, 6),
    ]
    position = np.asarray(base) + post_height * Y_AXIS
    return Lamp(position + 0.15 * Y_AXIS, TUNGSTEN_COLOR, intensity, 0.7, [merge_meshes(parts, position)])


def create_brazier(base: ArrayLike) -> Lamp:
    """Return a bowl on a stand, 1.1 m tall, with a stack of burning sticks in it."""
    rng = np.random.default_rng(0)
    bowl = revolve_profile(
        [0.3, 0.1, 0.06, 0.1, 0.4, 0.46], [-0.2, 0.15, 0.6, 0.85, 1, 1.12], BRONZE_COLOR, 12
    )
    colors = np.repeat([(1, 0.4, 0.08), (0.9, 0.22, 0.03), (0.5, 0.08, 0.01)], 5, 0)
    stick = revolve_profile([0.07, 0.08, 0.04, 0], [0, 0.25, 0.5, 0.75], colors, 5, MATERIAL_LAMP)
    sticks = [
        merge_meshes([stick], (x, 1.05, z), pitch=-50 * z, roll=50 * x, scale=rng.uniform(0.55, 1))
        for x, z in rng.uniform(-0.26, 0.26, (12, 2))
    ]
    return Lamp(np.asarray(base) + 1.8 * Y_AXIS, FLAME_COLOR, 14, 1.2, [merge_meshes([bowl, *sticks], base)])
