"""The `dlq` topic: a refused record, untouched, with its cause and its place in headers."""

from collections.abc import Sequence
from typing import NamedTuple

from snapstream.wire.limits import MAX_BATCH_BYTES, Refusal
from snapstream.wire.records import Headers, Origin, Outgoing, Record

_PREFIX = "snapstream."
_REPLAYED = _PREFIX + "replayed"
_ORIGIN_FIELDS = ("timestamp", "partition", "offset")
_MAX_COPY_BYTES = MAX_BATCH_BYTES - 4096
_CUT_BYTES = 64 * 1024
_MAX_DETAIL = 500


class DeadLetter(NamedTuple):
    topic: str
    partition: int
    record: Record
    refusal: Refusal


def read_notes(headers: Headers) -> dict[str, str]:
    """Our headers, without their prefix."""
    return {
        name.removeprefix(_PREFIX): (value or b"").decode(errors="replace")
        for name, value in headers
        if name.startswith(_PREFIX)
    }


def _headers(**notes: object) -> list[tuple[str, bytes | None]]:
    return [(_PREFIX + name, str(note).encode()) for name, note in notes.items()]


def replay_headers(notes: dict[str, str]) -> Headers:
    return _headers(replayed="true", **{name: notes.get(name, "") for name in _ORIGIN_FIELDS})


def first_origin(headers: Headers, own: Origin) -> Origin:
    """A replayed record keeps its first origin, so that it cannot undo a later fix."""
    if _REPLAYED not in dict(headers):
        return own
    notes = read_notes(headers)
    try:
        timestamp, partition, offset = (int(notes[name]) for name in _ORIGIN_FIELDS)
    except (KeyError, ValueError):
        return own
    first = (timestamp, partition, offset)
    return min(first, own) if all(0 <= part < 2**63 for part in first) else own


def encode_dead_letters(letters: Sequence[DeadLetter], dlq: str) -> Outgoing:
    keys, values, headers = [], [], []
    for topic, partition, record, refusal in letters:
        key, value = record.key, record.value
        origin = first_origin(record.headers, (record.timestamp, partition, record.offset))
        notes = _headers(
            error=refusal.cause,
            detail=str(refusal)[:_MAX_DETAIL],
            topic=topic,
            **dict(zip(_ORIGIN_FIELDS, origin, strict=True)),
        )
        if "replayed" in read_notes(record.headers):
            notes += _headers(replayed="true")
        if (size := len(key or b"") + len(value or b"")) > _MAX_COPY_BYTES:
            key, value = key and key[:_CUT_BYTES], value and value[:_CUT_BYTES]
            notes += _headers(truncated=size)
        keys.append(key)
        values.append(value)
        headers.append(notes)
    return Outgoing(dlq, keys, values, [0] * len(keys), headers)
