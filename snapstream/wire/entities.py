"""The `entities` topic: every input form in, checked columns out."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from snapstream.model.rows import Rows
from snapstream.wire.dead_letters import DeadLetter, first_origin
from snapstream.wire.features import INDEX, VALUE, Features, Sparse, faulty_rows, to_matrix
from snapstream.wire.limits import MAX_ID_BYTES, MAX_VALUE_BYTES, Cause, Refusal
from snapstream.wire.parsing import (
    MAP_MARKERS,
    NO_ATTRS,
    UNREADABLE,
    Parser,
    checked_attrs,
    id_bytes,
    id_from_key,
    id_refusal,
    pack,
)
from snapstream.wire.records import Fetched, Origin, Record

_ER_FIELD_BYTES = 192
"""At least what an `er` value takes besides its id, features and attrs."""


class Entity(msgspec.Struct, gc=False, omit_defaults=True):
    features: bytes | list[float] | Sparse
    id: str | int | None = None
    attrs: msgspec.Raw = NO_ATTRS


class Deletion(NamedTuple):
    id: str
    origin: Origin


@dataclass
class Arrivals:
    """The valid entities of a fetch, as columns in their input order, and what else it held."""

    matrix: Rows = field(init=False)
    ids: list[str] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    features: list[Features] = field(default_factory=list)
    attrs: list[msgspec.Raw] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    deletions: list[tuple[int, Deletion]] = field(default_factory=list)
    """Each with the number of entities before it."""
    refused: list[DeadLetter] = field(default_factory=list)


_parser = Parser(Entity, {"id": Cause.BAD_ID, "features": Cause.BAD_FEATURES}, Cause.UNDECODABLE)


def encode_entities(
    ids: Sequence[str], rows: Sequence[Features], attrs: Iterable[msgspec.Raw] | None
) -> list[bytes]:
    return list(map(pack, map(Entity, rows, ids, repeat(NO_ATTRS) if attrs is None else attrs)))


def decode_entities(fetch: Sequence[Fetched], width: int) -> Arrivals:
    arrivals = Arrivals()
    sources: list[Record] = []
    ends = []
    for fetched in fetch:
        _read(fetched, width, arrivals, sources)
        ends.append(len(sources))
    arrivals.matrix = to_matrix(arrivals.features, width)
    if faults := faulty_rows(arrivals.matrix):
        for row in sorted(faults):
            topic, partition, _ = fetch[bisect_right(ends, row)]
            arrivals.refused.append(DeadLetter(topic, partition, sources[row], faults[row]))
        _drop(arrivals, sorted(faults))
        arrivals.matrix = to_matrix(arrivals.features, width)
    return arrivals


def _read(fetched: Fetched, width: int, arrivals: Arrivals, sources: list[Record]) -> None:
    """The worker's one loop over single records; what can be checked in bulk is left out of it."""
    topic, partition, records = fetched
    decoders, parse, dense_bytes = _parser.decoders, _parser.parse, width * VALUE.itemsize
    ids, keys, rows, all_attrs, origins = (
        arrivals.ids,
        arrivals.keys,
        arrivals.features,
        arrivals.attrs,
        arrivals.origins,
    )
    name: Any
    for record in records:
        origin = (record.timestamp, partition, record.offset)
        if record.headers:
            origin = first_origin(record.headers, origin)
        value = record.value
        try:
            if value is None:
                name = id_bytes(id_from_key(record.key)).decode()
                arrivals.deletions.append((len(ids), Deletion(name, origin)))
                continue
            try:  # The usual case, without a call in Python.
                entity = decoders[value[0]](value) if 0 < len(value) <= MAX_VALUE_BYTES else parse(value)
            except UNREADABLE:
                entity = parse(value)
            name = entity.id
            if type(name) is not str:
                name = id_from_key(record.key) if name is None else str(name)
            key = name.encode()
            if not 0 < len(key) <= MAX_ID_BYTES:
                raise id_refusal(key)
            attrs = entity.attrs
            if attrs is not NO_ATTRS:
                attrs = checked_attrs(attrs, value[0] not in MAP_MARKERS)
            features = entity.features
            if type(features) is not bytes or len(features) != dense_bytes:
                if isinstance(features, Sparse):
                    features = _compact_sparse(features, len(key) + len(attrs))
                else:
                    features = _compact_dense(features, width)
        except Refusal as refusal:
            arrivals.refused.append(DeadLetter(topic, partition, record, refusal.bare()))
            continue
        ids.append(name)
        keys.append(key)
        rows.append(features)
        all_attrs.append(attrs)
        origins.append(origin)
        sources.append(record)


def _compact_dense(features: bytes | list[float], width: int) -> bytes:
    count = len(features) if isinstance(features, list) else len(features) / VALUE.itemsize
    if count != width:
        raise Refusal(Cause.WRONG_WIDTH, f"The entity has {count:g} features, but the model takes {width}.")
    return _float_bytes(features)


def _compact_sparse(features: Sparse, other_bytes: int) -> Sparse:
    if type(features.indices) is not bytes:
        try:
            features.indices = struct.pack(f"<{len(features.indices)}I", *features.indices)
        except struct.error:
            raise Refusal(Cause.BAD_INDEX, "A feature index is negative or too large.") from None
    if type(features.values) is not bytes:
        features.values = _float_bytes(features.values)
    size = len(features.indices)
    if size != len(features.values) or size % INDEX.itemsize:
        raise Refusal(Cause.BAD_FEATURES, "Sparse features need as many uint32 indices as float32 values.")
    if 2 * size + other_bytes + _ER_FIELD_BYTES > MAX_VALUE_BYTES:
        raise Refusal(Cause.TOO_LARGE, f"Written out, the value would pass {MAX_VALUE_BYTES} bytes.")
    return features


@lru_cache(maxsize=1024)
def _float_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}f").pack


def _float_bytes(numbers: Sequence[float]) -> bytes:
    try:
        return _float_packer(len(numbers))(*numbers)
    except OverflowError:
        raise Refusal(Cause.NOT_FINITE, "A feature is too large for a float32.") from None


def _drop(arrivals: Arrivals, rows: list[int]) -> None:
    columns: list[list[Any]] = [
        arrivals.ids,
        arrivals.keys,
        arrivals.features,
        arrivals.attrs,
        arrivals.origins,
    ]
    for column in columns:
        for row in reversed(rows):
            del column[row]
    arrivals.deletions = [(before - bisect_left(rows, before), gone) for before, gone in arrivals.deletions]
