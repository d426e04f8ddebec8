"""Seeded, branching lightning bolts."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from emospace_server.panorama.directions import to_directions
from emospace_server.pipelines.atmosphere.colors import smoothstep
from emospace_server.pipelines.atmosphere.strokes import draw_strokes
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

# Degrees from the center of the view, in order of appearance: the bolts by day, and then those at night.
BOLT_OFFSETS = (24.0, -30.0, 76.0, -88.0, 104.0, -14.0, 88.0, -78.0, 22.0, -104.0)
BOLT_ONSETS = (0.1, 0.4, 0.55, 0.6, 0.6)  # the values of `lightning` at which a set's bolts start to appear
BOLT_RANKS = (0, 1, 2, 0.5, 2)  # a bolt of a higher rank is farther away, and so shorter and fainter
BOLT_TOP = 28.0  # elevation in degrees, where a bolt leaves the clouds
STEP_LENGTH = 0.42  # degrees
GLOW_RINGS = ((3.0, 0.34), (8.0, 0.17), (22.0, 0.085))  # radius relative to the channel's, and opacity


def compute_bolt_strengths(lightning: float, sun_elevation: float) -> list[float]:
    """Return the brightness of each bolt, from 0 to 1. Night has its own set, so that storms differ."""
    set_weights = smoothstep(-9, -5, sun_elevation), smoothstep(-4, -8, sun_elevation)
    return [
        weight * smoothstep(start, start + 0.4, lightning) for weight in set_weights for start in BOLT_ONSETS
    ]


@lru_cache(64)
def get_bolt_azimuth(heading: float, seed: int, index: int) -> float:
    """Return the azimuth of bolt `index`, in degrees, for a viewer who faces `heading`."""
    return heading + BOLT_OFFSETS[index] + float(np.random.default_rng([seed, 5, index]).uniform(-9, 9))


def get_bolt_rank(index: int) -> float:
    """Return the entry of BOLT_RANKS for bolt `index` of either set."""
    return BOLT_RANKS[index % len(BOLT_RANKS)]


def draw_bolt(view: View, heading: float, seed: int, index: int) -> Plane:
    """Draw one bolt with its glow. The plane is the square root of its radiance."""
    rng = np.random.default_rng([seed, 6, index])
    rank = get_bolt_rank(index)
    start = np.array([get_bolt_azimuth(heading, seed, index), BOLT_TOP - 2 * rank])
    channels = list(_grow_channel(rng, start, rng.normal(0, 0.2), 1 - 0.15 * rank, 90, depth=0))
    starts, ends = (
        np.concatenate([to_directions(*points[part].T) for points, _ in channels])
        for part in (slice(-1), slice(1, None))
    )
    strength = np.concatenate([strengths[1:] for _, strengths in channels])
    # The top fades into the clouds.
    opacity = strength**0.6 * np.clip((start[1] + 1 - np.degrees(np.arcsin(starts[:, 1]))) / 4, 0, 1)
    radius = 0.075 + 0.135 * strength
    radiance = draw_strokes(view, starts, ends, radius, 1.2 * opacity).astype(np.float32) ** 2
    for scale, ring_opacity in GLOW_RINGS:
        stride = round(scale / 5)
        ring = (starts[::stride], ends[::stride], scale * radius[::stride], ring_opacity * opacity[::stride])
        radiance += draw_strokes(view, *ring).astype(np.float32) ** 2
    return np.asarray(np.sqrt(radiance).clip(0, 255), np.uint8)


def _grow_channel(
    rng: np.random.Generator, start: FloatArray, angle: float, strength: float, step_count: int, depth: int
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield the points (n, 2) and strengths (n,) of a channel `angle` radians from down, and its forks."""
    # Kinks at several scales, as in a stepped leader.
    kinks = sum(
        np.repeat(rng.normal(0, spread, step_count), run)[:step_count]
        for run, spread in ((1, 0.42), (3, 0.33), (8, 0.27))
    )
    angles = angle * np.linspace(1, 0.55, step_count) + kinks
    points = start + STEP_LENGTH * np.cumsum([[0, 0], *np.c_[np.sin(angles), -np.cos(angles)]], 0)
    points = points[points[:, 1] > -1]
    strengths = strength * np.linspace(1, 0.25 if depth else 0.85, len(points))
    yield points, strengths
    if depth < 2 and len(points) > 6:
        for fork in rng.integers(2, int(0.75 * len(points)), 3 if depth else 8):
            fork_angle = 0.6 * angle + rng.choice([-1, 1]) * rng.uniform(0.5, 1.15)
            fork_steps = int(step_count * rng.uniform(0.15, 0.45)) + 2
            fork_strength = strengths[fork] * rng.uniform(0.25, 0.5)
            yield from _grow_channel(rng, points[fork], fork_angle, fork_strength, fork_steps, depth + 1)
