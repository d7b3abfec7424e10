"""The `resolved` topic: each live record's entity, as JSON under its id. A null value is a delete."""

import msgspec

from snapstream.wire.parsing import UNREADABLE
from snapstream.wire.records import Origin

MAX_MATCHES = 10


class ResolvedMatch(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    probability: float
    verdict: bool = False
    """A person said so, and the probability is 1."""


class Resolved(msgspec.Struct, gc=False):
    id: str
    entity: str
    source: str
    origin: Origin
    matches: list[ResolvedMatch]
    """The record's strongest pairs within its entity, best first."""

    @property
    def own_id(self) -> str:
        """The id that it had in its source's file: 5 for `buy/5`."""
        return self.id.removeprefix(f"{self.source}/") if self.source else self.id


encode_resolved = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Resolved).decode


def decode_resolved(value: bytes | None) -> Resolved | None:
    """None for a delete, and for a value that snapstream cannot have written."""
    try:
        return _decode(value) if value else None
    except UNREADABLE:
        return None
