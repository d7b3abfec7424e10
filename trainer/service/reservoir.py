"""A uniform sample of a stream (Vitter's algorithm R)."""

from collections.abc import Sequence

import numpy as np


class Reservoir:
    def __init__(self, size: int) -> None:
        self._size, self._rng = size, np.random.default_rng(0)
        self.clear()

    def clear(self) -> None:
        self.items: list[str] = []
        self._seen = 0

    def extend(self, items: Sequence[str]) -> None:
        room = self._size - len(self.items)
        self.items += items[:room]
        if len(items) > room:
            slots = self._rng.integers(self._seen + 1 + np.arange(room, len(items)))
            for place in np.flatnonzero(slots < self._size).tolist():
                self.items[slots[place]] = items[room + place]
        self._seen += len(items)
