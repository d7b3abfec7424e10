"""aiokafka's client, changed through its private parts: it copies no batch, and waits for its brokers."""

import asyncio
import time
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Int32, String

from snapstream.kafka.bulk.record_batches import HEADER_BYTES

TRICKLE_BYTES, TRICKLE_SECONDS = 128 << 10, 0.005
"""After moving fewer bytes, a client pauses: a request for every few records would take a whole core."""

_PAUSE_SECONDS = 0.25
_DESCRIBE_CONFIGS = 32
_INT32_BYTES = 4
_LONGEST_NAME = 255
_EMPTY_BATCH = bytes(HEADER_BYTES)


def describes_configs(connection: AIOKafkaConnection) -> bool:
    return _DESCRIBE_CONFIGS in connection._versions


class BulkClient(AIOKafkaClient):
    """A produce request's batches are each a list of parts."""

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
            request = _PartedProduceRequest(None, request.required_acks, request._timeout, request._topics)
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
        if connection and connection.connected() and not isinstance(connection._protocol, _Frames):
            connection._protocol = _Frames(connection)
        return connection


class _Frames(asyncio.BufferedProtocol):
    """Takes a connection's transport over, and reads each answer straight into a buffer of its size."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._transport, self._stream = connection._writer.transport, connection._protocol
        self._expect(_INT32_BYTES)
        self._has_size = False
        self._transport.set_protocol(self)
        connection._writer.write = self._write

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._frame[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < len(self._frame):
            return
        frame, self._has_size = self._frame, not self._has_size
        if self._has_size:
            self._expect(int.from_bytes(frame, signed=True))
        else:
            self._expect(_INT32_BYTES)
            self._hand_over(frame)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stream.connection_lost(exc)

    def _expect(self, size: int) -> None:
        self._frame, self._filled = np.empty(size, np.uint8).data, 0

    def _hand_over(self, frame: memoryview) -> None:
        _, request, _ = self._connection._requests[0]
        if request.API_KEY == FetchRequest.API_KEY:
            # aiokafka copies the frame that it is given, so it gets only the correlation id.
            response = request.RESPONSE_TYPE.decode(_Fields(frame[_INT32_BYTES:]))
            request.RESPONSE_TYPE, frame = SimpleNamespace(decode=lambda _: response), frame[:_INT32_BYTES]
        self._connection._handle_frame(frame)

    def _write(self, request: "bytes | _Parts") -> None:
        self._transport.writelines(request.parts if isinstance(request, _Parts) else [request])


class _Fields:
    """A stream for aiokafka's schemas, in which a long field is a view."""

    def __init__(self, frame: memoryview) -> None:
        self._unread = frame

    def read(self, size: int) -> bytes | memoryview:
        field, self._unread = self._unread[:size], self._unread[size:]
        return field if size > _LONGEST_NAME else bytes(field)


class _Parts:
    """Stands for a request's bytes while the connection puts its header and its size before them."""

    def __init__(self, parts: list[bytes]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __radd__(self, prefix: bytes) -> "_Parts":
        return _Parts([prefix, *self.parts])


class _PartedProduceRequest(ProduceRequest):
    """aiokafka would copy the batches at each level of its schema."""

    def build(self, version: Any) -> Any:
        request = version(None, self.required_acks, self._timeout, [])
        parts = [request.encode().removesuffix(Int32.encode(0)), Int32.encode(len(self._topics))]
        for topic, batches in self._topics:
            parts += String("utf-8").encode(topic), Int32.encode(len(batches))
            for partition, batch in batches:
                parts += Int32.encode(partition), Int32.encode(sum(map(len, batch))), *batch
        request.encode = partial(_Parts, parts)
        return request
