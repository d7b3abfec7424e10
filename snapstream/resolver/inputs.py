"""A user's files, frames or arrays as the records of named sources."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.arrays import as_features
from snapstream.files.entities import ARRAY_SUFFIXES, holds_records, read_all_entities
from snapstream.files.records import as_records, open_records
from snapstream.model.fields import cells_of, field_name
from snapstream.resolver.record import SourceRecord

_FEWEST_DIMENSIONS = 8


@dataclass(frozen=True)
class Source:
    name: str
    ids: list[str]  # The user's own.
    records: list[SourceRecord]
    width: int | None = None  # Of its vectors.


def full_id(source: str, id: str) -> str:
    return f"{source}/{id}" if source else id


def read_sources(
    tables: Sequence[Any], distinct: bool | Collection[str], id_column: str | None
) -> list[Source]:
    named = _named(tables)
    chosen = set(named if distinct is True else [distinct] if isinstance(distinct, str) else distinct or ())
    if unknown := sorted(chosen - set(named)):
        raise InputError(f"No source is named {unknown[0]!r}; choose among {', '.join(named)}.")
    sources = [_read(name, table, name in chosen, id_column) for name, table in named.items()]
    if len({source.width for source in sources if source.records}) > 1:
        kinds = (
            f"{each.name} has {f'vectors of {each.width}' if each.width else 'records'}" for each in sources
        )
        raise InputError(f"The sources cannot be compared: {', '.join(kinds)}. Give one kind, of one width.")
    return sources


def check_ignored(ignore: Collection[str], records: Sequence[SourceRecord]) -> None:
    """A misspelt name would leave the field in."""
    if not ignore:
        return
    names = cells_of(record.fields for record in records).names
    for name in ignore:
        if not any(f"{each}.".startswith(f"{field_name(name)}.") for each in names):
            raise InputError(
                f"No record has a field {name!r} to ignore; they have {', '.join(sorted(names)[:20])}."
            )


def _named(tables: Sequence[Any]) -> dict[str, Any]:
    if not tables:
        raise InputError("There is nothing to resolve; give one table of records or more.")
    first = tables[0]
    if (
        len(tables) == 1
        and isinstance(first, Mapping)
        and not any(isinstance(v, Mapping) for v in first.values())
    ):
        return {str(name): table for name, table in first.items()}
    named: dict[str, Any] = {}
    for place, table in enumerate(tables):
        name = "" if len(tables) == 1 else str(place)
        if isinstance(table, str | PathLike):
            name = "stdin" if str(table) == "-" else Path(table).name.lstrip(".").partition(".")[0]
        if name in named:
            raise InputError(f"{named[name]} and {table} would both be the source {name!r}; rename one.")
        named[name] = table
    return named


def _read(name: str, table: Any, distinct: bool, id_column: str | None) -> Source:
    if isinstance(table, str | PathLike) and _holds_vectors(Path(table), id_column):
        entities = read_all_entities(Path(table), id_column=id_column)
        return _of_vectors(name, list(entities.ids), entities.features, distinct)
    if sparse.issparse(table) or (isinstance(table, np.ndarray) and table.dtype.kind in "biuf"):
        features = as_features(table, name or "The array")
        return _of_vectors(name, list(map(str, range(features.shape[0]))), features, distinct)
    given = as_records(table, id_column=id_column)
    ids = list(given.ids)
    pairs = zip(ids, given.fields, strict=True)
    return Source(
        name, ids, [SourceRecord(full_id(name, id), name, distinct, fields) for id, fields in pairs]
    )


def _holds_vectors(path: Path, id_column: str | None) -> bool:
    """A table of a few numbers, or of whole ones such as phone numbers, is records."""
    if path.name.lower().endswith(ARRAY_SUFFIXES):
        return True
    if str(path) == "-" or not path.is_file() or holds_records(path, id_column):
        return False
    values = next(open_records(path, id_column=id_column).chunks()).fields[0].values()
    decimals = sum("." in str(value) for value in values)
    return any(isinstance(value, list) for value in values) or decimals >= max(
        _FEWEST_DIMENSIONS, len(values) / 2
    )


def _of_vectors(name: str, ids: list[str], features: Any, distinct: bool) -> Source:
    if sparse.issparse(features):
        ends = features.indptr[1:-1]
        rows: Any = zip(np.split(features.data, ends), np.split(features.indices, ends), strict=True)
    else:
        rows = ((row, None) for row in features)
    records = [
        SourceRecord(full_id(name, id), name, distinct, {}, *row) for id, row in zip(ids, rows, strict=True)
    ]
    return Source(name, ids, records, features.shape[1])
