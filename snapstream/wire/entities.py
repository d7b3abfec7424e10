"""The `entities` topic: every input form in, checked columns out."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from snapstream.model.rows import Rows
from snapstream.wire.dead_letters import DeadLetter, first_origin
from snapstream.wire.features import INDEX, VALUE, Sparse, faulty_rows, to_matrix
from snapstream.wire.limits import MAX_ID_BYTES, MAX_SOURCE_BYTES, MAX_VALUE_BYTES, Cause, Refusal
from snapstream.wire.parsing import (
    MAP_MARKERS,
    NO_ATTRS,
    UNREADABLE,
    Parser,
    checked_attrs,
    id_bytes,
    id_from_key,
    id_refusal,
)
from snapstream.wire.records import Fetched, Origin, Record

_ER_FIELD_BYTES = 256 + MAX_SOURCE_BYTES
"""At least what an `er` value takes besides its id, features and attrs."""
_NOTHING_TO_COMPARE = "The record has no letters or digits in any field that counts."


class Entity(msgspec.Struct, gc=False, omit_defaults=True):
    features: bytes | list[float] | Sparse | None = None
    """Without them, the attrs are the record."""
    id: str | int | None = None
    attrs: msgspec.Raw = NO_ATTRS
    source: str | None = None
    distinct: bool | None = False
    space: str | None = None


class InputForm(NamedTuple):
    """What a prefix takes: vectors of this width or, given `featurise`, records."""

    width: int
    featurise: Callable[[list[dict[str, Any]]], Rows] | None = None
    space: str | None = None


class Deletion(NamedTuple):
    id: str
    origin: Origin


@dataclass
class Arrivals:
    """The valid entities of a fetch, as columns in their input order, and what else it held."""

    matrix: Rows = field(init=False)
    entities: list[Any] = field(default_factory=list)
    """Each an `Entity` whose id is text, whose attrs are MessagePack, and whose features are in bytes."""
    keys: list[bytes] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    deletions: list[tuple[int, Deletion]] = field(default_factory=list)
    """Each with the number of entities before it."""
    refused: list[DeadLetter] = field(default_factory=list)
    has_sources: bool = False


_CAUSES = {"id": Cause.BAD_ID, "features": Cause.BAD_FEATURES, "space": Cause.WRONG_SPACE}
_CAUSES |= {"source": Cause.BAD_SOURCE, "distinct": Cause.BAD_SOURCE}
_parser = Parser(Entity, _CAUSES, Cause.UNDECODABLE)
parse_entity = _parser.parse
"""Checks no more than the fields' types."""


def decode_entities(fetch: Sequence[Fetched], form: InputForm) -> Arrivals:
    arrivals = Arrivals()
    inputs: list[Record] = []
    records: list[dict[str, Any]] = []
    ends = []
    for fetched in fetch:
        _read(fetched, form, arrivals, inputs, records)
        ends.append(len(inputs))
    if form.featurise:
        matrix: Any = form.featurise(records)
        empty = np.flatnonzero(np.diff(matrix.indptr) == 0).tolist()
        faults = dict.fromkeys(empty, Refusal(Cause.NOTHING_TO_COMPARE, _NOTHING_TO_COMPARE))
    else:
        matrix = to_matrix([each.features for each in arrivals.entities], form.width)
        faults = faulty_rows(matrix)
    if rows := sorted(faults):
        for row in rows:
            topic, partition, _ = fetch[bisect_right(ends, row)]
            arrivals.refused.append(DeadLetter(topic, partition, inputs[row], faults[row]))
        _drop(arrivals, rows)
        if form.featurise:
            matrix = matrix[np.delete(np.arange(len(inputs)), rows)]
        else:
            matrix = to_matrix([each.features for each in arrivals.entities], form.width)
    arrivals.matrix = matrix
    return arrivals


