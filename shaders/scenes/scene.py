"""The type of the `SCENE` constant in each module of definitions/."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from numpy.random import Generator

from .geometry import FloatArray
from .lamps import Lamp
from .scattering import ScatterLayer, Terrain


@dataclass(frozen=True)
class LayerSettings:
    """What a scene's layers need beyond its daylight image. See `SceneProperties` for the first three."""

    sunrise_azimuth: float  # the sun drifts away from the center column as it climbs
    fog_distance: float
    daytime_emission: float = 0
    # The fraction by which distant terrain is lowered around `sunrise_azimuth`, so that a low sun is visible.
    skyline_gap_depth: float = 0
    # Degrees, above 0, added to the elevation at which a low sun lights the land, to clear the skyline.
    sun_lift: float = 2
    puddle_scale: float = 1  # lower for sand and snow, which absorb rain
    # Yields the scene's lamps, which the daylight image lacks.
    lamp_builder: Callable[[Terrain], Iterable[Lamp]] | None = None


@dataclass(frozen=True)
class SceneDefinition:
    """The sun, camera, scatter layers and structures of one built-in scene."""

    sun_angles: tuple[float, float]  # azimuth and elevation, in degrees
    camera_height: float  # meters above the terrain
    max_kilobytes: int  # size limit of the WebP file, which every installation includes
    layer_settings: LayerSettings
    scatter_layers: list[ScatterLayer]
    # Yields the meshes of the scene's structures, in world space and meters.
    structure_builder: Callable[[Generator, Terrain], Iterable[FloatArray]] | None = None
