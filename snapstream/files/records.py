"""Records, each an id and a dict of fields, from a file or from a caller's data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.edges import Triple
from snapstream.files.fields import Fields
from snapstream.files.ids import ID_NAME, Ids
from snapstream.files.json_lines import JSON_SUFFIXES, JsonLines
from snapstream.files.rdf import RDF_SUFFIXES, RdfGraph, is_rdf
from snapstream.files.rows import FieldRows, GivenRows, TableRows, arrow_rows
from snapstream.files.stdin import on_disk
from snapstream.files.tables import TABLE_SUFFIXES, fold

RECORD_SUFFIXES = (*TABLE_SUFFIXES, *JSON_SUFFIXES, *RDF_SUFFIXES)


@dataclass(frozen=True)
class Records:
    ids: Ids
    fields: list[Fields]
    """Text, numbers, booleans, lists and dicts. A field that is missing or empty is left out."""
    numbered: bool = False
    """The data has no ids of its own, so these are row numbers."""
    edges: Sequence[Triple] = ()
    """From RDF: each source, relation and target. A target may be no record of this file."""

    def __len__(self) -> int:
        return len(self.ids)

    def relations(self) -> dict[str, sparse.coo_array]:
        """The edges between these records, as a square matrix for each relation. A row is a source."""
        rows = {id: row for row, id in enumerate(self.ids)} if self.edges else {}
        ends = defaultdict(list)
        for source, relation, target in self.edges:
            if target in rows:
                ends[relation].append((rows[source], rows[target]))
        return {
            name: sparse.coo_array((np.ones(len(pairs), np.float32), np.transpose(pairs)), (len(self),) * 2)
            for name, pairs in ends.items()
        }


def read_records(path: str | PathLike[str], *, id_column: str | None = None) -> Records:
    """A whole file; - is JSON lines on stdin. `id_column=""` numbers the rows."""
    with on_disk(Path(path)) as file:
        return open_records(file, id_column=id_column).whole()


def open_records(path: str | PathLike[str], *, id_column: str | None = None) -> "RecordReader":
    """Checks the ids and keeps them. The fields are read when they are asked for."""
    reader = RecordReader(_open_rows(Path(path)), id_column)
    if not len(reader.ids):
        raise reader.rows.error("there are no records; give a row for each")
    return reader


def as_records(data: Any, *, id_column: str | None = None) -> Records:
    """From dicts, a dict of them by id, a pandas or Polars frame, an Arrow table, or a file's path."""
    if isinstance(data, Records):
        return data
    if isinstance(data, str | PathLike):
        return read_records(data, id_column=id_column)
    if isinstance(data, Mapping):
        if not all(isinstance(row, Mapping) for row in data.values()):
            raise InputError("A dict of records maps each id to a dict of fields; put one record in a list.")
        return Records(Ids.of(data), list(chain.from_iterable(GivenRows(list(data.values())).chunks())))
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return _from_pandas(data, id_column)
    return RecordReader(_given_rows(data), id_column).whole()


def _from_pandas(frame: Any, id_column: str | None) -> Records:
    """Not through Arrow, which refuses a column of mixed types."""
    if not frame.columns.is_unique:
        raise InputError("Two of the frame's columns have one name; rename or remove one.")
    index = frame.index
    if isinstance(index.name, str) and index.name not in frame.columns:
        frame = frame.reset_index()
        if id_column is None and index.is_unique and "id" not in map(fold, map(str, frame.columns)):
            id_column = index.name
    return RecordReader(GivenRows(frame.to_dict("records"), index.tolist()), id_column).whole()


def _given_rows(data: Any) -> GivenRows:
    if hasattr(data, "__arrow_c_stream__"):
        return GivenRows(arrow_rows(pa.table(data)))
    try:
        return GivenRows(list(data))
    except TypeError:
        raise InputError(f"Records are dicts, a data frame or a table, not {type(data).__name__}.") from None


def _open_rows(path: Path) -> FieldRows:
    name = path.name.lower()
    if path.is_dir() or not name.endswith(RECORD_SUFFIXES):
        raise InputError(
            f"{path} is no file of records; give a .csv, .tsv, .jsonl, .parquet, .xlsx, .nt or .ttl file."
        )
    if is_rdf(path):
        return RdfGraph(path)
    return JsonLines(path) if name.endswith(JSON_SUFFIXES) else TableRows(path)


class RecordReader:
    """All the ids, and the records in chunks, as often as they are asked for."""

    def __init__(self, rows: FieldRows, id_column: str | None) -> None:
        self.rows = rows
        self.edges: Sequence[Triple] = ()
        if isinstance(rows, RdfGraph):
            self.edges, id_column = rows.edges, None
        self._key, ids = self._find_ids(id_column)
        self.numbered = ids is None
        self.ids = self._row_numbers(id_column) if ids is None else ids

    def chunks(self) -> Iterator[Records]:
        start = 0
        for fields in self.rows.chunks(self._key):
            yield Records(self.ids[start : start + len(fields)], fields, self.numbered)
            start += len(fields)

    def whole(self) -> Records:
        fields = list(chain.from_iterable(self.rows.chunks(self._key)))
        return Records(self.ids, fields, self.numbered, self.edges)

    def _find_ids(self, id_column: str | None) -> tuple[str | None, Ids | None]:
        rows = self.rows
        if id_column == "" or not rows.names:
            return None, None
        wanted = id_column or "id"
        alike = [name for name in rows.names if fold(name) == fold(wanted)]
        if alike:
            key = wanted if wanted in alike else alike[0]
            ids = Ids(rows.keys(key))
            ids.check(rows.error)
            return key, ids
        if id_column:
            raise rows.error(f"no column is named {id_column!r}; choose one of {', '.join(rows.names[:8])}")
        # Only the first column: a later one such as tax_id is evidence, and repeats mark a foreign key.
        first = rows.names[0]
        if ID_NAME.fullmatch(first) and _are_ids(keys := rows.keys(first)):
            return first, Ids(keys)
        index = rows.index()
        if index is not None and not Ids(index).are_numbers() and _are_ids(index):
            return None, Ids(index)
        return None, None

    def _row_numbers(self, id_column: str | None) -> Ids:
        index = self.rows.index() if id_column is None else None
        if index is not None and _are_ids(index):
            return Ids(index)
        return Ids.numbered(0, sum(map(len, self.rows.chunks())))


def _are_ids(text: pa.ChunkedArray) -> bool:
    try:
        Ids(text).check(lambda message, row: InputError(message))
    except InputError:
        return False
    return True
