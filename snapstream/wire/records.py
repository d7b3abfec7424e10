"""Kafka records as the codecs see them, coming in and going out."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

Headers = Sequence[tuple[str, bytes | None]]

Origin = tuple[int, int, int]
"""An input record's timestamp, partition and offset. The greater origin is the newer version."""

GRAPH_ORIGIN: Origin = (0, 0, 0)
_ORIGIN = struct.Struct(">3Q")


def pack_origin(origin: Origin) -> bytes:
    """Bytes that sort as the origins do."""
    return _ORIGIN.pack(*origin)


def unpack_origin(packed: bytes) -> Any:
    """No bytes stand for no version yet, and give what sorts before every origin."""
    return _ORIGIN.unpack_from(packed) if packed else ()


class Partition(NamedTuple):
    topic: str
    partition: int


Offsets = dict[Partition, int]


class Record(Protocol):
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def offset(self) -> int: ...


class PlainRecord(msgspec.Struct, gc=False):
    key: bytes | None
    value: bytes | None
    offset: int
    timestamp: int
    headers: Headers = ()


class Fetched(NamedTuple):
    """Consecutive records of one partition."""

    topic: str
    partition: int
    records: list[Record]


class Outgoing(NamedTuple):
    """Records for one topic, as columns. Those of one partition are written in this order."""

    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    partitions: Sequence[int] | np.ndarray | None = None
    """Left out, each key's hash decides, as in Kafka's own clients."""
    headers: Sequence[Headers] | None = None
    tails: Sequence[bytes] | None = None
    """The end of each value, kept apart so that it is copied only once. For the worker's writer alone."""
