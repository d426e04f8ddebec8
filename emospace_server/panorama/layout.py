"""The layout of an input image: from the user's override, else its GPano metadata, else its pixels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from PIL import Image

from emospace_server.core.geometry import BAND_FOV, SPHERE_FOV, FieldOfView, Placement
from emospace_server.errors import InputError
from emospace_server.panorama import detection, xmp
from emospace_server.panorama.cubemaps import validate_cubemap_size
from emospace_server.panorama.decoding import BAND_MIN_ASPECT, decode_image, get_xmp_packet, open_image
from emospace_server.recipe import Projection, ProjectionOverride

PHOTO_VERTICAL_DEGREES = 60
PERSPECTIVE_PROJECTIONS = ("cylinder", "flat")  # a row's height is the tangent of its elevation
OVERRIDE_HINT = "Set its projection or field of view to change that."
CLI_OVERRIDE_HINT = "Pass --projection or --fov to change that."
PROJECTION_NAMES: dict[Projection, str] = {
    "equirect": "an equirectangular panorama",
    "cylinder": "a cylindrical panorama",
    "flat": "a flat photo",
    "cubemap": "a cubemap",
    "stereo-tb": "a top-bottom stereo pair (the top eye is used)",
    "stereo-sbs": "a side-by-side stereo pair (the left eye is used)",
}


@dataclass(frozen=True)
class Layout:
    """How an image maps to the sphere.

    Attributes:
        projection: The image's projection. Each eye of a stereo pair is equirectangular.
        placement: The angles that the image, or one eye, spans before it is leveled.
        is_unmeasured: Nothing indicates the angles, so the image is shown as it is, about 60° high.
        pose: The camera's (pitch, roll) in degrees, from GPano.
        notes: What was assumed, for the user.
    """

    projection: Projection
    placement: Placement
    is_unmeasured: bool = False
    pose: tuple[float, float] = (0, 0)
    notes: tuple[str, ...] = ()


def resolve_layout(image: Image.Image, xmp_packet: bytes, override: ProjectionOverride) -> Layout:
    """Determine the layout of `image`. Raise `InputError` if `override` does not fit its shape."""
    projection, fov = override.projection, override.fov
    recorded = xmp.parse_geometry(xmp_packet, image.size)
    projection = projection or (recorded.projection if recorded else detection.detect_packing(image))
    if projection == "cubemap" and (not fov or fov.allows_sphere):
        validate_cubemap_size(image.size)
        layout = Layout("cubemap", Placement(fov=SPHERE_FOV))
        return replace(layout, notes=(_describe_layout(layout, override),))
    if projection == "cubemap":  # it was detected, and `fov` contradicts that
        projection = None
    if projection and projection.startswith("stereo"):
        image = crop_first_eye(image, projection)
        recorded = xmp.parse_geometry(xmp_packet, image.size)
    surface = projection if projection in PERSPECTIVE_PROJECTIONS else "equirect"
    if recorded and recorded.projection != surface:
        recorded = None
    if fov:
        layout = Layout(
            projection or "equirect", _create_placement(image, surface, fov.horizontal, fov.vertical)
        )
    elif recorded:
        layout = Layout(projection or "equirect", recorded.placement)
    else:
        layout = _infer_layout(image, projection)
    notes = []
    if not (recorded and layout.projection == surface and override == ProjectionOverride()):
        notes.append(_describe_layout(layout, override))
    if recorded and any(recorded.pose):
        layout = replace(layout, pose=recorded.pose)
        notes.append("The image is leveled by its GPano pose: pitch {:g}°, roll {:g}°.".format(*layout.pose))
    return replace(layout, notes=tuple(notes))


def validate_override(data: bytes, override: ProjectionOverride) -> None:
    """Raise `InputError` if `override` does not fit the image file `data`, before a model is loaded."""
    if override.projection or override.fov:
        with open_image(data) as image:
            xmp_packet = get_xmp_packet(image)
        resolve_layout(decode_image(data), xmp_packet, override)


def crop_first_eye(image: Image.Image, projection: Projection) -> Image.Image:
    """Return the top half of a "stereo-tb" image, or the left half of a "stereo-sbs" one."""
    width, height = image.size
    size = (width, max(1, height // 2)) if projection == "stereo-tb" else (max(1, width // 2), height)
    return image.crop((0, 0, *size))


def replace_override_hint(notes: Iterable[str], hint: str = CLI_OVERRIDE_HINT) -> list[str]:
    """Return `notes` with `hint`, which names an interface's own options, instead of `OVERRIDE_HINT`."""
    return [note.replace(OVERRIDE_HINT, hint) for note in notes]


