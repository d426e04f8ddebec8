"""Seeded shuffles and balanced Latin squares. Their results are the same on every Python version."""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def create_rng(*seed: object) -> random.Random:
    """Return a generator for the parts of `seed`. Only its `random()` is stable across Python versions."""
    return random.Random("/".join(map(str, seed)))


def shuffle_seeded(elements: Sequence[T], *seed: object) -> list[T]:
    """Return `elements` in a random order that depends only on `seed`."""
    rng = create_rng(*seed)
    return sorted(elements, key=lambda _: rng.random())


def get_latin_row(elements: Sequence[T], row_index: int) -> list[T]:
    """Return a row of the balanced Latin square (Williams design) of n `elements`.

    In n consecutive rows, each element is at each position once. Each element follows each other equally
    often in n rows if n is even, and in 2n rows if it is odd.
    """
    count = len(elements)
    offsets = ((position + 1) // 2 * (1 if position % 2 else -1) for position in range(count))  # 0, 1, -1, 2
    row = [elements[(row_index + offset) % count] for offset in offsets]
    return row[::-1] if count % 2 and row_index // count % 2 else row
