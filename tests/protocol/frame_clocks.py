"""Seeded display clocks, on which the page and the C# core are both tested."""

import random

# Frame rate in Hz, and the probability that a frame is dropped.
DISPLAYS = ((59.94, 0), (72, 0.05), (90, 0), (120, 0.05))


def generate_frame_intervals_ms(rate_hz, drop_probability, seed=0):
    """Yield frame intervals without end. Each has up to 5% of jitter, and a dropped frame doubles one."""
    rng = random.Random(seed)
    while True:
        yield 1000 / rate_hz * rng.uniform(0.95, 1.05) * (1 + (rng.random() < drop_probability))
