import numpy as np

from emospace_server.pipelines.atmosphere.array_cache import ArrayCache


def test_least_recently_used_results_are_evicted_down_to_current_limit():
    cache, computed_sizes = ArrayCache(1000), []

    def create_array(size):
        computed_sizes.append(size)
        return np.zeros(size, np.uint8)

    for size in (300, 400, 300):
        cache.get(create_array, size)
    cache.max_bytes = 500
    for size in (100, 300, 400, 2000):
        assert cache.get(create_array, size).size == size
    assert computed_sizes == [300, 400, 100, 400, 2000]
