"""Reads from chosen offsets, outside any consumer group."""

import time
from collections.abc import Iterator, Mapping

from confluent_kafka import KafkaError

from snapstream.errors import BrokerError
from snapstream.kafka.connection import ANSWER_SECONDS, Connection
from snapstream.kafka.fetcher import Fetcher, at_offsets
from snapstream.wire.records import Fetched, Offsets, Partition


class Reader(Fetcher):
    """Reads the given partitions, each from its offset or, for None, from the earliest."""

    # The library demands a group's name and looks it up, but never joins it here.
    _harmless = (KafkaError.GROUP_AUTHORIZATION_FAILED,)

    def __init__(
        self, connection: Connection, starts: Mapping[Partition, int | None], thins_probes: bool = False
    ) -> None:
        """Most of `er` is probes. With `thins_probes`, a fetch holds only each community's last."""
        self._thinned = connection.topic("er") if thins_probes else ""
        super().__init__(connection, {"group.id": f"{connection.prefix}.unused"})
        self.positions = {key: start or 0 for key, start in starts.items()}
        self._consumer.incremental_assign(at_offsets(self.positions))

    def poll(self, timeout: float = 0.5) -> list[Fetched]:
        return self._fetch(timeout)

    def reached(self, ends: Offsets) -> bool:
        return all(self.positions[partition] >= end for partition, end in ends.items())

    def past(self, ends: Offsets) -> Iterator[Fetched]:
        """Reads until these offsets are reached, and so maybe beyond."""
        heard = time.monotonic()
        while not self.reached(ends):
            for fetched in self.poll():
                yield fetched
                heard = time.monotonic()
            if time.monotonic() - heard > ANSWER_SECONDS:
                raise BrokerError("Kafka stopped answering in the middle of a read; check the broker.")

    def until(self, ends: Offsets) -> Iterator[Fetched]:
        """Every record below these offsets, and no other."""
        for topic, partition, records in self.past(ends):
            end = ends[Partition(topic, partition)]
            yield Fetched(topic, partition, [record for record in records if record.offset < end])
