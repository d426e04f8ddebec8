"""Angular geometry of panoramas.

Every image is a crop of an equirectangular projection: its rows and columns are evenly spaced in angle.
"""

from emospace_server.utils.frozen_model import FrozenModel

BAND_SIZE = (2048, 512)  # 8.53 pixels per degree on both axes
SPHERE_SIZE = (3072, 1536)  # the same density, so a band is an exact center crop of a sphere


class FieldOfView(FrozenModel):
    """Degrees that a picture spans, centred straight ahead."""

    horizontal: float
    vertical: float


BAND_FOV = FieldOfView(horizontal=240, vertical=60)
SPHERE_FOV = FieldOfView(horizontal=360, vertical=180)


def get_default_fov(size: tuple[int, int]) -> FieldOfView:
    """Return the field of view of a rendered image of `size`: `SPHERE_FOV` if it is 2:1, else `BAND_FOV`."""
    return SPHERE_FOV if size[0] == 2 * size[1] else BAND_FOV


class Placement(FrozenModel):
    """An image's position on the sphere.

    Attributes:
        fov: The angles that the image spans.
        heading: Degrees from straight ahead to the image's center, positive to the right.
        elevation: Degrees from the horizon to the image's center, positive upward.
    """

    fov: FieldOfView
    heading: float = 0
    elevation: float = 0

    @property
    def left(self) -> float:
        """Degrees from the left edge of an equirectangular sphere to the image's left edge."""
        return 180 + self.heading - self.fov.horizontal / 2

    @property
    def top(self) -> float:
        """Degrees from the zenith to the image's top edge."""
        return 90 - self.elevation - self.fov.vertical / 2

    def compute_pixel_box(self, sphere_width: int) -> tuple[int, int, int, int]:
        """Return the image's (left, top, width, height) in the pixels of a sphere `sphere_width` wide."""
        scale = sphere_width / 360
        width, height = (max(1, round(span * scale)) for span in (self.fov.horizontal, self.fov.vertical))
        top = min(round(self.top * scale), sphere_width // 2 - height)
        return round(self.left * scale) % sphere_width, max(top, 0), width, height

    def compute_sphere_width(self, image_width: int) -> int:
        """Return the width of a sphere with the pixel density of an image `image_width` wide placed here."""
        return 2 * round(image_width * 180 / self.fov.horizontal)
