"""Kafka's default partitioner (murmur2 of the key), for many keys at once."""

from collections.abc import Sequence

import numpy as np
from aiokafka.partitioner import murmur2

_FEW = 24
_SEED = 0x9747B28C
_MIX = np.uint32(0x5BD1E995)


def partitions_of(keys: Sequence[bytes | None], count: int) -> np.ndarray:
    present = [key or b"" for key in keys]
    lengths = np.fromiter(map(len, present), np.int64, len(present))
    hashes = np.empty(len(present), np.uint32)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        alike = [present[row] for row in rows.tolist()]
        hashes[rows] = _hash_alike(alike, length) if len(alike) > _FEW else list(map(murmur2, alike))
    return (hashes & 0x7FFFFFFF) % count


def _hash_alike(keys: list[bytes], length: int) -> np.ndarray:
    padded = np.zeros((len(keys), length // 4 * 4 + 4), np.uint8)
    padded[:, :length] = np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), length)
    *words, tail = padded.view("<u4").T
    hashes = np.full(len(keys), _SEED ^ length, np.uint32)
    for word in words:
        mixed = word * _MIX
        hashes = hashes * _MIX ^ (mixed ^ mixed >> 24) * _MIX
    if length % 4:
        hashes = (hashes ^ tail) * _MIX
    hashes = (hashes ^ hashes >> 13) * _MIX
    return hashes ^ hashes >> 15
