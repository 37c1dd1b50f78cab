"""How often the store may be replaced: less often as that takes longer or writes more."""

import time
from collections.abc import Callable

# Beyond its first second, publishing takes at most a quarter of the time.
_REST_PER_BUSY_S = 3
_LONGEST_WAIT_S = 3600
_DAY_S = 86400


class Pace:
    """An hour's share of the daily budget may be spent at once, so a small store is never held back."""

    def __init__(self, bytes_per_day: float, shortest_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.bytes_per_day = bytes_per_day
        self._shortest_s = shortest_s
        self._clock = clock
        self._next = clock() + shortest_s
        self._paid_until = clock() - _LONGEST_WAIT_S

    def allows(self) -> bool:
        return self._clock() >= max(self._next, self._paid_until)

    def spent(self, seconds: float, bytes_written: int) -> None:
        now = self._clock()
        self._next = now + min(_LONGEST_WAIT_S, max(self._shortest_s, _REST_PER_BUSY_S * (seconds - 1)))
        cost_s = _DAY_S * bytes_written / self.bytes_per_day
        self._paid_until = min(max(self._paid_until, now - _LONGEST_WAIT_S) + cost_s, now + _LONGEST_WAIT_S)
