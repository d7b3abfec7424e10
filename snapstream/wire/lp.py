"""The `lp` topic: an arrival's embedding, and where its link partners are likely to live."""

import msgspec

from snapstream.wire.records import Origin


class Target(msgspec.Struct, gc=False):
    relation: str
    inverse: bool
    """True where the arrival is the link's target, and its partner the source."""
    communities: list[int]


class LpRecord(msgspec.Struct, gc=False):
    id: str
    community: int
    confidence: float
    model: str
    embedding: bytes
    attrs: msgspec.Raw
    origin: Origin
    targets: list[Target]


unpack_lp = msgspec.msgpack.Decoder(LpRecord).decode
