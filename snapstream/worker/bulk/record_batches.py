"""Kafka's record batch format: written here many records at once, and read by aiokafka's compiled codec.

aiokafka's writer sums in software and copies each batch several times, which is slow for wide rows.
"""

import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import crc32c
import numpy as np
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch, _DefaultRecordBatchPy
from aiokafka.record.util import encode_varint

from snapstream.wire.limits import MAX_BATCH_BYTES
from snapstream.wire.records import Headers, Outgoing, Record
from snapstream.worker.bulk.compression import COMPRESSORS

_START = struct.Struct(">qiibI")
"""Base offset, the size of all after this size, leader epoch, magic, and the checksum of all after it."""
_CHECKED = struct.Struct(">hiqqqhii")
"""Attributes, last offset delta, first and last timestamp, producer id, epoch and sequence, records."""
HEADER_BYTES = _START.size + _CHECKED.size
_SIZE_END = 12
_MAGIC = 2
_CODEC_BITS, _LOG_APPEND_TIME_BIT = 0b111, 0b1000
_FRAME_BYTES = 2 + 4 * 3
"""The most that a record takes besides its key, value and headers: no number in a batch passes 3 bytes."""
_LOOKED_UP = 1 << 13

# Handing the GIL over for each batch would cost more than the sum.
_checksum = partial(crc32c.crc32c, gil_release_mode=0)


class _Column(NamedTuple):
    """One part of each record: its bytes, and how many they are."""

    parts: Any
    sizes: Any

    @classmethod
    def of(cls, parts: Sequence[Any]) -> "_Column":
        return cls(np.fromiter(parts, object, len(parts)), np.fromiter(map(len, parts), np.int64, len(parts)))

    @classmethod
    def nullable(cls, parts: Sequence[bytes | None]) -> "_Column":
        """A null has no bytes, and the size -1."""
        try:
            return cls.of(parts)
        except TypeError:
            filled = cls.of([part or b"" for part in parts])
            return cls(filled.parts, filled.sizes - [part is None for part in parts])

    def take(self, rows: np.ndarray) -> "_Column":
        return _Column(self.parts[rows], self.sizes[rows])


def _varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


class _Varints:
    """Encodes many numbers from -1 up, the small ones by looking them up."""

    def __init__(self, prefix: bytes = b"") -> None:
        self._prefix = prefix
        self._table = self._encode([*range(_LOOKED_UP), -1])

    def __call__(self, numbers: np.ndarray) -> _Column:
        if numbers.max() < _LOOKED_UP:
            return self._table.take(numbers)
        distinct, places = np.unique(numbers, return_inverse=True)
        return self._encode(distinct.tolist()).take(places)

    def _encode(self, numbers: list[int]) -> _Column:
        return _Column.of([self._prefix + _varint(number) for number in numbers])


_sizes = _Varints()
_offset_deltas = _Varints(prefix=b"\0\0")  # After a record's attributes and timestamp delta, both none.
_NO_HEADERS = _Column.of([_varint(0)])


class OutgoingBatch:
    """A batch, with the methods that aiokafka's producer calls on its own `BatchBuilder`."""

    def __init__(self, limit: int) -> None:
        self.chunks: list[bytes] = []
        self.count = 0
        self.room = limit - HEADER_BYTES
        self._timestamp = time.time_ns() // 1_000_000
        self._producer_state = (-1, -1, -1)
        self._codec = 0

    def compress(self, codec: str) -> None:
        """Once it is full."""
        number, encode = COMPRESSORS[codec]
        packed = encode(b"".join(self.chunks))
        if len(packed) < sum(map(len, self.chunks)):
            self._codec, self.chunks = number, [packed]

    def record_count(self) -> int:
        return self.count

    def closed(self) -> bool:
        return True

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer_state = (producer_id, epoch, sequence)

    def _build(self) -> list[bytes]:
        """In parts, which go to the socket as they are."""
        times = self._timestamp, self._timestamp
        header = _CHECKED.pack(self._codec, self.count - 1, *times, *self._producer_state, self.count)
        parts = [header, *self.chunks]
        checksum = reduce(lambda so_far, part: _checksum(part, so_far), parts, 0)
        return [_START.pack(0, _START.size - _SIZE_END + sum(map(len, parts)), -1, _MAGIC, checksum), *parts]


class _Run(NamedTuple):
    """Consecutive rows that go into one batch."""

    batch: OutgoingBatch
    start: int
    end: int
    first_delta: int


