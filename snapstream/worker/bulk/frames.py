"""Requests and answers on one of aiokafka's connections, without a copy of their batches."""

import asyncio
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Int32, String

_INT32_BYTES = 4
_LONGEST_NAME = 255


class Frames(asyncio.BufferedProtocol):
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
        try:
            self._transport.writelines(request.parts if isinstance(request, _Parts) else [request])
        except RuntimeError as error:  # uvloop's word for a closed socket; aiokafka retries only on OSError.
            raise ConnectionResetError(str(error)) from error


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


class PartedProduceRequest(ProduceRequest):
    """Each batch is a list of parts. aiokafka would copy them at each level of its schema."""

    def build(self, version: Any) -> Any:
        request = version(None, self.required_acks, self._timeout, [])
        parts = [request.encode().removesuffix(Int32.encode(0)), Int32.encode(len(self._topics))]
        for topic, batches in self._topics:
            parts += String("utf-8").encode(topic), Int32.encode(len(batches))
            for partition, batch in batches:
                parts += Int32.encode(partition), Int32.encode(sum(map(len, batch))), *batch
        request.encode = partial(_Parts, parts)
        return request
