"""Seeded stars, rain, snow, fireflies and embers. Each function draws one plane of opacity.

A plane does not depend on the atmosphere. Planes are faded in and out, so no particle moves or flickers while
a control does.
"""

import numpy as np

from emospace_server.panorama.directions import to_directions
from emospace_server.pipelines.atmosphere.strokes import draw_strokes
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

WIND_SLANTS = (0.08, 0.32, 0.62)  # horizontal over vertical speed of rain, from calm to a gale


def draw_stars(view: View, seed: int, tier: int) -> Plane:
    """Draw the bright blue-white stars (`tier` 0), the warm ones (1), or the many faint ones (2)."""
    rng = np.random.default_rng([seed, 0, tier])
    azimuth, elevation = _scatter_particles(rng, (2600, 500, 26000)[tier], 0, 90)
    magnitude = rng.random(len(azimuth)) ** (7 if tier < 2 else 3)
    opacity = (0.36 + 0.8 * magnitude if tier < 2 else 0.2 + 0.3 * magnitude) * np.minimum(elevation / 9, 1)
    directions = to_directions(azimuth, elevation)
    return draw_strokes(view, directions, directions, 0.11 + 0.1 * magnitude * (tier < 2), opacity)


def draw_rain(view: View, seed: int, is_heavy: bool, slant: float) -> Plane:
    """Draw streaks at many distances, in gusts: near ones are long, wide and few."""
    rng = np.random.default_rng([seed, 1, is_heavy])
    azimuth, elevation = _scatter_particles(rng, 24000 if is_heavy else 9000, -90, 90)
    nearness = rng.random(len(azimuth)) ** (5 if is_heavy else 3)
    gusts = np.sin(np.radians(9 * azimuth - 5 * elevation) + 2 * np.sin(np.radians(4 * azimuth + seed)))
    opacity = rng.uniform(0.3, 1, len(azimuth)) * (0.75 + 0.25 * gusts)
    length = (1.3 + 4.5 * nearness) * (1.3 if is_heavy else 1)
    slants = slant + rng.normal(0, 0.02, len(azimuth))
    return _draw_falling(view, azimuth, elevation, length, slants, 0.075 + 0.1 * nearness, opacity)


def draw_snow(view: View, seed: int, is_heavy: bool, slant: float) -> Plane:
    """Draw flakes that the wind blurs into short streaks. The nearest are large and out of focus."""
    rng = np.random.default_rng([seed, 2, is_heavy])
    azimuth, elevation = _scatter_particles(rng, 42000 if is_heavy else 9000, -90, 90)
    radius = np.minimum((0.085 if is_heavy else 0.12) * rng.uniform(1e-3, 1, len(azimuth)) ** -0.36, 0.8)
    opacity = rng.uniform(0.55, 1.1, len(azimuth)) * np.minimum(0.3 / radius, 1)
    length = radius * rng.uniform(0.5, 1.5, len(azimuth)) * (0.5 + 7 * slant**2)
    slants = 3 * slant + rng.normal(0, 0.3, len(azimuth))
    return _draw_falling(view, azimuth, elevation, length, slants, radius, opacity)


def draw_fireflies(view: View, seed: int, is_halo: bool) -> Plane:
    """Draw the cores of fireflies, or their halos."""
    rng = np.random.default_rng([seed, 3])
    azimuth, elevation = rng.uniform(-180, 180, 800), rng.normal(-7, 9, 800)
    radius, opacity = 0.13 + 0.3 * rng.random(800) ** 5, rng.uniform(0.45, 1.2, 800)
    directions = to_directions(azimuth, elevation)
    return draw_strokes(view, directions, directions, radius * (3.6 if is_halo else 1), opacity)


def draw_embers(view: View, seed: int, is_halo: bool) -> Plane:
    """Draw the cores of sparks that swirl upward, or their halos."""
    rng = np.random.default_rng([seed, 4])
    azimuth, elevation = rng.uniform(-180, 180, 1700), rng.normal(-8, 19, 1700).clip(-80, 80)
    nearness, opacity = rng.random(1700) ** 5, rng.uniform(0.35, 1.2, 1700)
    slants = 0.7 + 0.8 * np.sin(np.radians(5 * azimuth + 6 * elevation)) + rng.normal(0, 0.35, 1700)
    radius = (0.1 + 0.13 * nearness) * (3.2 if is_halo else 1)
    return _draw_falling(view, azimuth, elevation, 0.15 + 1.3 * nearness, slants, radius, opacity)


def draw_driven_embers(view: View, seed: int, is_halo: bool) -> Plane:
    """Draw the cores of sparks that a gale drives sideways in long streaks, or their halos."""
    rng = np.random.default_rng([seed, 7])
    azimuth, elevation = rng.uniform(-180, 180, 1500), rng.normal(-9, 15, 1500).clip(-70, 70)
    nearness, opacity = rng.random(1500) ** 6, rng.uniform(0.25, 1.05, 1500)
    slants = -3.2 + 1.3 * np.sin(np.radians(4 * azimuth + 5 * elevation)) + rng.normal(0, 0.6, 1500)
    radius = (0.07 + 0.08 * nearness) * (3.6 if is_halo else 1)
    return _draw_falling(view, azimuth, elevation, 0.45 + 3 * nearness, slants, radius, opacity)


def _scatter_particles(
    rng: np.random.Generator, count: int, bottom: float, top: float
) -> tuple[FloatArray, FloatArray]:
    """Return azimuths and elevations that are uniform over the sphere between two elevations."""
    heights = rng.uniform(np.sin(np.radians(bottom)), np.sin(np.radians(top)), count)
    return rng.uniform(-180, 180, count).astype(np.float32), np.degrees(np.arcsin(heights), dtype=np.float32)


def _draw_falling(
    view: View,
    azimuth: FloatArray,
    elevation: FloatArray,
    length: FloatArray,
    slant: FloatArray,
    radius: FloatArray,
    opacity: FloatArray,
) -> Plane:
    """Draw streaks `length` degrees long on the horizon. They foreshorten to dots at the poles."""
    cosine = np.cos(np.radians(elevation))
    drop = length / np.hypot(1, slant)
    ends = to_directions(azimuth - drop * slant, elevation - drop * cosine)
    return draw_strokes(view, to_directions(azimuth, elevation), ends, radius, opacity)