def _infer_layout(image: Image.Image, projection: Projection | None) -> Layout:
    """Infer the angles of an image, or of one eye, from its shape and its edges."""
    aspect = image.width / image.height
    horizontal = min(PHOTO_VERTICAL_DEGREES * aspect, 360)
    match projection:
        case "stereo-tb" | "stereo-sbs":  # frames of stereo video often squeeze each eye
            if detection.has_aspect(image.size, 2) or detection.has_matching_sides(image):
                return Layout(projection, Placement(fov=SPHERE_FOV))
            horizontal = 180 if detection.has_aspect(image.size, 1) else horizontal  # VR180
        case "cylinder":
            plane_height = 2 * math.degrees(math.tan(math.radians(PHOTO_VERTICAL_DEGREES / 2)))
            horizontal = 360 if detection.has_matching_sides(image) else min(plane_height * aspect, 360)
        case "equirect":
            horizontal = 360 if detection.has_aspect(image.size, 2) else min(180 * aspect, 360)
        case None if detection.is_sphere(image) or (aspect > 2 and detection.has_matching_sides(image)):
            horizontal = 360
        case _:
            horizontal = max(horizontal, BAND_FOV.horizontal) if aspect > BAND_MIN_ASPECT else horizontal
            placement = Placement(fov=FieldOfView(horizontal=horizontal, vertical=horizontal / aspect))
            return Layout("flat", placement, is_unmeasured=True)
    projection = projection or "equirect"
    return Layout(projection, _create_placement(image, projection, horizontal))


def _create_placement(
    image: Image.Image, projection: Projection, horizontal: float, vertical: float | None = None
) -> Placement:
    """Derive `vertical` from the aspect ratio if it is None, and find the horizon of a 360° crop."""
    vertical = vertical or _compute_vertical_degrees(image.size, projection, horizontal)
    is_circle = projection not in PERSPECTIVE_PROJECTIONS and horizontal == 360 and vertical < 180
    return Placement(
        fov=FieldOfView(horizontal=horizontal, vertical=vertical),
        elevation=detection.estimate_elevation(image, vertical) if is_circle else 0,
    )


def _compute_vertical_degrees(size: tuple[int, int], projection: Projection, horizontal: float) -> float:
    aspect, half_width = size[0] / size[1], math.radians(horizontal / 2)
    if projection in PERSPECTIVE_PROJECTIONS:
        plane_half_width = math.tan(half_width) if projection == "flat" else half_width
        return 2 * math.degrees(math.atan(plane_half_width / aspect))
    if detection.has_aspect(size, horizontal / 180):
        return 180
    if horizontal / aspect > 180:
        raise InputError(
            f"fov {horizontal:g} makes a {size[0]}×{size[1]} image {horizontal / aspect:.0f}° high, "
            "which is more than 180°; give both angles as WIDTHxHEIGHT, or a smaller width"
        )
    return horizontal / aspect


def _describe_layout(layout: Layout, override: ProjectionOverride) -> str:
    name, fov, elevation = (
        PROJECTION_NAMES[layout.projection],
        layout.placement.fov,
        layout.placement.elevation,
    )
    angles = f"{fov.horizontal:.0f}° by {fov.vertical:.0f}°"
    if abs(elevation) >= 1:
        angles += (
            f", from {elevation - fov.vertical / 2:.0f}° to {elevation + fov.vertical / 2:.0f}° in elevation"
        )
    if override.projection == "cubemap" or (override.projection and override.fov):
        return f"The image is read as {name} that spans {angles}."
    return f"The image is read as {name}, and taken to span {angles}. {OVERRIDE_HINT}"
