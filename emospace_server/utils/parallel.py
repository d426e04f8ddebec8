"""A parallel map for work that takes milliseconds and releases the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREAD_COUNT = min(os.cpu_count() or 1, 8)

executor = ThreadPoolExecutor(THREAD_COUNT, thread_name_prefix="parallel")


def map_in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function(item)` for each of `items`, computed on up to THREAD_COUNT threads.

    The caller's thread takes part, because waking another can take as long as an item does.
    """
    results: dict[int, Result] = {}
    indices = iter(range(len(items)))  # shared, so that a slow thread takes fewer items

    def process_items() -> None:
        for index in indices:
            results[index] = function(items[index])

    workers = [executor.submit(process_items) for _ in range(min(THREAD_COUNT, len(items)) - 1)]
    process_items()
    for worker in workers:
        if not worker.cancel():
            worker.result()
    return [results[index] for index in range(len(items))]
