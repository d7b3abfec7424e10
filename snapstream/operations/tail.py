"""A look at a topic, outside any consumer group."""

from collections.abc import Iterator
from itertools import chain

from kafka import OffsetSpec

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.wire.records import Record


def tail_records(
    cluster: Cluster, name: str, last: int | None = None, follow: bool = False
) -> Iterator[Record]:
    """The last records of each partition, or all of them; with `follow`, new ones for ever after."""
    starts, ends = cluster.offsets(name, OffsetSpec.EARLIEST), cluster.offsets(name)
    if last is not None:
        starts = {key: max(start, ends[key] - last) for key, start in starts.items()}
    with Reader(cluster.connection, starts) as reader:
        for fetched in chain.from_iterable(iter(reader.poll, None)) if follow else reader.until(ends):
            yield from fetched.records
