"""Training examples from the built-in scenes, whose layers are exact labels."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from emospace_server.atmosphere import Atmosphere
from emospace_server.core.geometry import SPHERE_FOV
from emospace_server.pipelines.atmosphere.colors import smoothstep
from emospace_server.pipelines.atmosphere.compositor import render_view
from emospace_server.pipelines.atmosphere.layers import LandLayers, Landscape, Layer
from emospace_server.pipelines.atmosphere.photo.channels import Channel
from emospace_server.pipelines.atmosphere.photo.filters import blur
from emospace_server.pipelines.atmosphere.view import FloatArray, View
from emospace_server.training.photo import augmentation
from emospace_server.training.photo.regions import PhotoExample

SPHERE_VIEW = View.from_fov(SPHERE_FOV, 2048)
MAX_DISTANCE = 5000.0  # meters; beyond it, neither a photo nor fog shows any difference


def render_examples(
    landscape: Landscape, atmosphere_count: int, photos: Sequence[PhotoExample], rng: Generator
) -> Iterator[PhotoExample]:
    """Yield a wide view and three views of the skyline in each atmosphere. Some get a sky from `photos`."""
    targets = compute_targets(landscape.get_layers(SPHERE_VIEW))
    skies = [photo for photo in photos if augmentation.count_sky_rows(photo) > len(photo.pixels) / 4]
    for seed in range(atmosphere_count):
        image = render_view(landscape, SPHERE_VIEW, sample_atmosphere(rng), seed)
        sphere = PhotoExample(np.asarray(image), targets)
        wide = augmentation.crop_example(sphere, augmentation.WIDE_SIZE, rng.uniform(0.3, 0.9), rng, 0.5)
        yield augmentation.jitter_colors(wide, rng)
        for _ in range(3):
            scale, center_row = rng.uniform(0.14, 0.28), rng.uniform(0.43, 0.52)
            close = augmentation.crop_example(sphere, augmentation.SQUARE_SIZE, scale, rng, center_row)
            if skies and rng.random() < 0.5:
                close = augmentation.replace_sky(close, skies[rng.integers(len(skies))])
            if rng.random() < 0.3:
                close = augmentation.add_pylons(close, rng)
            yield augmentation.jitter_colors(close, rng)


def sample_atmosphere(rng: Generator) -> Atmosphere:
    """Return weather that is typical of photos: mostly daylight, with a visible skyline."""
    return Atmosphere(
        sun_elevation=rng.uniform(-6, 10) if rng.random() < 0.35 else rng.uniform(10, 60),
        cloud_cover=rng.random(),
        cirrus=rng.random(),
        haze=0.6 * rng.random() ** 2,
        fog=0.3 * rng.random() ** 4,
        storm=0.6 * rng.random() ** 6,
    )


def compute_targets(layers: LandLayers) -> FloatArray:
    """Return the targets (H, W, len(Channel)) of `layers`."""
    sky, water = (layers.planes[layer] / np.float32(255) for layer in (Layer.SKY, Layer.WATER))
    log_distance = np.log(np.minimum(layers.distance, MAX_DISTANCE))
    # The slope of the terrain along each column, smoothed over grass and pebbles.
    distance, elevations = np.exp(blur(log_distance, 3)), np.radians(layers.view.elevations)[:, None]
    rise, run = (np.gradient(distance * function(elevations), axis=0) for function in (np.sin, np.cos))
    is_level = smoothstep(0.6, 0.25, np.abs(rise) / (np.abs(run) + 1e-6)) * (elevations < 0)
    land = 1 - sky
    # The blur hides small objects, so level ground near the horizon is uncertain.
    ground = (
        np.where((is_level > 0.1) & (elevations > -0.08) & (water < 0.5), np.nan, is_level)
        * land
        * (1 - water)
    )
    targets = np.full((*sky.shape, len(Channel)), np.nan, np.float32)
    targets[(sky > 0.9) | (water > 0.9)] = 0  # the layers do not tell foliage from structures
    targets[..., : Channel.FOLIAGE] = np.dstack([sky, water * land, ground, np.zeros_like(sky)])
    targets[..., Channel.LOG_DISTANCE] = np.where(sky < 0.9, log_distance, np.nan)
    return targets
