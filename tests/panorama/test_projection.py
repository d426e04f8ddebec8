"""Tests of GPano placement, projection onto the sphere, masks and seam blending."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from emospace_server.core.geometry import BAND_FOV, SPHERE_FOV, Placement
from emospace_server.panorama import xmp
from emospace_server.panorama.encoding import encode_panorama
from emospace_server.panorama.projection import Panorama, blend_seam
from tests.panorama.image_helpers import (
    compute_mean_difference,
    create_gpano_packet,
    create_phone_panorama,
    create_test_sphere,
    decode_angles,
    encode_test_image,
    has_seam,
)


def test_gpano_crop_is_placed_at_recorded_angles():
    panorama = Panorama.from_bytes(create_phone_panorama(300, 100, 240, 110)).rotate_to(
        0
    )  # −60° to 90°, 35° to −15°
    band, mask = panorama.to_band(), panorama.create_band_mask()
    assert mask.getbbox() == (512, 0, 1792, 384)
    for column, row in ((600, 20), (1024, 256), (1700, 370)):
        expected = ((column - 1024) / 2048 * 240, (256 - row) / 512 * 60)
        assert decode_angles(band, column, row) == pytest.approx(expected, abs=1.5)


def test_rear_crop_rotates_into_band_but_exports_at_original_heading():
    panorama = Panorama.from_bytes(create_phone_panorama(200, 100, 640, 130))
    assert decode_angles(panorama.to_sphere(720), 20, 180) == pytest.approx((-170, 0), abs=1.5)
    left, _, right, _ = panorama.rotate_to(0).create_band_mask().getbbox()
    assert right - left == pytest.approx(100 / 240 * 2048, abs=1)


def test_sharp_view_of_crop_preserves_resolution_and_angles():
    view, fov = Panorama.from_bytes(create_phone_panorama(300, 100, 240, 110)).rotate_to(0).to_sharp_view()
    assert (fov.horizontal, fov.vertical, *view.size) == pytest.approx((180, 70, 360, 140))
    assert decode_angles(view, 300, 30) == pytest.approx((60, 20), abs=1.5)


def test_gpano_remains_valid_after_resize():
    placement = xmp.parse_geometry(create_gpano_packet(300, 100, 210, 130), (900, 300)).placement
    assert (placement.fov.horizontal, placement.fov.vertical, placement.heading, placement.elevation) == (
        150,
        50,
        0,
        0,
    )


@pytest.mark.parametrize(
    "packet",
    [
        create_gpano_packet(720, 360, 0, 0),  # stale: the sphere was cropped afterward
        create_gpano_packet(300, 100, 0, 300),
        create_gpano_packet(300, 0, 0, 0),
        create_gpano_packet(300, 100, 0, 0, full_width=0),
        create_gpano_packet(300, 100, "nan", 0),
        create_gpano_packet(300, 100, 0, 0, projection="fisheye"),
        b"<x:xmpmeta",
        b'<?xml version="1.0" encoding="ANSI"?><x/>',
    ],
)
def test_invalid_gpano_is_ignored(packet):
    assert (
        Panorama.from_bytes(encode_test_image(Image.new("RGB", (300, 100)), "JPEG", xmp=packet)).kind
        == "photo"
    )


@given(st.integers(2, 720), st.integers(1, 360), st.integers(0, 719), st.floats(0, 1))
def test_gpano_crop_round_trips(width, height, left, top_fraction):
    crop = create_gpano_packet(width, height, left, round(top_fraction * (360 - height)))
    packet = xmp.create_packet((width, height), xmp.parse_geometry(crop, (width, height)).placement)
    assert (
        xmp.parse_properties(crop, xmp.GPANO_NAMESPACE).items()
        <= xmp.parse_properties(packet, xmp.GPANO_NAMESPACE).items()
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
def test_encoded_panorama_round_trips(suffix):
    band, non_wrapping = create_test_sphere().resize((2048, 512)), create_test_sphere().crop((0, 0, 400, 200))
    decoded = Panorama.from_bytes(encode_panorama(band, None, suffix))
    assert decoded.placement == Placement(fov=BAND_FOV) and compute_mean_difference(
        decoded.to_band(), band
    ) <= (suffix != ".png")
    assert Panorama.from_bytes(encode_panorama(non_wrapping, None, suffix, SPHERE_FOV)).kind == "sphere"


@settings(max_examples=10)
@given(st.floats(0, 360), st.sampled_from([500, 720, 1002]))
def test_sphere_and_band_rotate_consistently(heading, width):
    panorama = Panorama.from_image(create_test_sphere(width)).rotate_to(heading)
    assert (
        compute_mean_difference(
            panorama.to_sphere(768).crop((128, 128, 640, 256)), panorama.to_band().reduce(4)
        )
        < 1
    )


def test_sphere_resize_samples_across_seam():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 400, 3), np.uint8))
    panorama, rotated_noise = (
        Panorama.from_image(noise, Placement(fov=SPHERE_FOV)),
        Image.fromarray(np.roll(noise, 200, axis=1)),
    )
    for width in (100, 1200):
        rotated_back = np.roll(
            Panorama.from_image(rotated_noise, Placement(fov=SPHERE_FOV)).to_sphere(width), width // 2, axis=1
        )
        assert np.abs(rotated_back.astype(int) - panorama.to_sphere(width)).max() <= 1


@pytest.mark.parametrize("size", [(600, 400), (400, 600), (1560, 400), (2000, 400), (4000, 400)])
def test_sphere_preserves_aspect_ratio_and_fill_is_seamless(size):
    photo, (x, y) = Image.new("RGB", size, "teal"), (side // 2 for side in size)
    photo.paste("white", (x - 50, y - 50, x + 50, y + 50))
    full_sphere = Panorama.from_image(photo).to_sphere(1440)
    left, top, right, bottom = full_sphere.convert("L").point(lambda v: v > 200).getbbox()
    assert right - left == pytest.approx(bottom - top, abs=2) and not has_seam(full_sphere)
    assert np.ptp(np.asarray(full_sphere)[[0, -1]], axis=1).max() == 0


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (2, 1), (3, 2)])
def test_extreme_sizes_produce_sphere(size):
    panorama = Panorama.from_image(Image.new("RGB", size)).to_full_view()
    assert panorama.to_sphere(720).size == (720, 360) and panorama.to_band().size == (2048, 512)


def test_masks_cover_narrow_photo():
    panorama = Panorama.from_image(Image.new("RGB", (600, 400)))
    assert panorama.create_band_mask().getbbox() == (640, 0, 1408, 512)
    assert panorama.create_sphere_mask().getbbox() == (1152, 512, 1920, 1024)


def test_seam_blending_changes_only_edge_columns():
    before = np.asarray(create_test_sphere()) // 2 + np.linspace(0, 20, 720, dtype=np.uint8)[:, None]
    image = Image.fromarray(before)
    assert has_seam(image)
    blend_seam(image)
    assert not has_seam(image) and np.array_equal(np.asarray(image)[:, 6:-6], before[:, 6:-6])
