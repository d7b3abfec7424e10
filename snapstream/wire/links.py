"""The `links` topic: each arrival's likeliest links, as JSON."""

import msgspec

from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.parsing import UNREADABLE
from snapstream.wire.records import Origin


class Link(msgspec.Struct, gc=False):
    relation: str
    inverse: bool
    """True where the arrival is the link's target, and its partner the source."""
    id: str
    """The partner's."""
    score: float
    """An estimate of the link's probability."""


class EntityLinks(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    origin: Origin
    links: list[Link]
    """Best first."""
    model: str = ""
    deleted: bool = False


_to_json = msgspec.json.Encoder().encode
_from_json = msgspec.json.Decoder(EntityLinks).decode


def encode_links(answer: EntityLinks) -> bytes:
    """Where very long names would not fit in one record, the last links are left out."""
    while len(value := _to_json(answer)) > MAX_VALUE_BYTES:
        answer = msgspec.structs.replace(answer, links=answer.links[:-1])
    return value


def decode_links(value: bytes | None) -> EntityLinks | None:
    """None for a value that snapstream cannot have written."""
    try:
        return _from_json(value or b"")
    except UNREADABLE:
        return None
