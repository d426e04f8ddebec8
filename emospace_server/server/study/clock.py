"""The clock to which devices map their event times."""

import time

MAX_DEVIATION_S = 1  # from the system clock, which only a suspend or a changed date exceeds


class ServerClock:
    """Unix time with the resolution of the performance counter, and free of small corrections."""

    def __init__(self) -> None:
        self._epoch_s = time.time() - time.perf_counter()

    def get_time_ms(self) -> float:
        """Return the milliseconds since 1970 in UTC."""
        counter_s, unix_s = time.perf_counter(), time.time()
        if abs(self._epoch_s + counter_s - unix_s) > MAX_DEVIATION_S:
            self._epoch_s = unix_s - counter_s
        return 1000 * (self._epoch_s + counter_s)
