"""The `graph` topic: the edges of the trainer's graph folder, in numbered blocks."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from snapstream.wire.features import INDEX
from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.parsing import UNREADABLE, pack

_BLOCK_EDGES = 50_000


class EdgeBlock(msgspec.Struct, gc=False):
    relation: str
    ids: list[str]
    ends: bytes
    """Each edge's source and target as places in `ids`, in little-endian uint32."""

    @property
    def pairs(self) -> np.ndarray:
        return np.frombuffer(self.ends, INDEX).reshape(-1, 2)


_unpack_block = msgspec.msgpack.Decoder(EdgeBlock).decode


def encode_blocks(
    relation: str, pairs: np.ndarray, ids: Sequence[str], size: int = _BLOCK_EDGES
) -> Iterator[bytes]:
    """`pairs` has a row for each edge: the places of its source and its target in `ids`."""
    for start in range(0, len(pairs), size):
        part = pairs[start : start + size]
        used, ends = np.unique(part.ravel(), return_inverse=True)
        value = pack(EdgeBlock(relation, [ids[row] for row in used.tolist()], ends.astype(INDEX).tobytes()))
        if len(value) > MAX_VALUE_BYTES and len(part) > 1:
            yield from encode_blocks(relation, part, ids, (len(part) + 3) // 4)
        else:
            yield value


def decode_block(value: bytes) -> EdgeBlock | None:
    """None for a value that snapstream cannot have written."""
    try:
        block = _unpack_block(value)
        return block if block.pairs.max() < len(block.ids) else None
    except (*UNREADABLE, ValueError):
        return None
