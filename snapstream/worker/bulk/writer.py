"""Idempotent, acknowledged writes of many records at once, for the worker."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import starmap, zip_longest

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.producer.transaction_manager import TransactionManager

from snapstream.errors import DeliveryError
from snapstream.kafka.connection import Connection
from snapstream.wire.records import Outgoing
from snapstream.worker.bulk.client import BulkClient, aiokafka_options
from snapstream.worker.bulk.record_batches import OutgoingBatch, TopicPacker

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


class Sequences(TransactionManager):
    def increment_sequence_number(self, tp: TopicPartition, increment: int) -> None:
        """Kafka wraps to 0, and aiokafka to a negative number, which the broker refuses."""
        self._sequence_numbers[tp] = (self.sequence_number(tp) + increment) % 2**31


class BulkWriter:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._options = aiokafka_options(connection)
        self._timeout = timeout

    async def start(self) -> None:
        self._producer = AIOKafkaProducer(enable_idempotence=True, **self._options)
        BulkClient.take_over(self._producer.client)
        self._producer._txn_manager.__class__ = Sequences
        await self._producer.start()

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
