"""Whole batches out of aiokafka, through its private parts. Its compiled codec still reads every record."""

from asyncio import wait
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchError, FetchResult, OffsetResetStrategy
from aiokafka.errors import CorruptRecordException, NoOffsetForPartitionError, OffsetOutOfRangeError
from aiokafka.record.default_records import DefaultRecordBatch

from snapstream.errors import BrokerError
from snapstream.kafka.fetcher import report_expired
from snapstream.wire.dead_letters import DeadLetter
from snapstream.wire.limits import MAX_UNPACKED_BYTES, MAX_UNPACKED_RECORDS, Cause, Refusal
from snapstream.wire.records import Fetched, PlainRecord, Record
from snapstream.worker.bulk.client import BulkClient
from snapstream.worker.bulk.compression import Decompressor
from snapstream.worker.bulk.record_batches import HEADER_BYTES, read_records, rewritten, split_batches

_LEAST_FETCH_BYTES = 1 << 20
MAX_FETCH_BYTES = 16 << 20
_MAX_RECORDS = 8192


class Packed(NamedTuple):
    """One partition's part of a fetch. Unpack it once, just before use, so the records are in the cache."""

    partition: TopicPartition
    start: int
    clock: int
    """The partition's greatest timestamp before `start`."""
    batches: list[memoryview]
    """None is compressed, and their timestamps never step back."""
    refused: list[DeadLetter]

    def unpack(self) -> Fetched:
        records: list[Record] = []
        for batch in self.batches:
            records += read_records(batch)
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
        self._decompressor = Decompressor()
        self.clocks: dict[TopicPartition, int] = defaultdict(int)
        """Each partition's greatest timestamp so far. Commits keep it, as the last word of their metadata."""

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

    def rewind(self, packed: Packed) -> None:
        self.seek(packed.partition, packed.start)
        self.clocks[packed.partition] = packed.clock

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
            self._resume_clocks()
            fetch = list(self._take_buffered(most_bytes))
            fetcher._notify(fetcher._wait_consume_future)
        return fetch

    def _resume_clocks(self) -> None:
        while self._client.commit_notes:
            partition, note = self._client.commit_notes.popitem()
            clock = note.rpartition(" ")[2]
            self.clocks[partition] = int(clock) if clock.isdigit() else 0

    def _take_buffered(self, most_bytes: int) -> Iterator[Packed]:
        buffered = self._fetcher._records
        room, room_bytes = _MAX_RECORDS, most_bytes
        while buffered and room > 0 and room_bytes > 0:
            partition, result = buffered.popitem(last=False)
            if isinstance(result, FetchError):
                self._recover(partition, result)
            elif result.check_assignment(partition):
                packed, count, size = self._take(result, room, room_bytes)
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
            report_expired(partition, wanted, earliest)
            self._on_expired(max(0, earliest - wanted))

    def _take(self, result: FetchResult, room: int, room_bytes: int) -> tuple[Packed, int, int]:
        """Whole batches, their record count, and their size once unpacked."""
        source = result._partition_records
        clock = self.clocks[source._tp]
        packed = Packed(source._tp, source.next_fetch_offset, clock, [], [])
        count = size = 0
        while count < room and size < room_bytes and source._records:
            unread = source._records.popleft()
            batch = DefaultRecordBatch(unread)
            source.next_fetch_offset = batch.next_offset
            if batch.is_transactional and not _is_committed_data(source, batch):
                continue
            count += batch.last_offset_delta + 1
            # A new leader's clock may be behind the old one's, yet the later offset is the newer version.
            is_early = batch.max_timestamp < clock
            clock = max(clock, batch.max_timestamp)
            if batch.compression_type or is_early:
                records = self._unpacked(batch, unread[HEADER_BYTES:])
                if records is None:
                    packed.refused.append(_oversized(source._tp, batch, bytes(unread)))
                    size += len(unread)
                    continue
                unread = rewritten(unread, records, clock if is_early else None)
            size += len(unread)
            packed.batches.append(unread)
        self.clocks[source._tp] = clock
        result._update_position()
        return packed, count, size

    def _unpacked(self, batch: Any, records: memoryview) -> memoryview | None:
        if not batch.compression_type:
            return records
        if batch.last_offset_delta >= MAX_UNPACKED_RECORDS:
            return None
        return self._decompressor.unpack(batch.compression_type, records)


def _oversized(partition: TopicPartition, batch: Any, stored: bytes) -> DeadLetter:
    detail = (
        f"This is a whole compressed batch of {batch.last_offset_delta + 1} records, as Kafka stored it. It "
        f"holds over {MAX_UNPACKED_BYTES >> 20} MiB or {MAX_UNPACKED_RECORDS} records; lower the producer's "
        "batch size, and send them again."
    )
    record = PlainRecord(None, stored, batch.base_offset, batch.max_timestamp)
    return DeadLetter(partition.topic, partition.partition, record, Refusal(Cause.TOO_LARGE, detail))


def _is_committed_data(source: Any, batch: Any) -> bool:
    source._consume_aborted_up_to(batch.base_offset)
    if batch.is_control_batch and source._contains_abort_marker(batch):
        source._aborted_producers.discard(batch.producer_id)
    return not batch.is_control_batch and batch.producer_id not in source._aborted_producers
