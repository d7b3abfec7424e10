"""Whole batches in and out of aiokafka. All use of its private parts is here.

Its compiled codec still reads and writes every record; this skips the Python objects around each one.
"""

import logging
import time
from asyncio import wait
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import FetchError, FetchResult, OffsetResetStrategy
from aiokafka.errors import CorruptRecordException, NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Int32, String

from snapstream.wire.limits import MAX_BATCH_BYTES
from snapstream.wire.records import Fetched, Outgoing, Record

log = logging.getLogger(__name__)

_FETCH_BYTES = 4 << 20
_MAX_RECORDS = 8192
_DESCRIBE_CONFIGS = 32
_value_of = attrgetter("value")

GROUP_OPTIONS = {
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 86_400_000,
}
"""A killed member is replaced in ten seconds, while a slow one keeps its partitions."""


def describes_configs(connection: AIOKafkaConnection) -> bool:
    return _DESCRIBE_CONFIGS in connection._versions


class BulkConsumer(AIOKafkaConsumer):
    """Reads committed records from the earliest offset, and reports any that retention took first."""

    def __init__(self, on_expired: Callable[[int], None] = lambda count: None, **options: Any) -> None:
        super().__init__(
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_bytes=_FETCH_BYTES,
            consumer_timeout_ms=1000,
            metadata_max_age_ms=10_000,
            **options,
        )
        self._on_expired = on_expired
        self._expired: dict[TopicPartition, int] = {}

    async def start(self) -> None:
        await super().start()
        # Never ask for more while a fetch is only partly taken: a long poll would then hold up the rest.
        self._fetcher._prefetch_backoff = 3600

    def positions(self) -> dict[TopicPartition, int]:
        """The offset after all that `fetch` has returned, for each partition where it is known."""
        if self._subscription.reassignment_in_progress:
            return {}
        assignment = self._subscription.subscription.assignment
        states = {partition: assignment.state_value(partition) for partition in assignment.tps}
        return {partition: state.position for partition, state in states.items() if state.has_valid_position}

    def lags(self) -> dict[TopicPartition, int]:
        ends = {partition: self.last_stable_offset(partition) for partition in self.positions()}
        return {partition: max(0, (ends[partition] or 0) - at) for partition, at in self.positions().items()}

    async def fetch(self, timeout: float) -> list[Fetched]:
        """What has come, bounded in records and in bytes. May return early, with nothing."""
        self._coordinator.check_errors()
        fetcher, subscription = self._fetcher, self._subscription
        if fetcher.error_future.done():
            fetcher.error_future.result()
        with subscription.fetch_context():
            if subscription.reassignment_in_progress or not fetcher._records:
                waiter = fetcher._create_fetch_waiter()
                try:
                    await wait([waiter], timeout=timeout)
                finally:
                    waiter.cancel()
                if not waiter.cancelled():
                    waiter.result()
            if subscription.reassignment_in_progress:
                return []
            self._report_expired()
            fetch = list(self._take_buffered())
            fetcher._notify(fetcher._wait_consume_future)
        return fetch

    def _take_buffered(self) -> Iterator[Fetched]:
        buffered = self._fetcher._records
        room, room_bytes = _MAX_RECORDS, _FETCH_BYTES
        while buffered and room > 0 and room_bytes > 0:
            partition, result = buffered.popitem(last=False)
            if isinstance(result, FetchError):
                self._recover(partition, result)
            elif result.check_assignment(partition):
                records, size, more = _unpack(result, room, room_bytes)
                room, room_bytes = room - len(records), room_bytes - size
                if more:
                    buffered[partition] = result
                if records:
                    yield Fetched(partition.topic, partition.partition, records)

    def _recover(self, partition: TopicPartition, failure: FetchError) -> None:
        try:
            failure.check_raise()
        except (NoOffsetForPartitionError, OffsetOutOfRangeError) as error:
            if isinstance(error, OffsetOutOfRangeError):
                self._expired[partition] = error.args[0][partition]
            if self._subscription.is_assigned(partition):
                assignment = self._subscription.subscription.assignment
                assignment.state_value(partition).await_reset(OffsetResetStrategy.EARLIEST)

    def _report_expired(self) -> None:
        if not self._expired:
            return
        positions = self.positions()
        for partition in self._expired.keys() & positions.keys():
            wanted, earliest = self._expired.pop(partition), positions[partition]
            missed = max(0, earliest - wanted)
            log.error(
                "Offset %d of %s partition %d is out of range: retention removed %d records before they "
                "were read. Going on from offset %d.",
                *(wanted, partition.topic, partition.partition, missed, earliest),
            )
            self._on_expired(missed)


