"""A landscape with known geometry: level ground, then a lake, then a ring of hills."""

from dataclasses import dataclass

import numpy as np

from emospace_server.pipelines.atmosphere.layers import LandLayers, Layer, SceneProperties

SHADOW_ELEVATION = 16  # degrees; the hills are in shadow until the sun is this high
SHORE_ELEVATION = -18  # the lake is between it and the horizon


@dataclass(frozen=True)
class AnalyticLandscape:
    properties: SceneProperties = SceneProperties(-40, -1, 1500, 25000)  # noqa: RUF009
    emission: int = 0
    puddle: int = 200

    def get_layers(self, view):
        elevation = np.broadcast_to(view.elevations[:, None], (view.height, view.width))
        skyline = 5 + 3 * np.cos(np.radians(4 * view.azimuths))
        is_lake, is_hill = (elevation < 0) & (elevation > SHORE_ELEVATION), elevation >= 0
        planes = LandLayers.create_planes(view)
        planes[: Layer.AMBIENT] = np.where(is_lake, 30, np.array([85, 100, 65])[:, None, None])
        planes[Layer.AMBIENT : Layer.SHADOW_ELEVATION] = np.array([240, 110, 150, 200])[:, None, None]
        planes[Layer.SHADOW_ELEVATION] = 128 * is_hill
        planes[Layer.SKY] = 255 * np.clip((elevation - skyline) * view.pixels_per_degree + 0.5, 0, 1)
        planes[Layer.SNOW_RETENTION] = 255 * ~is_lake
        planes[Layer.PUDDLE] = self.puddle * (elevation <= SHORE_ELEVATION)
        planes[Layer.WATER], planes[Layer.REFLECTANCE] = 255 * is_lake, 170 * is_lake
        planes[Layer.EMISSION_RED] = self.emission * is_hill
        distance = np.minimum(2 / np.maximum(np.sin(np.radians(-elevation)), 1e-6), 2000)
        return LandLayers(view, planes, distance.astype(np.float32), self.properties)
