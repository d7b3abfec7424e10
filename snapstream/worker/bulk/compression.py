"""Compressed batches. They are unpacked within a limit; aiokafka would unpack any, however large."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cramjam
import numpy as np
from aiokafka.codec import lz4_encode, zstd_encode

from snapstream.wire.limits import MAX_UNPACKED_BYTES

_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16


def _snappy_into(data: memoryview, room: memoryview) -> int:
    """Java clients write blocks in the xerial library's framing, and librdkafka one bare block."""
    if data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return cramjam.snappy.decompress_raw_into(data, room)
    unread, filled = data[_XERIAL_HEADER_BYTES:], 0
    while unread:
        end = 4 + int.from_bytes(unread[:4])
        filled += cramjam.snappy.decompress_raw_into(unread[4:end], room[filled:])
        unread = unread[end:]
    return filled


_CODECS: dict[int, Callable[[Any, Any], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}

COMPRESSORS: dict[str, tuple[int, Callable[[bytes], bytes]]] = {
    "lz4": (3, partial(lz4_encode, level=1)),
    "zstd": (4, partial(zstd_encode, level=1)),
}
"""Kafka's number for each codec that the worker can write, and its quickest setting."""


class Decompressor:
    def __init__(self) -> None:
        self._room = np.empty(MAX_UNPACKED_BYTES, np.uint8).data

    def unpack(self, codec: int, data: memoryview) -> memoryview | None:
        """Valid until the next call. None if it does not fit."""
        try:
            return self._room[: _CODECS[codec](data, self._room)]
        except cramjam.DecompressionError:
            return None
