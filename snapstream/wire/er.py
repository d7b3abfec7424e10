"""The `er` topic: who lives in each community, and who is to be compared with them."""

from collections.abc import Sequence
from itertools import count
from typing import Literal

import msgspec

from snapstream.model.parts import MAX_COMMUNITIES
from snapstream.wire.features import VALUE, Features
from snapstream.wire.parsing import NO_ATTRS, UNREADABLE, pack
from snapstream.wire.records import Headers, Origin, Record

_ORIGIN_HEADER = "snapstream.origin"


class ErRecord(msgspec.Struct, gc=False):
    id: str
    role: Literal["home", "probe", "member", "delete"]
    community: int | None
    """None, like confidence and features, for a delete."""
    confidence: float | None
    model: str
    attrs: msgspec.Raw
    origin: Origin
    routes: int = 0
    """How many routes the arrival had, its home included; 0 for a member or a delete."""
    source: str = ""
    distinct: bool = False
    features: Features | None = None
    """None for a record, whose attrs are all there is. Last, so that a dense row can be its value's tail."""


class Removal(msgspec.Struct, gc=False):
    """A null value: the entity has left this community. With an empty id, it erases the last probe."""

    id: str
    community: int
    origin: Origin


_unpack_record = msgspec.msgpack.Decoder(ErRecord).decode
_unpack_origin = msgspec.msgpack.Decoder(Origin).decode


def er_key(community: int | None, name: str = "") -> bytes:
    """Without a name, the key of a community's probes; without a community, that of a delete."""
    return f"{'' if community is None else community}:{name}".encode()


PROBE_KEYS = frozenset(map(er_key, range(MAX_COMMUNITIES)))


def without_earlier_probes(keys: Sequence[bytes | None]) -> list[int]:
    """The places of all records but the probes that a later one of their community follows."""
    last = dict(zip(keys, count(), strict=False))
    return [place for place, key in enumerate(keys) if key not in PROBE_KEYS or last[key] == place]


def encode_delete(name: str, model: str, origin: Origin) -> bytes:
    return pack(ErRecord(name, "delete", None, None, model, NO_ATTRS, origin))


def is_delete(record: Record) -> bool:
    return (record.key or b"")[:1] == b":"


def removal_headers(origin: Origin) -> Headers:
    return [(_ORIGIN_HEADER, pack(origin))]


def decode_er(record: Record, width: int) -> ErRecord | Removal | None:
    """None for a record that snapstream cannot have written."""
    try:
        if record.value is None:
            community, name = (record.key or b"").decode().split(":", 1)
            return Removal(name, int(community), _unpack_origin(dict(record.headers)[_ORIGIN_HEADER] or b""))
        message = _unpack_record(record.value)
    except (*UNREADABLE, KeyError, ValueError):
        return None
    if message.role == "delete" or message.community is None:
        return message if message.role == "delete" and message.community is None else None
    features = message.features
    return None if type(features) is bytes and len(features) != width * VALUE.itemsize else message
