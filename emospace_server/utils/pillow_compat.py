"""The only module that uses Pillow's private API."""

from PIL import _imaging

LARGE_BLOCK_BYTES = 2**26  # above glibc's largest mmap threshold of 32 MiB


def use_large_image_blocks() -> None:
    """Allocate images in blocks that return to the operating system when freed; glibc retains smaller ones.

    The public setting, PILLOW_BLOCK_SIZE, is read only when Pillow is first imported.
    """
    _imaging.set_block_size(LARGE_BLOCK_BYTES)
