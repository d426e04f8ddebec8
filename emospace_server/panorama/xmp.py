"""XMP metadata: Google's photo sphere (GPano) properties, and the recipe in formats without text chunks."""

import math
from contextlib import suppress
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from emospace_server.core.geometry import SPHERE_FOV, FieldOfView, Placement
from emospace_server.recipe import Projection

GPANO_NAMESPACE = "http://ns.google.com/photos/1.0/panorama/"
EMOSPACE_NAMESPACE = "urn:emospace:1/"
CROP_PROPERTIES = (
    "FullPanoWidthPixels",
    "FullPanoHeightPixels",
    "CroppedAreaLeftPixels",
    "CroppedAreaTopPixels",
    "CroppedAreaImageWidthPixels",
    "CroppedAreaImageHeightPixels",
)
VIEW_PROPERTIES = (
    "PoseHeadingDegrees",  # `InitialViewHeadingDegrees` is a compass heading, so it depends on this
    "InitialViewHeadingDegrees",
    "InitialViewPitchDegrees",
    "InitialViewRollDegrees",
    "InitialHorizontalFOVDegrees",
    "InitialVerticalFOVDegrees",
)
PROJECTIONS_BY_TYPE: dict[str, Projection] = {"equirectangular": "equirect", "cylindrical": "cylinder"}
MIN_TILT_DEGREES = 0.1  # a smaller tilt is not worth the blur of resampling

ViewProperties = tuple[tuple[str, float], ...]
"""The (name, value) of each of `VIEW_PROPERTIES` that a file has."""


@dataclass(frozen=True)
class RecordedGeometry:
    """What GPano metadata records: the projection, the crop, and the camera's (pitch, roll) in degrees."""

    projection: Projection
    placement: Placement
    pose: tuple[float, float]


def create_packet(
    size: tuple[int, int], placement: Placement, recipe_json: str | None = None, view: ViewProperties = ()
) -> bytes:
    """Create the XMP packet for an image of `size` at `placement`, with an optional recipe and view."""
    width = placement.compute_sphere_width(size[0])
    left, top, _, _ = placement.compute_pixel_box(width)
    values = {"ProjectionType": "equirectangular", "UsePanoramaViewer": True}
    values |= dict(
        zip(CROP_PROPERTIES, (width, max(width // 2, top + size[1]), left, top, *size), strict=True)
    )
    values |= {name: f"{degrees:g}" for name, degrees in view}
    fields = "".join(f"<GPano:{name}>{value}</GPano:{name}>\n" for name, value in values.items())
    if recipe_json:
        fields += f"<EmoSpace:Recipe>{escape(recipe_json)}</EmoSpace:Recipe>\n"
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>\n<x:xmpmeta xmlns:x="adobe:ns:meta/">\n'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">\n'
        f'<rdf:Description rdf:about="" xmlns:GPano="{GPANO_NAMESPACE}" '
        f'xmlns:EmoSpace="{EMOSPACE_NAMESPACE}">\n{fields}'
        '</rdf:Description>\n</rdf:RDF>\n</x:xmpmeta>\n<?xpacket end="w"?>'
    ).encode()


def parse_properties(xmp_packet: bytes, namespace: str) -> dict[str, str]:
    """Return the simple properties of `namespace`, in attribute or element form. Invalid XML has none."""
    try:
        root = ElementTree.fromstring(xmp_packet.strip(b"\0 \r\n"))
    except (ElementTree.ParseError, LookupError, ValueError):  # the last two: an unsupported encoding
        return {}
    prefix = f"{{{namespace}}}"
    pairs = (pair for node in root.iter() for pair in ((node.tag, node.text or ""), *node.items()))
    return {name.removeprefix(prefix): value.strip() for name, value in pairs if name.startswith(prefix)}


def parse_view(xmp_packet: bytes) -> ViewProperties:
    """Return the compass heading and the initial view, which stay valid when an image is leveled."""
    numbers = _parse_numbers(parse_properties(xmp_packet, GPANO_NAMESPACE))
    return tuple((name, numbers[name]) for name in VIEW_PROPERTIES if name in numbers)


def parse_geometry(xmp_packet: bytes, size: tuple[int, int]) -> RecordedGeometry | None:
    """Return the geometry that GPano metadata gives an image of `size` (width, height).

    The metadata stays valid after a resize. Return None if it is missing, invalid, or stale after a crop.
    """
    gpano = parse_properties(xmp_packet, GPANO_NAMESPACE)
    numbers = _parse_numbers(gpano)
    # VR180 cameras and some phones record a crop without a projection type.
    projection = PROJECTIONS_BY_TYPE.get(gpano.get("ProjectionType", "equirectangular").lower())
    placement = None
    if projection and set(CROP_PROPERTIES) - {"FullPanoHeightPixels"} <= set(gpano):
        placement = _compute_placement(numbers, size, projection)
    elif (
        projection == "equirect"
        and "ProjectionType" in gpano
        and math.isclose(size[0], 2 * size[1], rel_tol=0.01)
    ):
        placement = Placement(fov=SPHERE_FOV)
    if not (projection and placement):
        return None
    pitch, roll = (numbers.get(name, 0) for name in ("PosePitchDegrees", "PoseRollDegrees"))
    is_level = max(abs(pitch), abs(roll)) < MIN_TILT_DEGREES
    return RecordedGeometry(projection, placement, (0, 0) if is_level else (pitch, roll))


def _parse_numbers(properties: dict[str, str]) -> dict[str, float]:
    """Return the properties whose values are numbers of a magnitude up to 2**31."""
    numbers = {}
    for name, text in properties.items():
        with suppress(ValueError):
            numbers[name] = float(text.replace(",", "."))  # some writers use the locale's decimal comma
    return {name: number for name, number in numbers.items() if abs(number) <= 2**31}


def _compute_placement(
    numbers: dict[str, float], size: tuple[int, int], projection: Projection
) -> Placement | None:
    try:
        full_width, full_height, left, top, width, height = (
            int(({"FullPanoHeightPixels": 0} | numbers)[name]) for name in CROP_PROPERTIES
        )
    except KeyError:
        return None
    if not (
        0 < width <= full_width <= 360 * width
        and height > 0
        and math.isclose(width / height, size[0] / size[1], rel_tol=0.01)
    ):
        return None
    if projection == "cylinder":
        # The specification counts `top` from the horizon. Other writers count it from the full image's top.
        horizon = 0 if top < 0 else full_height / 2 if full_height > 0 else top + height / 2
        upper, lower = (
            math.degrees(math.atan(2 * math.pi * (horizon - row) / full_width)) for row in (top, top + height)
        )
        vertical, elevation = upper - lower, (upper + lower) / 2
    else:
        full_height = full_height or full_width // 2
        # A full image that is not 2:1 lacks the poles, and is centered on the horizon.
        is_whole = math.isclose(full_width, 2 * full_height, rel_tol=0.01)
        full_degrees = 180 if is_whole else 360 * full_height / full_width
        if not (0 <= top < top + height <= full_height + 1 and 0 < full_degrees <= 180):
            return None
        vertical = min(full_degrees * height / full_height, 180)
        elevation = full_degrees / 2 - full_degrees * (top + height / 2) / full_height
    return Placement(
        fov=FieldOfView(horizontal=360 * width / full_width, vertical=vertical),
        heading=360 * (left % full_width + width / 2) / full_width % 360 - 180,
        elevation=elevation,
    )
