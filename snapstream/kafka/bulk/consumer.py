"""Whole batches out of aiokafka, through its private parts. Its compiled codec still reads every record."""

import logging
from asyncio import wait
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchError, FetchResult, OffsetResetStrategy
from aiokafka.errors import CorruptRecordException, NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.record.default_records import DefaultRecordBatch

from snapstream.errors import BrokerError
from snapstream.kafka.bulk.client import BulkClient
from snapstream.kafka.bulk.record_batches import read_records, split_batches
from snapstream.wire.records import Fetched, Record

log = logging.getLogger(__name__)

_LEAST_FETCH_BYTES = 1 << 20
MAX_FETCH_BYTES = 16 << 20
_MAX_RECORDS = 8192
_value_of = attrgetter("value")

GROUP_OPTIONS = {
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1_000,
    "max_poll_interval_ms": 86_400_000,
}
"""A killed member is replaced in ten seconds, while a slow one keeps its partitions."""


class Packed(NamedTuple):
    """One partition's part of a fetch. Unpack it once, just before use, so the records are in the cache."""

    partition: TopicPartition
    start: int
    batches: list[memoryview | list[Record]]
    """The compressed ones are read already."""

    def unpack(self) -> Fetched:
        records: list[Record] = []
        for batch in self.batches:
            records += batch if isinstance(batch, list) else read_records(batch)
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
            fetch_max_bytes=_LEAST_FETCH_BYTES,
            consumer_timeout_ms=1000,
            metadata_max_age_ms=10_000,
            **options,
        )
        BulkClient.take_over(self._client)
        self._on_expired = on_expired
        self._corrupt: str | None = None
        self._expired: dict[TopicPartition, int] = {}

    async def start(self) -> None:
        await super().start()
        # Never ask for more while a fetch is only partly taken: a long poll would then hold up the rest.
        self._fetcher._prefetch_backoff = 3600
        self._fetcher._proc_fetch_request = partial(self._fetch_batches, self._fetcher._proc_fetch_request)

    async def _fetch_batches(self, fetch: Any, *request: Any) -> bool:
        """Puts the batches, checked and in a queue, where aiokafka has just buffered their stand-in."""
        any_new = await fetch(*request)
        while self._client.fetched:
            partition, fetched = self._client.fetched.popitem()
            source: Any = getattr(self._fetcher._records.get(partition), "_partition_records", None)
            if source and not isinstance(source._records, deque):
                source._records_iterator = None  # A cycle, which would keep the bytes until a collection.
                try:
                    source._records = deque(split_batches(fetched))
                except CorruptRecordException:
                    self._corrupt = f"{partition.topic} partition {partition.partition}"
        return any_new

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

    async def fetch(self, timeout: float, most_bytes: int = MAX_FETCH_BYTES // 2) -> list[Packed]:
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
            fetch = list(self._take_buffered(most_bytes))
            fetcher._notify(fetcher._wait_consume_future)
        return fetch

    def _take_buffered(self, most_bytes: int) -> Iterator[Packed]:
        buffered = self._fetcher._records
        room, room_bytes = _MAX_RECORDS, most_bytes
        while buffered and room > 0 and room_bytes > 0:
            partition, result = buffered.popitem(last=False)
            if isinstance(result, FetchError):
                self._recover(partition, result)
            elif result.check_assignment(partition):
                packed, count, size = _take(result, room, room_bytes)
                room, room_bytes = room - count, room_bytes - size
                if result._partition_records._records:
                    buffered[partition] = result
                if count:
                    yield packed
        if taken := _MAX_RECORDS - room:
            record_bytes = (most_bytes - room_bytes) / taken
            self._ask_for(min(most_bytes, int(0.9 * _MAX_RECORDS * record_bytes)))

    def _ask_for(self, size: int) -> None:
        """About what one `fetch` takes, over all brokers: less wastes requests, and more fills memory."""
        leaders = set(map(self._client.cluster.leader_for_partition, self.assignment()))
        self._fetcher._fetch_max_bytes = max(size // len(leaders), _LEAST_FETCH_BYTES)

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


def _take(result: FetchResult, room: int, room_bytes: int) -> tuple[Packed, int, int]:
    """Whole batches, their record count, and their size once read, which compression can hide."""
    source = result._partition_records
    packed = Packed(source._tp, source.next_fetch_offset, [])
    count = size = 0
    while count < room and size < room_bytes and source._records:
        unread = source._records.popleft()
        batch = DefaultRecordBatch(unread)
        source.next_fetch_offset = batch.next_offset
        if batch.is_transactional and not _is_committed_data(source, batch):
            continue
        count += batch.last_offset_delta + 1
        if batch.compression_type:
            unread = read_records(unread)
            size += sum(map(len, filter(None, map(_value_of, unread))))
        else:
            size += len(unread)
        packed.batches.append(unread)
    result._update_position()
    return packed, count, size


def _is_committed_data(source: Any, batch: Any) -> bool:
    source._consume_aborted_up_to(batch.base_offset)
    if batch.is_control_batch and source._contains_abort_marker(batch):
        source._aborted_producers.discard(batch.producer_id)
    return not batch.is_control_batch and batch.producer_id not in source._aborted_producers