def _read(
    fetched: Fetched, form: InputForm, arrivals: Arrivals, inputs: list[Record], records: list[dict[str, Any]]
) -> None:
    """The worker's one loop over single records; what can be checked in bulk is left out of it."""
    topic, partition, _ = fetched
    decoders, parse, takes_records = _parser.decoders, _parser.parse, form.featurise is not None
    dense_bytes = -1 if takes_records else form.width * VALUE.itemsize
    entities, keys, origins = arrivals.entities, arrivals.keys, arrivals.origins
    name: Any
    for record in fetched.records:
        origin = (record.timestamp, partition, record.offset)
        if record.headers:
            origin = first_origin(record.headers, origin)
        value = record.value
        try:
            if value is None:
                name = id_bytes(id_from_key(record.key)).decode()
                arrivals.deletions.append((len(keys), Deletion(name, origin)))
                continue
            try:  # The usual case, without a call in Python.
                entity = decoders[value[0]](value) if 0 < len(value) <= MAX_VALUE_BYTES else parse(value)
            except UNREADABLE:
                entity = parse(value)
            name = entity.id
            if type(name) is not str:
                name = entity.id = id_from_key(record.key) if name is None else str(name)
            key = name.encode()
            if not 0 < len(key) <= MAX_ID_BYTES:
                raise id_refusal(key)
            if entity.source or entity.distinct or entity.space:
                arrivals.has_sources = True
                check_source(entity.source)
                check_space(entity.space, form.space)
            fields = None
            if entity.attrs is not NO_ATTRS:
                entity.attrs, fields = checked_attrs(entity.attrs, value[0] not in MAP_MARKERS)
            features = entity.features
            if type(features) is not bytes or len(features) != dense_bytes:
                if takes_records != (features is None):
                    raise kind_refusal(takes_records)
                if isinstance(features, Sparse):
                    _compact_sparse(features, form.width, len(key) + len(entity.attrs))
                elif features is not None:
                    entity.features = _compact_dense(features, form.width)
            if key != record.key:
                raise _key_refusal(name)
        except Refusal as refusal:
            arrivals.refused.append(DeadLetter(topic, partition, record, refusal.bare()))
            continue
        if takes_records:
            records.append(fields or {})
        entities.append(entity)
        keys.append(key)
        origins.append(origin)
        inputs.append(record)


def check_source(source: str | None) -> None:
    if source and (not isinstance(source, str) or len(source.encode()) > MAX_SOURCE_BYTES):
        raise Refusal(Cause.BAD_SOURCE, f"A source's name must be text of {MAX_SOURCE_BYTES} bytes at most.")


def check_space(sent: str | None, live: str | None) -> None:
    if sent and live and sent != live:
        raise Refusal(
            Cause.WRONG_SPACE,
            f"The features are of the space {sent!r:.100}, but the model takes {live!r}; a new encoder needs "
            "topics of its own, under another --prefix.",
        )


def kind_refusal(takes_records: bool) -> Refusal:
    detail = (
        "These topics take records, but the entity has features; send its fields as attrs alone."
        if takes_records
        else "These topics take vectors, but the entity has no features; send records under another --prefix."
    )
    return Refusal(Cause.BAD_FEATURES, detail)


def width_refusal(count: float, width: int) -> Refusal:
    return Refusal(Cause.WRONG_WIDTH, f"The entity has {count:g} features, but the model takes {width}.")


def _key_refusal(name: str) -> Refusal:
    return Refusal(
        Cause.BAD_KEY,
        f"The record's key must be its id, {name!r:.100}, or its versions could be applied out of order. Set "
        "the key in the producer; `snapstream dlq replay` sends this record again under its id.",
    )


def _compact_dense(features: bytes | list[float], width: int) -> bytes:
    count = len(features) if isinstance(features, list) else len(features) / VALUE.itemsize
    if count != width:
        raise width_refusal(count, width)
    return _float_bytes(features)


def _compact_sparse(features: Sparse, width: int, other_bytes: int) -> None:
    if features.width is not None and features.width != width:
        raise width_refusal(features.width, width)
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


@lru_cache(maxsize=1024)
def _float_packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}f").pack


def _float_bytes(numbers: Sequence[float]) -> bytes:
    try:
        return _float_packer(len(numbers))(*numbers)
    except OverflowError:
        raise Refusal(Cause.NOT_FINITE, "A feature is too large for a float32.") from None


def _drop(arrivals: Arrivals, rows: list[int]) -> None:
    columns: list[list[Any]] = [arrivals.entities, arrivals.keys, arrivals.origins]
    for column in columns:
        for row in reversed(rows):
            del column[row]
    arrivals.deletions = [(before - bisect_left(rows, before), gone) for before, gone in arrivals.deletions]
