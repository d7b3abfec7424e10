"""Whole batches in and out of aiokafka. All use of its private parts is here.

Its compiled codec still reads and writes every record; this skips the Python objects around each one.
"""

import logging
import time
from asyncio import wait
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, repeat, takewhile
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import FetchError, FetchResult, OffsetResetStrategy
from aiokafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.producer.message_accumulator import BatchBuilder

from snapstream.wire.records import Fetched, Headers, Record

log = logging.getLogger(__name__)

_FETCH_BYTES = 4 << 20
_MAX_RECORDS = 8192
_STEP = 128
_DESCRIBE_CONFIGS = 32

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
        room, room_bytes = _MAX_RECORDS, 2 * _FETCH_BYTES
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
    """Records, the size of their values, and whether any are left: a compressed fetch can be huge."""
    source = result._partition_records
    source._consumer_record = lambda _, record: record
    records: list[Record] = []
    size, more = 0, True
    while more and len(records) < room and size < room_bytes:
        step = list(islice(source._records_iterator, _STEP))
        size += sum([len(record.value or b"") for record in step])
        records += step
        more = len(step) == _STEP
    result._update_position()
    return records, size, more


def build_batches(
    producer: AIOKafkaProducer,
    keys: Sequence[bytes | None],
    values: Sequence[bytes | None],
    headers: Sequence[Headers] | None,
) -> Iterator[BatchBuilder]:
    """The records in as few batches as hold them."""
    now = time.time_ns() // 1_000_000
    done = 0
    while done < len(keys):
        batch = producer.create_batch()
        rest = slice(done, None)
        rest_headers = repeat([]) if headers is None else headers[rest]
        appended = map(
            batch._builder.append, range(len(keys)), repeat(now), keys[rest], values[rest], rest_headers
        )
        # A full batch answers None, and nothing may be appended after that.
        batch._relative_offset = len(list(takewhile(bool, appended)))
        batch.close()
        done += batch.record_count()
        yield batch
