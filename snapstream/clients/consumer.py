"""What the ER and LP consumers share: a group, and commits that follow the user's own progress."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Generic, Protocol, TypeVar

from snapstream.closing import Closing
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.group_reader import GroupReader, Share
from snapstream.wire.records import Record

_COMMIT_SECONDS = 1.0


class _HasOffset(Protocol):
    offset: int


Item = TypeVar("Item", bound=_HasOffset)


class Consumer(Closing, Generic[Item]):
    """An item counts as finished when the next is asked for, so one whose handling raised comes again."""

    _topic: str

    def __init__(
        self,
        group: str,
        connection: Connection | None = None,
        idle_timeout: float | None = None,
        *,
        deletes: bool = False,
    ) -> None:
        """Consumers of one `group` share the work. After `idle_timeout` quiet seconds, the loop ends.

        With `deletes`, a delete is handed out too, as an item whose `deleted` is true.
        """
        self._deletes = deletes
        self._connection = connection or Connection()
        with ExitStack() as parts:
            self._cluster = parts.enter_context(Cluster(self._connection))
            topic = self._cluster.partitions(self._topic)[0].topic
            self._reader = parts.enter_context(GroupReader(self._connection, topic, group, self._start))
            parts.callback(self._reader.commit)
            self._parts = parts.pop_all()
        self._idle_timeout = idle_timeout
        self._stopping = False
        self._next_commit = 0.0
        self._unread: deque[tuple[Share, Item]] = deque()

    def _items(self, share: Share, records: list[Record]) -> list[Item]:
        raise NotImplementedError

    def _start(self, share: Share) -> int:
        return share.finished

    def _between_fetches(self) -> None:
        """All that has been read is finished."""

    def __iter__(self) -> Iterator[Item]:
        while self._fill():
            yield self._unread[0][1]
            self._finish(1)

    def batches(self) -> Iterator[list[Item]]:
        """All that one fetch brought, for code that works in bulk."""
        while self._fill():
            yield [item for _, item in self._unread]
            self._finish(len(self._unread))

    def stop(self) -> None:
        """Ends the loop after the item in hand. Safe to call from a signal handler or another thread."""
        self._stopping = True

    def close(self) -> None:
        self._parts.close()

    def _fill(self) -> bool:
        """False once the loop is to end."""
        busy_at = time.monotonic()
        while not self._unread and not self._stopping:
            self._reader.finish()
            self._between_fetches()
            self._commit_if_due()
            if self._poll() or not self._reader.joined:
                busy_at = time.monotonic()
            elif self._idle_timeout is not None and time.monotonic() - busy_at > self._idle_timeout:
                return False
        return not self._stopping

    def _poll(self) -> bool:
        """Whether any record came. After an error, none of them counts as read."""
        try:
            polled = self._reader.poll()
            for share, records in polled:
                self._unread.extend((share, item) for item in self._items(share, records))
        except BaseException:
            self._unread.clear()
            self._reader.rewind()
            raise
        return bool(polled)

    def _finish(self, count: int) -> None:
        for _ in range(count):
            share, item = self._unread.popleft()
            share.finished = max(share.finished, item.offset + 1)
        self._commit_if_due()

    def _commit_if_due(self) -> None:
        if time.monotonic() > self._next_commit:
            self._reader.commit()
            self._next_commit = time.monotonic() + _COMMIT_SECONDS
