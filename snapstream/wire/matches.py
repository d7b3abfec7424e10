"""The `matches` topic: each arrival's best candidates, as JSON."""

from typing import Any

import msgspec

from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.records import GRAPH_ORIGIN, Origin


class Candidate(msgspec.Struct, gc=False):
    id: str
    score: float
    attrs: dict[str, Any]
    origin: Origin = GRAPH_ORIGIN
    source: str = ""


class Matches(msgspec.Struct, gc=False):
    """The answer from some of an arrival's routes, or the news that it was deleted."""

    id: str
    attrs: dict[str, Any]
    origin: Origin
    candidates: list[Candidate]
    source: str = ""
    model: str = ""
    routes: int = 0
    """How many routes that model gave the arrival; 0 where that is not known."""
    communities: list[int] = []
    """The routes that this record answers."""
    deleted: bool = False


# A MessagePack extension value has no JSON form.
_to_json = msgspec.json.Encoder(enc_hook=repr).encode


def encode_matches(result: Matches) -> bytes:
    """Where the attrs would not fit in one record, those of the last candidates are left out."""
    value = _to_json(result)
    excess = len(value) - MAX_VALUE_BYTES
    if excess <= 0:
        return value
    for candidate in reversed(result.candidates):
        if excess > 0:
            excess -= len(_to_json(candidate.attrs)) - len(b"{}")
            candidate.attrs = {}
    return _to_json(result)
