"""The layers of a landscape, which the compositor lights: baked for a scene, or estimated for a photo."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np

from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

DIRECT_LIGHT_ELEVATIONS = (4.0, 22.0, 55.0)  # degrees; the sun of DIRECT_LOW, DIRECT_MIDDLE and DIRECT_HIGH
MAX_DIRECT_LIGHT = 1.25  # backlit leaves and bounced light can exceed 1
MAX_SHADOW_ELEVATION = 64.0  # degrees; above the highest sun, so that a pixel can be in shadow all day
MAX_REFLECTION_OFFSET = 40.0  # degrees
MAX_EMISSION = 4.0
SUN_DRIFT = 0.02  # degrees of azimuth per squared degree of elevation


class Layer(IntEnum):
    """The planes of `LandLayers.planes`. Below, `v` is a plane's value divided by 255.

    The light that leaves a pixel is `albedo * (ambient * sky_light + direct * sunlight) + emission`.
    At a silhouette, every plane but SKY describes the land's part of the pixel. They are unused in the sky.
    """

    ALBEDO_RED = 0  # albedo is v²; for water, that of its body, bed and foam, without any reflection
    ALBEDO_GREEN = 1
    ALBEDO_BLUE = 2
    AMBIENT = 3  # v²: 1 on open, level ground; includes occlusion and bounced sky light
    # Direct light is MAX_DIRECT_LIGHT * v²: the cosine of the sun's incidence, times the shadows that remain
    # once the sun is above SHADOW_ELEVATION, such as those of overhangs.
    DIRECT_LOW = 4
    DIRECT_MIDDLE = 5
    DIRECT_HIGH = 6
    SHADOW_ELEVATION = 7  # MAX_SHADOW_ELEVATION * v²: the pixel is in shadow while the sun is below that
    SKY = 8  # v: the fraction of the pixel that is sky
    SNOW_RETENTION = 9  # v: 1 where snow settles first, and 0 on walls, under cover, on water and on lava
    PUDDLE = 10  # v: 0 where rain leaves no film, about 0.4 on level hard ground, and up to 1 in its hollows
    WATER = 11  # v: the fraction of the pixel that is open water
    REFLECTANCE = (
        12  # v: the weight of the reflection in calm water, which includes WATER and the Fresnel term
    )
    # With s = (value - 128) / 127, a pixel at elevation -e reflects the pixel of its own column that is at
    # elevation e + MAX_REFLECTION_OFFSET * s * |s|. That includes ripples, and the parallax of near objects.
    REFLECTION_OFFSET = 13
    EMISSION_RED = 14  # MAX_EMISSION * v³ at night: lava, windows and lamps, and the surfaces that they light
    EMISSION_GREEN = 15
    EMISSION_BLUE = 16


@dataclass(frozen=True)
class SceneProperties:
    """The constants of a landscape.

    Attributes:
        sunrise_azimuth: Where the sun meets the horizon, in degrees.
        sun_drift_sign: -1 if the sun moves left as it climbs, else 1.
        fog_distance: The distance in meters of the middle ground, to which fog is scaled.
        visibility: The extinction distance in meters of the haze in neutral daylight.
        exposure: A multiplier of the land's radiance.
        water_roughness: From 0, a mirror, to 1, a sea that reflects only the blurred sky.
        daytime_emission: The fraction of the emission that remains by day: 1 for lava, and 0 for lamps.
        foreground_fog: A multiplier of the fog that veils near land, which a dark photo shows more.
        bounce_light: How much the light that thick fog or snow cover scatters brightens bare land.
        is_interior: Whether the viewer is indoors, where rain and snow fall only beyond the windows.
        has_photo_shadows: Whether DIRECT_HIGH has a photo's hard shadows, which must not show under clouds.
    """

    sunrise_azimuth: float
    sun_drift_sign: int
    fog_distance: float
    visibility: float
    exposure: float = 1
    water_roughness: float = 0
    daytime_emission: float = 0
    foreground_fog: float = 1
    bounce_light: float = 0
    is_interior: bool = False
    has_photo_shadows: bool = False

    def compute_sun_azimuth(self, elevation: float) -> float:
        """Return the azimuth of the sun at `elevation`, in degrees. The shadows are baked along this path."""
        return self.sunrise_azimuth + self.sun_drift_sign * SUN_DRIFT * max(elevation, 0) ** 2


@dataclass(frozen=True, eq=False)
class LandLayers:
    """A landscape in one view. Both arrays are C-contiguous.

    Attributes:
        view: The pixel grid.
        planes: (len(Layer), height, width).
        distance: Meters from the viewer to the land or to the surface of the water, (height, width). It is
            positive and finite everywhere.
        properties: The landscape's constants.
    """

    view: View
    planes: Plane
    distance: FloatArray
    properties: SceneProperties

    def get_layers(self, view: View) -> "LandLayers":
        """Return a copy of the columns of `view`, which has the same rows. This makes it a `Landscape`."""
        left = (view.left - self.view.left) % view.sphere_width
        columns = np.s_[..., left : left + view.width]
        return LandLayers(view, self.planes[columns].copy(), self.distance[columns].copy(), self.properties)

    @staticmethod
    def create_planes(view: View) -> Plane:
        """Return planes for `view` with no light, sky, water or emission."""
        planes = np.zeros((len(Layer), view.height, view.width), np.uint8)
        planes[Layer.REFLECTION_OFFSET] = 128
        return planes


class Landscape(Protocol):
    """A built-in scene or the user's photo. It is hashable, and its layers in a view never change."""

    def get_layers(self, view: View) -> LandLayers:
        """Return the layers in `view`. A large image is requested in several views of its full height."""
