"""Idempotent, acknowledged writes of many records at once: for coroutines, and for blocking code."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import chain, groupby, starmap, zip_longest
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from snapstream.closing import Closing
from snapstream.errors import DeliveryError
from snapstream.kafka import background
from snapstream.kafka.bulk.client import TRICKLE_BYTES, TRICKLE_SECONDS, BulkClient
from snapstream.kafka.bulk.partitioner import partitions_of
from snapstream.kafka.bulk.record_batches import OutgoingBatch, TopicPacker
from snapstream.kafka.connection import Connection
from snapstream.kafka.options import aiokafka_options
from snapstream.wire.records import Outgoing

_MAX_WAITING_BYTES = 8 << 20
_RECORD_BYTES = 128
"""About what a waiting record costs besides its value."""


Batches = dict[TopicPartition, list[OutgoingBatch]]


def pack_batches(outgoing: Iterable[Outgoing]) -> Batches:
    """For records whose partitions are given."""
    packers: dict[str, TopicPacker] = defaultdict(TopicPacker)
    for records in outgoing:
        if records.keys:
            packers[records.topic].add(records)
    return {
        TopicPartition(topic, partition): batches
        for topic, packer in packers.items()
        for partition, batches in packer.batches.items()
    }


class AsyncWriter:
    def __init__(self, connection: Connection, timeout: float = background.ANSWER_SECONDS) -> None:
        self._options = aiokafka_options(connection)
        self._timeout = timeout

    async def start(self) -> None:
        self._producer = AIOKafkaProducer(enable_idempotence=True, **self._options)
        BulkClient.take_over(self._producer.client)
        await self._producer.start()

    async def stop(self) -> None:
        await self._producer.stop()

    async def write(self, records: Outgoing) -> None:
        if records.partitions is None:
            async with self._explained(records.topic):
                count = len(await self._producer.partitions_for(records.topic))
            records = records._replace(partitions=partitions_of(records.keys, count))
        await self.deliver(pack_batches([records]))

    async def deliver(self, batches: Batches) -> None:
        """Returns once the broker has acknowledged every record. Calls must not overlap."""
        # A request carries one batch for each partition, so they go out a round at a time.
        for one_each in zip_longest(*batches.values()):
            by_topic: dict[str, dict[int, OutgoingBatch]] = defaultdict(dict)
            for (topic, partition), batch in zip(batches, one_each, strict=True):
                if batch:
                    by_topic[topic][partition] = batch
            await asyncio.gather(*starmap(self._send, by_topic.items()))

    async def _send(self, topic: str, batches: dict[int, OutgoingBatch]) -> None:
        async with self._explained(topic):
            while max(batches) not in await self._producer.partitions_for(topic):  # It was added lately.
                await asyncio.sleep(0.1)
                await self._producer.client.force_metadata_update()
            sent = [
                await self._producer.send_batch(batch, topic, partition=at) for at, batch in batches.items()
            ]
            await asyncio.gather(*sent)

    @asynccontextmanager
    async def _explained(self, topic: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise DeliveryError(f"Kafka has not taken records for {topic} in {self._timeout:g} s.") from None
        except KafkaError as error:
            raise DeliveryError(
                f"Kafka refused records for {topic}: {error}; check the topic and its ACLs."
            ) from error


class Writer(Closing):
    """Writes in the background and in order. A failure is raised by the next call, and by each one after."""

    def __init__(self, connection: Connection) -> None:
        self._writer = AsyncWriter(connection)
        background.finish(self._writer.start())
        self._changed = threading.Condition()
        self._waiting: list[Outgoing] = []
        self._waiting_bytes = 0
        self._pumping = self._flushing = False
        self._failure: BaseException | None = None

    def write(self, records: Outgoing) -> None:
        size = sum(map(len, filter(None, records.values))) + _RECORD_BYTES * len(records.keys)
        with self._changed:
            while self._waiting_bytes >= _MAX_WAITING_BYTES and not self._failure:
                self._changed.wait()
            if self._failure:
                raise self._failure
            self._waiting.append(records)
            self._waiting_bytes += size
            if not self._pumping:
                self._pumping = True
                background.start(self._pump())

    def flush(self) -> None:
        with self._changed:
            self._flushing = True
            self._changed.wait_for(lambda: not self._pumping)
            self._flushing = False
            if self._failure:
                raise self._failure

    def close(self) -> None:
        try:
            self.flush()
        finally:
            stopped = background.start(self._writer.stop())
            if not self._failure:
                stopped.result()
                self._failure = DeliveryError("This producer is closed; make a new one.")

    async def _pump(self) -> None:
        try:
            while waiting := self._take_waiting():
                for records in _merged(waiting):
                    await self._writer.write(records)
                if self._waiting_bytes < TRICKLE_BYTES and not self._flushing:
                    await asyncio.sleep(TRICKLE_SECONDS)
        except BaseException as error:
            with self._changed:
                self._failure, self._pumping = error, False
                self._changed.notify_all()

    def _take_waiting(self) -> list[Outgoing]:
        with self._changed:
            waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
            self._pumping = bool(waiting)
            self._changed.notify_all()
        return waiting


def _merged(waiting: list[Outgoing]) -> Iterator[Outgoing]:
    """Neighbours of one topic and shape as one, so that single sends share batches."""
    for _, alike in groupby(
        waiting, lambda each: (each.topic, each.partitions is None, each.headers is None)
    ):
        (topic, *_), *columns = zip(*alike, strict=True)
        joined: list[Any] = [
            None if parts[0] is None else list(chain.from_iterable(parts)) for parts in columns
        ]
        yield Outgoing(topic, *joined)
