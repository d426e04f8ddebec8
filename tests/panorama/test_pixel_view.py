import numpy as np
import pytest
from PIL import Image

from emospace_server.panorama.pixel_view import view_pixels


@pytest.mark.parametrize("size", [(1, 1), (37, 5), (3072, 1536)])
def test_view_equals_the_pixels(size):
    image = Image.frombytes("RGB", size, np.random.default_rng(0).bytes(3 * size[0] * size[1]))
    with view_pixels(image) as pixels:
        assert np.array_equal(pixels[..., :3], image)


def test_view_of_a_mapped_image_shares_its_memory():
    buffer = np.zeros((3, 5, 4), np.uint8)
    image = Image.fromarrow(Image.frombuffer("RGBX", (5, 3), buffer, "raw", "RGBX", 0, 1), "RGB", (5, 3))
    with view_pixels(image) as pixels:
        assert np.shares_memory(pixels, buffer)


def test_other_modes_are_refused():
    with pytest.raises(ValueError, match="must be RGB, got L"), view_pixels(Image.new("L", (2, 2))):
        pass
