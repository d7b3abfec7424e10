"""What waits on `entities` for a model. It is read outside the workers' group, so they lose nothing."""

import zlib
from typing import Any

import msgspec
from kafka import OffsetSpec

from snapstream.closing import Closing
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.wire.records import PlainRecord
from trainer.service.pace import Pace

_MOST_BYTES = 256 << 20
_RECORD_BYTES = 256  # What Python needs to hold one, besides its value.


class Waiting(msgspec.Struct):
    """All the records of a fair share of the ids, by partition."""

    records: dict[int, list[PlainRecord]] = {}
    share: float = 1


class Backlog(Closing):
    def __init__(self, cluster: Cluster, only_unrouted: bool = False, most_bytes: int = _MOST_BYTES) -> None:
        self._cluster, self._most_bytes, self._bytes = cluster, most_bytes, 0
        starts = cluster.offsets("entities", OffsetSpec.EARLIEST)
        if only_unrouted:
            routed = cluster.committed(cluster.connection.worker_group, "entities")
            starts |= {key: max(entry.offset, starts[key]) for key, entry in routed.items()}
        self._reader = Reader(cluster.connection, starts)
        self.waiting, self.count, self.pace = Waiting(), 0, Pace()

    def close(self) -> None:
        self._reader.close()

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """Each partition, and how far it has been read."""
        return [(key.partition, offset) for key, offset in self._reader.positions.items()]

    @property
    def is_read(self) -> bool:
        ends = self._cluster.offsets("entities")
        return self._reader.reached({key: ends[key] for key in self._reader.positions})

    def read(self) -> bool:
        """Whether anything had come."""
        fetch = self._reader.poll(0)
        for _, partition, records in fetch:
            self.count += len(records)
            self.pace.add(len(records))
            self._keep(partition, records)
        while self._bytes > self._most_bytes:
            kept, self._bytes = self.waiting.records, 0
            self.waiting = Waiting(share=self.waiting.share / 2)
            for partition, some in kept.items():
                self._keep(partition, some)
        return bool(fetch)

    def _keep(self, partition: int, records: list[Any]) -> None:
        if self.waiting.share < 1:
            # By the key, which is the id, so that an entity's updates and its delete stay with it.
            below = self.waiting.share * 2**32
            records = [each for each in records if zlib.crc32(each.key or b"") < below]
        self.waiting.records.setdefault(partition, []).extend(records)
        self._bytes += sum(len(each.value or b"") + len(each.key or b"") + _RECORD_BYTES for each in records)