class TopicPacker:
    """Packs one topic's records, whose partitions are given, into batches of at most `limit` bytes."""

    def __init__(self, limit: int = MAX_BATCH_BYTES) -> None:
        self._limit = limit
        self.batches: dict[int, list[OutgoingBatch]] = defaultdict(lambda: [OutgoingBatch(limit)])

    def add(self, records: Outgoing) -> None:
        partitions = np.asarray(records.partitions)
        order = partitions.argsort(kind="stable")
        keys = _Column.nullable(records.keys).take(order)
        values = [_Column.nullable(records.values).take(order)]
        if records.tails is not None:
            values.append(_Column.of(records.tails).take(order))
        value_sizes: Any = sum(column.sizes for column in values)
        headers = _NO_HEADERS
        if records.headers is not None:
            headers = _Column.of(list(map(_encode_headers, records.headers))).take(order)
        filling = np.maximum(keys.sizes, 0) + np.maximum(value_sizes, 0) + headers.sizes

        runs = list(self._book(partitions[order], np.cumsum(filling + _FRAME_BYTES)))
        shifts = np.repeat(
            [run.first_delta - run.start for run in runs], [run.end - run.start for run in runs]
        )
        delta = _offset_deltas(np.arange(len(order)) + shifts)
        key_size, value_size = _sizes(keys.sizes), _sizes(value_sizes)
        size = _sizes(filling + delta.sizes + key_size.sizes + value_size.sizes)

        layout = size, delta, key_size, keys, value_size, *values, headers
        parts = np.empty((len(order), len(layout)), object)
        for place, column in enumerate(layout):
            parts[:, place] = column.parts
        for batch, start, end, _ in runs:
            batch.chunks.append(b"".join(parts[start:end].ravel().tolist()))

    def _book(self, partitions: np.ndarray, ends: np.ndarray) -> Iterator[_Run]:
        """Finds room for rows in order of partition. `ends` is the running total of their bytes."""
        start = booked = 0
        lasts = np.append(np.flatnonzero(partitions[1:] != partitions[:-1]), len(partitions) - 1)
        for partition, stop in zip(partitions[lasts].tolist(), (lasts + 1).tolist(), strict=True):
            batches = self.batches[partition]
            while start < stop:
                batch, end = batches[-1], stop
                if ends.item(end - 1) - booked > batch.room:
                    end = int(ends.searchsorted(booked + batch.room, "right"))
                if end <= start and batch.count:
                    batches.append(OutgoingBatch(self._limit))
                    continue
                end = max(end, start + 1)  # An empty batch takes any one record.
                yield _Run(batch, start, end, batch.count)
                batch.count += end - start
                batch.room -= ends.item(end - 1) - booked
                start, booked = end, ends.item(end - 1)


def _encode_headers(headers: Headers) -> bytes:
    fields = [field for name, value in headers for field in (name.encode(), value)]
    sized = (_varint(-1) if field is None else _varint(len(field)) + field for field in fields)
    return _varint(len(headers)) + b"".join(sized)


def split_batches(fetched: bytes | memoryview) -> Iterator[memoryview]:
    """The whole batches, as a fetch may end in the middle of one.

    Each is checked with the processor's CRC instruction, which aiokafka's own check does not use.
    """
    view, start = memoryview(fetched), 0
    while start + _START.size <= len(fetched):
        _, size, _, _, checksum = _START.unpack_from(fetched, start)
        end = start + _SIZE_END + size
        if end > len(fetched):
            return
        if end < start + HEADER_BYTES or _checksum(view[start + _START.size : end]) != checksum:
            raise CorruptRecordException
        yield view[start:end]
        start = end


def rewritten(batch: memoryview, records: memoryview, append_time: int | None) -> memoryview:
    """The batch with these uncompressed records, and maybe another timestamp. Its checksum is left stale."""
    attributes, last_delta, first_time, last_time, *rest = _CHECKED.unpack_from(batch, _START.size)
    if append_time is not None:
        attributes, last_time = attributes | _LOG_APPEND_TIME_BIT, append_time
    base_offset, _, *others = _START.unpack_from(batch)
    start = _START.pack(base_offset, HEADER_BYTES - _SIZE_END + len(records), *others)
    checked = _CHECKED.pack(attributes & ~_CODEC_BITS, last_delta, first_time, last_time, *rest)
    return memoryview(b"".join([start, checked, records]))


def read_records(batch: memoryview) -> list[Record]:
    try:
        return list(DefaultRecordBatch(batch))
    except UnicodeDecodeError:
        # Brokers let in a header name that is not UTF-8, and it must not stop the partition for good.
        lenient = _DefaultRecordBatchPy(batch)
        lenient._buffer = _AnyText(lenient._buffer)
        return list(lenient)


class _AnyText(bytearray):
    def __getitem__(self, where: Any) -> Any:
        found = super().__getitem__(where)
        return _AnyText(found) if isinstance(where, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
