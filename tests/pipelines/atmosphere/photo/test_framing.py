import pytest
from PIL import Image

from emospace_server.core.geometry import BAND_FOV, BAND_SIZE, SPHERE_FOV, SPHERE_SIZE, FieldOfView, Placement
from emospace_server.panorama.projection import Panorama
from emospace_server.pipelines.atmosphere.photo.framing import PhotoFraming

OFF_CENTER = Placement(fov=FieldOfView(horizontal=100, vertical=50), heading=130, elevation=10)
PANORAMAS = {
    "small sphere": ((512, 256), Placement(fov=SPHERE_FOV)),
    "large sphere": ((4000, 2000), Placement(fov=SPHERE_FOV)),
    "part": ((1001, 250), Placement(fov=BAND_FOV)),
    "off-center part": ((400, 200), OFF_CENTER),
    "photo": ((403, 301), None),
    "portrait": ((301, 403), None),
    "band": ((1500, 300), None),
    "long band": ((2400, 200), None),
}


def create_panorama(name):
    size, placement = PANORAMAS[name]
    return Panorama.from_image(Image.linear_gradient("L").rotate(90).resize(size).convert("RGB"), placement)


def create_framing(panorama):
    return PhotoFraming(panorama.kind, panorama.image.size, panorama.placement, panorama.placement)


@pytest.mark.parametrize("name", PANORAMAS)
def test_views_have_the_sizes_and_angles_of_the_panoramas_own(name):
    panorama = create_panorama(name)
    framing = create_framing(panorama)
    sharp_image, sharp_fov = panorama.to_full_view().rotate_to(50).to_sharp_view()
    sharp_width = max(panorama.sphere_width, SPHERE_SIZE[0])
    expected = {
        (False, False): (BAND_SIZE, BAND_FOV),
        (False, True): (sharp_image.size, sharp_fov),
        (True, False): (SPHERE_SIZE, SPHERE_FOV),
        (True, True): ((sharp_width, sharp_width // 2), SPHERE_FOV),
    }
    for (full_sphere, sharp), (size, fov) in expected.items():
        view, view_fov = framing.select_view(50, full_sphere, sharp)
        assert ((view.width, view.height), view_fov) == (size, fov)


@pytest.mark.parametrize(("name", "expected"), [("small sphere", 50), ("photo", 0), ("off-center part", 60)])
def test_only_a_sphere_follows_the_heading(name, expected):
    view, _ = create_framing(create_panorama(name)).select_view(50, False, False)
    assert view.azimuths.mean() == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("name", ["photo", "band", "long band"])
def test_leveled_photo_fills_the_height_of_the_band(name):
    panorama = create_panorama(name)
    leveled = panorama.placement.model_copy(update={"elevation": 11})
    framing = PhotoFraming(panorama.kind, panorama.image.size, panorama.placement, leveled)
    view, _ = framing.select_view(0, False, False)
    assert framing.compute_pixel_box(view.sphere_width)[1::2] == (view.top, view.height)
