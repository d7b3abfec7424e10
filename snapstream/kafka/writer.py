"""Idempotent, acknowledged writes of many records at once: for coroutines, and for blocking code."""

import asyncio
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise, zip_longest
from typing import Any, Self

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from snapstream.errors import DeliveryError
from snapstream.kafka import background
from snapstream.kafka.bulk import build_batches
from snapstream.kafka.connection import Connection
from snapstream.kafka.options import aiokafka_options
from snapstream.kafka.partitioner import partitions_of
from snapstream.wire.limits import MAX_BATCH_BYTES
from snapstream.wire.records import Outgoing

_MAX_WAITING_BYTES = 8 << 20
_RECORD_BYTES = 128
"""About what a waiting record costs besides its value."""


def _undelivered(topic: str, error: Exception) -> DeliveryError:
    return DeliveryError(f"Kafka did not take records for {topic}: {error!s}; check the topic and its ACLs.")


class AsyncWriter:
    def __init__(self, connection: Connection, timeout: float = background.ANSWER_SECONDS) -> None:
        self._options = aiokafka_options(connection)
        self._timeout = timeout

    async def start(self) -> None:
        self._producer = AIOKafkaProducer(
            enable_idempotence=True, max_batch_size=MAX_BATCH_BYTES, **self._options
        )
        await self._producer.start()

    async def stop(self) -> None:
        await self._producer.stop()

    async def write(self, outgoing: Iterable[Outgoing]) -> None:
        """Returns once the broker has acknowledged every record."""
        try:
            async with asyncio.timeout(self._timeout):
                queues = [
                    queue for records in outgoing if records.keys for queue in await self._queues(records)
                ]
                # A request carries one batch for each partition, so they go out a round at a time.
                for batches in zip_longest(*queues):
                    await self._deliver(filter(None, batches))
        except TimeoutError:
            raise DeliveryError(f"Kafka has not acknowledged a write for {self._timeout:g} s.") from None

    async def _deliver(self, batches: Iterable[tuple[str, int, Any]]) -> None:
        sent = []
        try:
            for topic, partition, batch in batches:
                sent.append((topic, await self._producer.send_batch(batch, topic, partition=partition)))
            for topic, acknowledgement in sent:  # noqa: B007
                await acknowledgement
        except KafkaError as error:
            raise _undelivered(topic, error) from error
        finally:
            for _, acknowledgement in sent:
                acknowledgement.cancel()

    async def _queues(self, records: Outgoing) -> list[Iterator[tuple[str, int, Any]]]:
        try:
            count = len(await self._producer.partitions_for(records.topic))
        except KafkaError as error:
            raise _undelivered(records.topic, error) from error
        given = records.partitions
        partitions = partitions_of(records.keys, count) if given is None else np.asarray(given)
        while partitions.max() >= len(await self._producer.partitions_for(records.topic)):
            await asyncio.sleep(0.1)
            await self._producer.client.force_metadata_update()
        order = np.argsort(partitions.astype(np.uint16), kind="stable")
        bounds = [0, *(np.flatnonzero(np.diff(partitions[order])) + 1).tolist(), len(order)]
        rows = order.tolist()
        return [self._queue(records, int(partitions[rows[a]]), rows[a:b]) for a, b in pairwise(bounds)]

    def _queue(self, records: Outgoing, partition: int, rows: list[int]) -> Iterator[tuple[str, int, Any]]:
        def pick(column: Sequence[Any]) -> list[Any]:
            return [column[row] for row in rows]

        headers = None if records.headers is None else pick(records.headers)
        for batch in build_batches(self._producer, pick(records.keys), pick(records.values), headers):
            yield records.topic, partition, batch


class Writer:
    """Writes in the background and in order. A failure is raised by the next call, and by each one after."""

    def __init__(self, connection: Connection) -> None:
        self._writer = AsyncWriter(connection)
        background.finish(self._writer.start())
        self._changed = threading.Condition()
        self._waiting: list[Outgoing] = []
        self._waiting_bytes = 0
        self._pumping = False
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
            self._changed.wait_for(lambda: not self._pumping)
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _pump(self) -> None:
        try:
            while waiting := self._take_waiting():
                for records in _merged(waiting):
                    await self._writer.write([records])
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
