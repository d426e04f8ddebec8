import io

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from emospace_server.panorama.preview_jpeg import encode_preview_jpeg


@given(st.integers(1, 70), st.integers(1, 700))
@example(2048, 512)
def test_parallel_strips_equal_single_pass(width, height):
    image = Image.frombytes("RGB", (width, height), np.random.default_rng(0).bytes(3 * width * height))
    assert encode_preview_jpeg(image, uses_all_cores=True) == encode_preview_jpeg(image, uses_all_cores=False)


def test_decoded_preview_keeps_size_and_channel_order():
    with Image.open(
        io.BytesIO(encode_preview_jpeg(Image.new("RGB", (40, 300), (200, 90, 10)), True))
    ) as image:
        assert image.size == (40, 300)
        assert np.abs(np.asarray(image, int) - (200, 90, 10)).max() <= 2
