"""The `lp` topic: an arrival's embedding, and where its link partners are likely to live."""

import msgspec

from snapstream.wire.parsing import NO_ATTRS, pack
from snapstream.wire.records import Origin


class Target(msgspec.Struct, gc=False):
    relation: str
    inverse: bool
    """True where the arrival is the link's target, and its partner the source."""
    communities: list[int]


class LpRecord(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    community: int | None
    """None, like confidence, for a delete."""
    confidence: float | None
    model: str
    embedding: bytes
    attrs: msgspec.Raw
    origin: Origin
    targets: list[Target]
    deleted: bool = False


unpack_lp = msgspec.msgpack.Decoder(LpRecord).decode


def encode_lp_delete(name: str, model: str, origin: Origin) -> bytes:
    return pack(LpRecord(name, None, None, model, b"", NO_ATTRS, origin, [], deleted=True))
