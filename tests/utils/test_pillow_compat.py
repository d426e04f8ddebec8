from PIL import Image, _imaging

from emospace_server.utils.pillow_compat import use_large_image_blocks


def test_48_mb_image_is_allocated_in_one_block():
    default_block_bytes = _imaging.get_block_size()
    try:
        use_large_image_blocks()
        _imaging.clear_cache()
        _imaging.reset_stats()
        Image.new("RGB", (4000, 3000))
        assert _imaging.get_stats()["allocated_blocks"] == 1
    finally:
        _imaging.set_block_size(default_block_bytes)
