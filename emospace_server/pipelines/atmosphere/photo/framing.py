"""The views of a photo. They have the framing and the sizes of `Panorama`'s band, sphere and sharp view."""

from dataclasses import dataclass, replace

from emospace_server.core.geometry import BAND_FOV, BAND_SIZE, SPHERE_FOV, SPHERE_SIZE, FieldOfView, Placement
from emospace_server.panorama.projection import MAX_FILLED_SPHERE_WIDTH, PanoramaKind
from emospace_server.pipelines.atmosphere.view import View


@dataclass(frozen=True)
class PhotoFraming:
    """A photo's position on the sphere.

    Attributes:
        kind: How much of the sphere it covers.
        image_size: Its width and height in pixels.
        original: Its `Panorama.placement`.
        leveled: The same, moved vertically so that the photo's horizon is at elevation 0.
    """

    kind: PanoramaKind
    image_size: tuple[int, int]
    original: Placement
    leveled: Placement

    @property
    def wraps(self) -> bool:
        """Whether the photo spans 360°."""
        return self.original.fov.horizontal == 360

    @property
    def native_sphere_width(self) -> int:
        """The width of a sphere with the photo's own resolution."""
        return self.original.compute_sphere_width(self.image_size[0])

    def compute_pixel_box(self, sphere_width: int) -> tuple[int, int, int, int]:
        """Return the leveled photo's (left, top, width, height) in a sphere `sphere_width` wide."""
        left, top, width, height = self.leveled.compute_pixel_box(sphere_width)
        if not self.wraps and max(abs(width - self.image_size[0]), abs(height - self.image_size[1])) <= 1:
            width, height = self.image_size  # resampling by one pixel would only blur it
        return left, top, width, height

    def select_view(self, heading: float, full_sphere: bool, sharp: bool) -> tuple[View, FieldOfView]:
        """Return the view for a viewer who faces `heading` degrees, and the angles to display it at."""
        centered_heading = 0.0
        if self.kind != "sphere":  # as in `Panorama.rotate_to`, it turns only to overlap the band
            max_offset = abs(BAND_FOV.horizontal - self.original.fov.horizontal) / 2
            centered_heading = min(max(self.original.heading, -max_offset), max_offset)
            heading = self.original.heading - centered_heading
        if full_sphere:
            width = self.native_sphere_width
            width = width if self.kind == "sphere" else min(width, MAX_FILLED_SPHERE_WIDTH)
            return View.from_fov(SPHERE_FOV, max(width * sharp, SPHERE_SIZE[0]), heading), SPHERE_FOV
        if sharp and self.kind != "sphere":
            return self._select_whole_photo(heading, centered_heading)
        sphere_width, (width, height) = SPHERE_SIZE[0], BAND_SIZE
        if sharp and round(self.image_size[1] / 3) > height:
            sphere_width, height = self.native_sphere_width, round(self.image_size[1] / 3)
            width = 4 * height
        elif self.kind == "band":  # a long one is enlarged to the band's height
            sphere_width = 2 * round(
                sphere_width / 2 * max(BAND_FOV.vertical / self.original.fov.vertical, 1)
            )
        view = View(
            sphere_width, (sphere_width - width) // 2, (sphere_width // 2 - height) // 2, width, height
        )
        return self._follow_leveling(view.rotate(heading)), BAND_FOV

    def _select_whole_photo(self, heading: float, centered_heading: float) -> tuple[View, FieldOfView]:
        fov, elevation, sphere_width = self.original.fov, self.original.elevation, self.native_sphere_width
        if max(abs(centered_heading), abs(elevation)) < 0.1:
            return View(sphere_width, *self.compute_pixel_box(sphere_width)), fov
        fov = FieldOfView(
            horizontal=min(fov.horizontal + 2 * abs(centered_heading), 360),
            vertical=min(fov.vertical + 2 * abs(elevation), 180),
        )
        view = View.from_fov(fov, min(sphere_width, 2 * MAX_FILLED_SPHERE_WIDTH), heading)
        return self._follow_leveling(view), fov

    def _follow_leveling(self, view: View) -> View:
        """Move `view` vertically with the photo, as far as the sphere allows."""
        before, after = (
            item.compute_pixel_box(view.sphere_width)[1] for item in (self.original, self.leveled)
        )
        return replace(view, top=min(max(view.top + after - before, 0), view.sphere_width // 2 - view.height))
