"""The `resolver` topic: its last record says which resolver is in charge, and with what threshold."""

from collections.abc import Iterable

import msgspec

from snapstream.wire.parsing import UNREADABLE
from snapstream.wire.records import Outgoing, Record

_CLAIM_KEY = b"claim"


class ResolverClaim(msgspec.Struct):
    token: str
    threshold: float


def encode_claim(topic: str, claim: ResolverClaim) -> Outgoing:
    return Outgoing(topic, [_CLAIM_KEY], [msgspec.json.encode(claim)], [0])


def last_claim(records: Iterable[Record]) -> ResolverClaim | None:
    values = [each.value for each in records if each.key == _CLAIM_KEY and each.value]
    try:
        return msgspec.json.decode(values[-1], type=ResolverClaim) if values else None
    except UNREADABLE:
        return None
