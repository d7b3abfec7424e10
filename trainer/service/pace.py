"""Tells a bulk send that is still under way from a trickle, so that training can wait for its end."""

import time
from collections import deque

LULL_SECONDS = 1
PATIENCE_SECONDS = 30
"""A stream that never slows down holds up a training for this long."""
BULK = 1000
"""So many entities on their way are worth waiting for."""
_TRICKLE = 100


class Pace:
    def __init__(self) -> None:
        self._lately: deque[tuple[float, int]] = deque(maxlen=_TRICKLE)
        self._changed_at = time.monotonic()

    def add(self, count: int) -> None:
        if count:
            self._changed_at = time.monotonic()
            self._lately.append((self._changed_at, count))

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._changed_at

    @property
    def is_calm(self) -> bool:
        since = time.monotonic() - LULL_SECONDS
        return sum(count for at, count in self._lately if at > since) < _TRICKLE
