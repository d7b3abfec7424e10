"""aiokafka's client, changed through its private parts: it copies no batch, and paces its requests."""

import asyncio
import time
from typing import Any

from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import GroupLoadInProgressError, NotCoordinatorForGroupError, for_code
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.produce import ProduceRequest

from snapstream.kafka.connection import Connection
from snapstream.kafka.options import kafka_python_options
from snapstream.worker.bulk.frames import Frames, PartedProduceRequest
from snapstream.worker.bulk.record_batches import HEADER_BYTES

_TRICKLE_BYTES, _TRICKLE_SECONDS = 128 << 10, 0.04
"""After moving fewer bytes, a client pauses: a request for every few records would take a whole core."""

_PAUSE_SECONDS = 0.25
_EMPTY_BATCH = bytes(HEADER_BYTES)


class _AsyncTokens(AbstractTokenProvider):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def token(self) -> str:
        return await asyncio.to_thread(self._connection.token_function)

    def extensions(self) -> dict[str, str]:
        return self._connection.token_extensions


def aiokafka_options(connection: Connection) -> dict[str, Any]:
    options = kafka_python_options(connection)
    if "sasl_oauth_token_provider" in options:
        options["sasl_oauth_token_provider"] = _AsyncTokens(connection)
    return options


class BulkClient(AIOKafkaClient):
    fetched: dict[TopicPartition, bytes | memoryview]
    """The batches of the latest fetch. aiokafka takes no views, so it gets an empty batch in their place."""

    commit_notes: dict[TopicPartition, str]
    """The metadata of the committed offsets that were last asked for, which aiokafka drops."""

    _next_fetch: dict[int, float]

    @classmethod
    def take_over(cls, client: AIOKafkaClient) -> None:
        """Producers and consumers make their own client, and take no class for it."""
        client.__class__, client.fetched, client.commit_notes, client._next_fetch = cls, {}, {}, {}

    async def send(self, node: int, request: Any, **where: Any) -> Any:
        if isinstance(request, FetchRequest):
            return await self._fetch(node, request)
        if isinstance(request, OffsetFetchRequest):
            return self._read_offsets(request, await super().send(node, request, **where))
        if isinstance(request, ProduceRequest):
            request = PartedProduceRequest(None, request.required_acks, request._timeout, request._topics)
        return await super().send(node, request, **where)

    def _read_offsets(self, request: OffsetFetchRequest, response: Any) -> Any:
        """aiokafka looks for errors only beside each partition, and takes no answer for "no offset"."""
        if error := getattr(response, "error_code", 0):
            if for_code(error).retriable and error != GroupLoadInProgressError.errno:
                error = NotCoordinatorForGroupError.errno
            asked = request._partitions
            response.topics = [(topic, [(at, -1, "", error) for at in numbers]) for topic, numbers in asked]
            return response
        for topic, partitions in response.topics:
            self.commit_notes.update((TopicPartition(topic, at), note or "") for at, _, note, _ in partitions)
        return response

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
        if size < _TRICKLE_BYTES:
            self._next_fetch[node] = time.monotonic() + _TRICKLE_SECONDS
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
