"""A file of records or vectors that is checked whole, so that sending it cannot stop part-way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from snapstream.errors import InputError
from snapstream.files.edges import Triple
from snapstream.files.entities import (
    ARRAY_SUFFIXES,
    attrs_beside,
    holds_embeddings,
    holds_records,
    read_entities,
)
from snapstream.files.fields import field_text
from snapstream.files.ids import Ids
from snapstream.files.rdf import is_rdf
from snapstream.files.records import Records, open_records
from snapstream.files.renaming import source_name
from snapstream.model import Model
from snapstream.model.rows import Rows
from snapstream.wire.entities import check_source
from snapstream.wire.limits import MAX_ATTRS_BYTES, MAX_ID_BYTES, MAX_VALUE_BYTES, Refusal
from snapstream.wire.parsing import pack_attrs

# A sparse value takes 8 bytes, and must leave room for the attrs, the id, the source and the space's name.
MAX_SPARSE_VALUES = (MAX_VALUE_BYTES - MAX_ATTRS_BYTES - 4 * MAX_ID_BYTES) // 8

_SOURCE_KEYS = ("source", "distinct")
_YES = ("true", "yes", "1")


class FileOptions(NamedTuple):
    records: bool | None = None
    """None: as the model takes them or, without a model, as the file looks."""
    id_column: str | None = None
    features_column: str | None = None
    attrs: Path | None = None
    source: str | None = None
    distinct: bool = False


class SourceOfRows(NamedTuple):
    name: str | None
    distinct: bool


class EntityChunk(NamedTuple):
    ids: Ids
    features: Rows | None
    attrs: Sequence[Mapping[str, Any]] | None
    numbered: bool
    source: SourceOfRows


class CheckedFile:
    """It is read twice, and only its ids are kept."""

    def __init__(self, path: Path, model: Model | None, options: FileOptions) -> None:
        self.path, self._model, self._options = path, model, options
        # Two distinct files without a source's name must not count as one source, or none would match.
        name = options.source or (source_name(path) if options.distinct else None)
        self._source = SourceOfRows(name, options.distinct)
        self.records = self._is_records()
        self._reader = open_records(path, id_column=options.id_column) if self.records else None
        self.edges: Sequence[Triple] = self._reader.edges if self._reader else ()
        ids, self.numbered = [], True
        for chunk in self.chunks():
            self._check(chunk)
            ids.append(chunk.ids.text)
            self.numbered &= chunk.numbered
        self.ids = Ids(pa.concat_arrays(ids))

    def chunks(self) -> Iterator[EntityChunk]:
        if self._reader:
            for records in self._reader.chunks():
                yield from self._by_source(records)
            return
        model, options = self._model, self._options
        try:
            for entities in read_entities(
                self.path,
                id_column=options.id_column,
                features_column=options.features_column,
                attrs_path=options.attrs or attrs_beside(self.path),
                columns=model.columns if model else None,
                width=model.width if model else None,
            ):
                yield EntityChunk(
                    entities.ids, entities.features, entities.attrs, entities.numbered, self._source
                )
        except InputError as error:
            if model and holds_records(self.path, options.id_column):
                raise InputError(
                    f"{error} It was read as vectors, since the live model takes those."
                ) from None
            if not model and options.records is None and not self.path.name.lower().endswith(ARRAY_SUFFIXES):
                raise InputError(f"{error} It was read as vectors; for records, give --records.") from None
            raise

    def _by_source(self, records: Records) -> Iterator[EntityChunk]:
        """Lines in the form of `entities` may each name their source, and so may a graph folder's records."""
        rows: dict[SourceOfRows, list[int]] = defaultdict(list)
        fields, in_folder = list(records.fields), source_name(self.path) == "records"
        for row, record in enumerate(fields):
            if isinstance(record.get("attrs"), dict) and record.keys() <= {"attrs", *_SOURCE_KEYS}:
                fields[row] = record["attrs"]
            elif in_folder:
                fields[row] = {name: value for name, value in record.items() if name not in _SOURCE_KEYS}
            else:
                record = {}
            name = self._options.source or field_text(record.get("source")) or self._source.name
            distinct = self._source.distinct or field_text(record.get("distinct")).lower() in _YES
            rows[SourceOfRows(name, distinct)].append(row)
        for source, its in rows.items():
            ids = records.ids.take(np.array(its))
            yield EntityChunk(ids, None, [fields[row] for row in its], records.numbered, source)

    def _is_records(self) -> bool:
        path, model, options = self.path, self._model, self._options
        records = options.records
        if path.name.lower().endswith(ARRAY_SUFFIXES) or options.features_column or options.attrs:
            if records:
                raise InputError(
                    "Arrays, --attrs and --features-column are for vectors; leave out --records."
                )
            records = False
        elif records is None and (is_rdf(path) or source_name(path) == "records"):
            records = True
        elif records is None and holds_embeddings(path):
            records = False
        if records is None:
            return model.takes_records if model else holds_records(path, options.id_column)
        if model and records != model.takes_records:
            given, taken = ("records", "vectors") if records else ("vectors", "records")
            raise InputError(
                f"{path} is read as {given}, but the live model takes {taken}; send {given} under another "
                f"--prefix{'' if records else ', or give --records if its numbers are fields'}."
            )
        return records

    def _check(self, chunk: EntityChunk) -> None:
        features, model = chunk.features, self._model
        if features is not None and model and features.shape[1] != model.width:
            raise InputError(
                f"{self.path} has {features.shape[1]} features, but the live model takes {model.width}."
            )
        if features is not None and not isinstance(features, np.ndarray):
            for row in np.flatnonzero(np.diff(features.indptr) > MAX_SPARSE_VALUES)[:1]:
                raise self._error(chunk.ids[row], f"It has over {MAX_SPARSE_VALUES:,} values; send it dense.")
        check_source(chunk.source.name)
        for id, attrs in zip(chunk.ids, chunk.attrs or (), strict=False):
            try:
                pack_attrs(attrs)
            except Refusal as refusal:
                raise self._error(id, str(refusal)) from None

    def _error(self, id: str, sentence: str) -> InputError:
        return InputError(f"{self.path}, id {id!r}: {sentence} Nothing was sent.")
