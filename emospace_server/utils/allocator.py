"""Control of glibc's allocator, which otherwise keeps hundreds of megabytes that a server has freed.

Other platforms' allocators return large blocks to the operating system, so these functions do nothing there.
"""

import ctypes
import platform
import sys

M_ARENA_MAX = -8  # from malloc.h

_glibc = ctypes.CDLL("libc.so.6") if sys.platform == "linux" and platform.libc_ver()[0] == "glibc" else None


def use_single_arena() -> None:
    """Make the threads that start later share one heap. Each thread's own would keep up to 64 MB."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Return the heap's unused pages to the operating system."""
    if _glibc:
        _glibc.malloc_trim(0)