def _unpack(result: FetchResult, room: int, room_bytes: int) -> tuple[list[Record], int, bool]:
    """Whole batches of records, their size, and whether any are left: a compressed fetch can be huge."""
    source = result._partition_records
    source._records_iterator = None  # A cycle, which would keep the fetched bytes until a collection.
    batches, start = source._records, source.next_fetch_offset
    records: list[Record] = []
    size = 0
    while len(records) < room and size < room_bytes and (batch := batches.next_batch()) is not None:
        if not batch.validate_crc():
            raise CorruptRecordException(f"A batch of {source._tp} at offset {batch.base_offset} is corrupt")
        if not batch.is_transactional or _is_committed_data(source, batch):
            unpacked = (
                list(batch)
                if batch.base_offset >= start
                else [each for each in batch if each.offset >= start]
            )
            records += unpacked
            size += sum(map(len, filter(None, map(_value_of, unpacked))))
        source.next_fetch_offset = batch.next_offset
    result._update_position()
    return records, size, batches.has_next()


def _is_committed_data(source: Any, batch: Any) -> bool:
    source._consume_aborted_up_to(batch.base_offset)
    if batch.is_control_batch and source._contains_abort_marker(batch):
        source._aborted_producers.discard(batch.producer_id)
    return not batch.is_control_batch and batch.producer_id not in source._aborted_producers


class BulkProducer(AIOKafkaProducer):
    """Idempotent. Joins a request's batches once, where aiokafka copies them at each level of its schema."""

    def __init__(self, **options: Any) -> None:
        super().__init__(enable_idempotence=True, max_batch_size=MAX_BATCH_BYTES, **options)
        send = self.client.send

        def send_joined(node: int, request: Any, **where: Any) -> Any:
            if isinstance(request, ProduceRequest):
                request = _JoinedProduceRequest(
                    None, request.required_acks, request._timeout, request._topics
                )
            return send(node, request, **where)

        self.client.send = send_joined


class _JoinedProduceRequest(ProduceRequest):
    def build(self, version: Any) -> Any:
        request = version(None, self.required_acks, self._timeout, [])
        parts = [request.encode().removesuffix(Int32.encode(0)), Int32.encode(len(self._topics))]
        for topic, batches in self._topics:
            parts += String("utf-8").encode(topic), Int32.encode(len(batches))
            for partition, batch in batches:
                parts += Int32.encode(partition), Int32.encode(len(batch)), batch
        request.encode = partial(b"".join, parts)
        return request


def build_batches(producer: AIOKafkaProducer, records: Outgoing) -> dict[int, list[BatchBuilder]]:
    """Each partition's records, in as few batches as hold them."""
    now = time.time_ns() // 1_000_000
    partitions = np.asarray(records.partitions)
    size = partitions.max() + 1
    batches: dict[int, list[BatchBuilder]] = {}
    appenders: list[Any] = [lambda *_: None] * size
    counts = [0] * size
    headers = repeat([]) if records.headers is None else records.headers
    for partition, key, value, notes in zip(
        partitions.tolist(), records.keys, records.values, headers, strict=False
    ):
        # A full batch answers None and drops the record, but an empty one takes any.
        while appenders[partition](counts[partition], now, key, value, notes) is None:
            if partition in batches:
                _close(batches[partition][-1], counts[partition])
            batch = producer.create_batch()
            batches.setdefault(partition, []).append(batch)
            appenders[partition], counts[partition] = batch._builder.append, 0
        counts[partition] += 1
    for partition, queue in batches.items():
        _close(queue[-1], counts[partition])
    return batches


def _close(batch: BatchBuilder, count: int) -> None:
    batch._relative_offset = count
    batch.close()
