"""Whole batches out of aiokafka, through its private parts. Its compiled codec still reads every record."""

import logging
import struct
from asyncio import wait
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import FetchError, FetchResult, OffsetResetStrategy
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.protocol.fetch import FetchRequest
from crc32c import crc32c

from snapstream.errors import BrokerError
from snapstream.kafka.backoff import wait_patiently
from snapstream.wire.records import Fetched, Record

log = logging.getLogger(__name__)

_FETCH_BYTES = 8 << 20
_MAX_RECORDS = 8192
_DESCRIBE_CONFIGS = 32
_BATCH_START = struct.Struct(">8xI5xI")
_LENGTH_END = 12
_value_of = attrgetter("value")

GROUP_OPTIONS = {
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 86_400_000,
}
"""A killed member is replaced in ten seconds, while a slow one keeps its partitions."""


def describes_configs(connection: AIOKafkaConnection) -> bool:
    return _DESCRIBE_CONFIGS in connection._versions


class Packed(NamedTuple):
    """One partition's part of a fetch. Unpack it once, just before use, so the records are in the cache."""

    partition: TopicPartition
    start: int
    batches: list[Iterable[Record]]

    def unpack(self) -> Fetched:
        records = list(chain.from_iterable(self.batches))
        self.batches.clear()
        del records[: bisect_left(records, self.start, key=attrgetter("offset"))]
        return Fetched(self.partition.topic, self.partition.partition, records)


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
        wait_patiently(self._client)
        self._on_expired = on_expired
        self._corrupt: str | None = None
        self._expired: dict[TopicPartition, int] = {}

    async def start(self) -> None:
        await super().start()
        # Never ask for more while a fetch is only partly taken: a long poll would then hold up the rest.
        self._fetcher._prefetch_backoff = 3600
        self._client.send = partial(self._send_and_check, self._client.send)

    async def _send_and_check(self, send: Any, node: int, request: Any, **where: Any) -> Any:
        response = await send(node, request, **where)
        if isinstance(request, FetchRequest):
            for topic, partitions in response.topics:
                for partition, *_, batches in partitions:
                    if not checksums_match(batches or b""):
                        self._corrupt = f"{topic} partition {partition}"
        return response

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

    async def fetch(self, timeout: float) -> list[Packed]:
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
            if self._corrupt:
                raise BrokerError(f"Kafka sent a corrupt batch of {self._corrupt}; check the broker's disk.")
            if subscription.reassignment_in_progress:
                return []
            self._report_expired()
            fetch = list(self._take_buffered())
            fetcher._notify(fetcher._wait_consume_future)
        return fetch

    def _take_buffered(self) -> Iterator[Packed]:
        buffered = self._fetcher._records
        room, room_bytes = _MAX_RECORDS, _FETCH_BYTES
        while buffered and room > 0 and room_bytes > 0:
            partition, result = buffered.popitem(last=False)
            if isinstance(result, FetchError):
                self._recover(partition, result)
            elif result.check_assignment(partition):
                packed, count, size = _take(result, room, room_bytes)
                room, room_bytes = room - count, room_bytes - size
                if result._partition_records._records.has_next():
                    buffered[partition] = result
                if count:
                    yield packed
        if room < _MAX_RECORDS:
            # Large records need more bytes to share the cost of a request; small ones would only take memory.
            self._fetcher._fetch_max_bytes = _FETCH_BYTES if room > _MAX_RECORDS // 2 else _FETCH_BYTES // 2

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


def checksums_match(batches: bytes) -> bool:
    """With the processor's CRC instruction, which aiokafka's own check does not use."""
    view, start = memoryview(batches), 0
    while start + _BATCH_START.size <= len(batches):
        length, crc = _BATCH_START.unpack_from(batches, start)
        end = start + _LENGTH_END + length
        # A fetch may end in the middle of a batch.
        if end <= len(batches) and crc32c(view[start + _BATCH_START.size : end]) != crc:
            return False
        start = end
    return True


def _take(result: FetchResult, room: int, room_bytes: int) -> tuple[Packed, int, int]:
    """Whole batches, their record count, and the size of the compressed ones, which can be huge."""
    source = result._partition_records
    source._records_iterator = None  # A cycle, which would keep the fetched bytes until a collection.
    packed = Packed(source._tp, source.next_fetch_offset, [])
    count = size = 0
    while count < room and size < room_bytes and (batch := source._records.next_batch()) is not None:
        source.next_fetch_offset = batch.next_offset
        if batch.is_transactional and not _is_committed_data(source, batch):
            continue
        count += batch.last_offset_delta + 1
        if batch.compression_type:
            batch = list(batch)
            size += sum(map(len, filter(None, map(_value_of, batch))))
        packed.batches.append(batch)
    result._update_position()
    return packed, count, size


def _is_committed_data(source: Any, batch: Any) -> bool:
    source._consume_aborted_up_to(batch.base_offset)
    if batch.is_control_batch and source._contains_abort_marker(batch):
        source._aborted_producers.discard(batch.producer_id)
    return not batch.is_control_batch and batch.producer_id not in source._aborted_producers
