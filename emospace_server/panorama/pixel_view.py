"""Reads a Pillow image's pixels without a copy, through the Arrow C data interface."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image


class ArrowArray(ctypes.Structure):
    """The leading fields of `struct ArrowArray`, whose layout the Arrow specification fixes."""


ArrowArray._fields_ = [
    *((name, ctypes.c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", ctypes.POINTER(ctypes.POINTER(ctypes.c_uint8))),
    ("children", ctypes.POINTER(ctypes.POINTER(ArrowArray))),
]
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ArrowArray), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@contextmanager
def view_pixels(image: Image) -> Iterator[NDArray[np.uint8]]:
    """Yield the RGBX pixels (height, width, 4) of the RGB `image`. They are valid only within the block."""
    if image.mode != "RGB":
        raise ValueError(f"image.mode must be RGB, got {image.mode}")
    shape = image.height, image.width, 4
    try:
        _, capsule = image.__arrow_c_array__()
    except ValueError:  # Pillow splits an image of more than 16 MB into blocks, which it cannot export
        pixels = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8).reshape(shape)
    else:
        channels = _get_capsule_pointer(capsule, b"arrow_array").contents.children[0].contents
        pixels = np.ctypeslib.as_array(channels.buffers[1], shape)
    yield pixels
