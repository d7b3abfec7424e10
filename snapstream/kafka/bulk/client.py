"""aiokafka's client, changed through its private parts: it copies no batch, and paces its requests."""

import asyncio
import time
from typing import Any

from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.produce import ProduceRequest

from snapstream.kafka.bulk.frames import Frames, PartedProduceRequest
from snapstream.kafka.bulk.record_batches import HEADER_BYTES

TRICKLE_BYTES, TRICKLE_SECONDS = 128 << 10, 0.005
"""After moving fewer bytes, a client pauses: a request for every few records would take a whole core."""

_PAUSE_SECONDS = 0.25
_DESCRIBE_CONFIGS = 32
_EMPTY_BATCH = bytes(HEADER_BYTES)


def describes_configs(connection: AIOKafkaConnection) -> bool:
    return _DESCRIBE_CONFIGS in connection._versions


class BulkClient(AIOKafkaClient):
    fetched: dict[TopicPartition, bytes | memoryview]
    """The batches of the latest fetch. aiokafka takes no views, so it gets an empty batch in their place."""

    _next_fetch: dict[int, float]

    @classmethod
    def take_over(cls, client: AIOKafkaClient) -> None:
        """Producers and consumers make their own client, and take no class for it."""
        client.__class__, client.fetched, client._next_fetch = cls, {}, {}

    async def send(self, node: int, request: Any, **where: Any) -> Any:
        if isinstance(request, FetchRequest):
            return await self._fetch(node, request)
        if isinstance(request, ProduceRequest):
            request = PartedProduceRequest(None, request.required_acks, request._timeout, request._topics)
        return await super().send(node, request, **where)

    async def _fetch(self, node: int, request: FetchRequest) -> Any:
        await asyncio.sleep(self._next_fetch.pop(node, 0) - time.monotonic())
        response = await super().send(node, request)
        size = 0
        for topic, partitions in response.topics:
            for place, (partition, *facts, batches) in enumerate(partitions):
                if batches:
                    self.fetched[TopicPartition(topic, partition)] = batches
                    partitions[place] = (partition, *facts, _EMPTY_BATCH)
                    size += len(batches)
        if size < TRICKLE_BYTES:
            self._next_fetch[node] = time.monotonic() + TRICKLE_SECONDS
        return response

    async def bootstrap(self) -> None:
        """aiokafka never recovers from a first answer without brokers."""
        await super().bootstrap()
        while not self.cluster.brokers():
            await asyncio.sleep(_PAUSE_SECONDS)
            await super().bootstrap()

    async def _metadata_update(self, *arguments: Any) -> bool:
        """aiokafka asks an absent broker in a tight loop."""
        if not (updated := await super()._metadata_update(*arguments)):
            await asyncio.sleep(_PAUSE_SECONDS)
        return updated

    async def _get_conn(self, *arguments: Any, **options: Any) -> Any:
        connection = await super()._get_conn(*arguments, **options)
        # A new connection has had all its answers, so no frame is half read.
        if connection and connection.connected() and not isinstance(connection._protocol, Frames):
            connection._protocol = Frames(connection)
        return connection
