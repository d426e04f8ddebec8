"""A cache of arrays that is bounded in bytes."""

import math
from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar

from cachetools import LRUCache
from cachetools.keys import hashkey

Value = TypeVar("Value")


class ArrayCache:
    """A thread-safe LRU cache of function results that have `nbytes`.

    Attributes:
        max_bytes: The limit on their total size. A new value applies from the next insertion.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._results = LRUCache[object, Any](math.inf, lambda result: result.nbytes + 1)
        self._lock = Lock()

    def get(self, function: Callable[..., Value], *arguments: object) -> Value:
        """Return `function(*arguments)`. The arguments must be hashable."""
        key = hashkey(function, *arguments)  # computes its hash once
        with self._lock:
            result: Value | None = self._results.get(key)
        if result is None:
            result = function(*arguments)
            with self._lock:
                self._results[key] = result
            self.reserve(0)
        return result

    def reserve(self, byte_count: int) -> None:
        """Evict results until `byte_count` more fit, to free them before a large one is computed."""
        with self._lock:
            while self._results and self._results.currsize + byte_count > self.max_bytes:
                self._results.popitem()
