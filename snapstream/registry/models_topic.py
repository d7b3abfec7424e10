"""The `models` topic's records, through kafka-python: they are few, and a worker needs no other client."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from snapstream.closing import Closing
from snapstream.errors import BrokerError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import ANSWER_SECONDS
from snapstream.wire.records import Offsets, Partition, Record


class ModelsReader(Closing):
    def __init__(self, cluster: Cluster, starts: Mapping[Partition, int]) -> None:
        self._partitions = [TopicPartition(*key) for key in starts]
        with _explained():
            self._consumer = KafkaConsumer(
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                allow_auto_create_topics=False,
                max_poll_records=10_000,
                **cluster.client_options,
            )
            self._consumer.assign(self._partitions)
            for partition, offset in zip(self._partitions, starts.values(), strict=True):
                self._consumer.seek(partition, offset)

    def close(self) -> None:
        self._consumer.close(timeout_ms=0)

    def poll(self, timeout: float) -> list[Record]:
        with _explained():
            return list(chain.from_iterable(self._consumer.poll(timeout * 1000).values()))

    def past(self, ends: Offsets) -> Iterator[Record]:
        """Reads until these offsets are reached, and so maybe beyond."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while any(
            (self._consumer.position(key, 100) or 0) < ends[Partition(*key)] for key in self._partitions
        ):
            if time.monotonic() > deadline:
                raise BrokerError("Kafka stopped answering in the middle of a read; check the broker.")
            yield from self.poll(0.5)


class ModelsWriter(Closing):
    def __init__(self, cluster: Cluster) -> None:
        self._topic = cluster.connection.topic("models")
        with _explained():
            self._producer = KafkaProducer(
                enable_idempotence=True, allow_auto_create_topics=False, **cluster.client_options
            )

    def close(self) -> None:
        self._producer.close(timeout=0)

    def write(self, *records: tuple[int, bytes, bytes | None]) -> None:
        """Each is a partition, a key and a value. Returns once all are acknowledged."""
        with _explained():
            sent: list[Any] = [
                self._producer.send(self._topic, value, key, partition=at) for at, key, value in records
            ]
            for each in sent:
                each.get(ANSWER_SECONDS)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise BrokerError(f"Kafka refused a request on the models topic: {error}.") from error
