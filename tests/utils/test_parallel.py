from threading import Barrier, get_ident

import pytest

from emospace_server.utils import parallel
from emospace_server.utils.parallel import map_in_parallel


@pytest.mark.parametrize("count", [0, 1, 100])
def test_results_are_in_order(count):
    assert map_in_parallel(str, range(count)) == [str(index) for index in range(count)]


def test_error_on_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(parallel, "THREAD_COUNT", 2)
    barrier, caller = Barrier(2, timeout=30), get_ident()

    def fail_on_worker(_):
        barrier.wait()
        if get_ident() != caller:
            raise ValueError("from the worker")

    with pytest.raises(ValueError, match="from the worker"):
        map_in_parallel(fail_on_worker, range(2))
