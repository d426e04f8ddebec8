import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emospace_server.pipelines.atmosphere.photo.sampling import PhotoTile, merge_seam, pad_seam

FIELD = np.random.default_rng(0).random((12, 24), np.float32)


@given(st.integers(-60, 60), st.integers(0, 20), st.integers(1, 40), st.integers(1, 4))
def test_tile_equals_its_part_of_the_whole_wrapped_photo(left, top, width, height):
    whole = PhotoTile((48, 24), True, range(48), range(24)).sample_field(FIELD)
    tile = PhotoTile((48, 24), True, range(left, left + width), range(top, top + height))
    expected = whole.take(tile.columns, 1, mode="wrap")[top : top + height]
    np.testing.assert_allclose(tile.sample_field(FIELD), expected, atol=1e-5)


def test_tile_mirrors_a_photo_that_does_not_wrap():
    tile = PhotoTile((24, 12), False, range(24), range(12)).pad(30)
    np.testing.assert_allclose(tile.sample_field(FIELD), np.pad(FIELD, 30, "symmetric"), atol=1e-6)


@given(st.integers(0, 6))
def test_merge_seam_inverts_pad_seam(margin):
    np.testing.assert_array_equal(merge_seam(pad_seam(FIELD, margin), margin), FIELD)


def test_merge_seam_spreads_a_mismatch_over_the_margin():
    merged = merge_seam(np.linspace(0, 1, 200, dtype=np.float32)[None], 40)
    assert np.abs(merged - np.roll(merged, 1)).max() < 0.03
