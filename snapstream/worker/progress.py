"""Which input offsets are safe to commit: those whose outputs, and all earlier ones, are acknowledged."""

import time
from collections import deque
from dataclasses import dataclass, field

from snapstream.wire.records import Partition
from snapstream.worker.bulk.consumer import Packed


@dataclass(eq=False)
class Batch:
    """One fetch, over all the worker's partitions; the agent gets it as one event."""

    fetch: list[Packed]
    marks: dict[Partition, tuple[int, str]]
    """What to commit once it is done: each partition's next offset, and the layout in use with its clock.

    The trainer reads the layouts to learn when it may drop an entity's old place.
    """
    fetched_at: float = field(default_factory=time.monotonic)
    done: bool = False


class Progress:
    """`begin` is called in the consumer's thread, and all else in the agent's."""

    def __init__(self) -> None:
        self._open: deque[Batch] = deque()
        self._safe: dict[Partition, tuple[int, str]] = {}
        self._committed: dict[Partition, tuple[int, str]] = {}

    def __len__(self) -> int:
        return len(self._open)

    def begin(self, batch: Batch) -> None:
        self._open.append(batch)

    def finish(self, batch: Batch) -> None:
        batch.done = True
        while self._open and self._open[0].done:
            self._safe.update(self._open.popleft().marks)

    def uncommitted(self) -> dict[Partition, tuple[int, str]]:
        return dict(self._safe.items() - self._committed.items())

    def note_commit(self, marks: dict[Partition, tuple[int, str]]) -> None:
        self._committed.update(marks)

    def forget(self) -> None:
        """The partitions may go to another worker now."""
        self._safe.clear()
        self._committed.clear()

    def oldest_wait(self) -> float:
        return max((time.monotonic() - batch.fetched_at for batch in self._open.copy()), default=0)
