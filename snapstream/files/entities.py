"""Entities from a features file of any format, in chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.arrays import as_features, check_shape, load_dense, load_sparse
from snapstream.files.attrs import Attrs, read_attrs
from snapstream.files.feature_table import FeatureTable, is_list_of_numbers, table_holds_records
from snapstream.files.ids import Ids, read_ids
from snapstream.files.json_lines import JSON_SUFFIXES, JsonLines
from snapstream.files.tables import CHUNK_ROWS, TABLE_SUFFIXES, open_table, rows_a_chunk
from snapstream.model.rows import Rows

ARRAY_SUFFIXES = (".npy", ".npz")
FEATURE_SUFFIXES = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES)

# In a graph folder, files beside the features hold their ids and attrs.
_ID_LISTS = {"features": "ids.txt", "arrivals": "arrival-ids.txt"}
_ATTRS_STEMS = {"features": "attrs", "arrivals": "arrival-attrs"}


@dataclass(frozen=True)
class Entities:
    ids: Ids
    features: Rows
    attrs: Attrs | None = None
    columns: list[str] | None = None
    """The features' names, where the file gives them."""
    numbered: bool = False
    """The file has no ids of its own."""

    def __len__(self) -> int:
        return len(self.ids)


def read_entities(
    path: str | PathLike[str],
    *,
    id_column: str | None = None,
    features_column: str | None = None,
    attrs_path: str | PathLike[str] | None = None,
    columns: Sequence[str] | None = None,
    width: int | None = None,
) -> Iterator[Entities]:
    """Chunks of a file's entities, with a table's features put in the order of `columns`.

    `columns` and `width` are a model's; a table's other columns become attrs. Ids come from the id column,
    or the graph folder's list beside the file, or the row numbers. A mistake may be found after earlier
    chunks were handed out.
    """
    source = _Source(Path(path), id_column, features_column, columns, width=width)
    if attrs_path is None:
        yield from source.chunks()
        return
    attrs = read_attrs(Path(attrs_path), _all_ids(source), source.key_name)
    start = 0
    for chunk in source.chunks():
        yield _with_attrs(chunk, attrs[start : start + len(chunk)])
        start += len(chunk)


def read_all_entities(
    path: Path,
    *,
    id_column: str | None = None,
    features_column: str | None = None,
    attrs_path: Path | None = None,
    columns: Sequence[str] | None = None,
    id_prefix: str = "",
) -> Entities:
    """The whole file at once. `id_prefix` goes before row numbers that stand in for ids."""
    source = _Source(path, id_column, features_column, columns, id_prefix)
    chunks = list(source.chunks(whole=True))
    entities = chunks[0] if len(chunks) == 1 else _joined(chunks)
    if attrs_path is None:
        return entities
    return _with_attrs(entities, read_attrs(attrs_path, entities.ids, source.key_name))


def attrs_beside(path: Path) -> Path | None:
    """The table of attrs that goes with this file in a graph folder."""
    stem = _ATTRS_STEMS.get(path.name.partition(".")[0])
    tables = [path.with_name(f"{stem}{suffix}") for suffix in TABLE_SUFFIXES] if stem else []
    found = [table for table in tables if table.exists()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} hold attrs; keep one, or choose with --attrs.")
    return found[0] if found else None


def holds_embeddings(path: Path) -> bool:
    """Whether Parquet has a list of floats, or JSON a list of numbers named features."""
    if path.name.lower().endswith(JSON_SUFFIXES):
        first = next(JsonLines(path).raw_chunks(), [{}])[0].get("features")
        return (
            isinstance(first, list) and bool(first) and all(isinstance(each, int | float) for each in first)
        )
    if path.suffix.lower() != ".parquet":
        return False
    lists = filter(is_list_of_numbers, open_table(path).types)
    return any(pa.types.is_floating(kind.value_type) for kind in lists)


def holds_records(path: Path, id_column: str | None = None) -> bool:
    """Whether a file looks like records, not vectors."""
    name = path.name.lower()
    if name.endswith(ARRAY_SUFFIXES):
        return False
    if name.endswith(JSON_SUFFIXES):
        return not holds_embeddings(path)
    if name.endswith(TABLE_SUFFIXES) and name.partition(".")[0] != "records":
        return table_holds_records(path, id_column)
    return True


class _Source:
    def __init__(
        self,
        path: Path,
        id_column: str | None,
        features_column: str | None,
        columns: Sequence[str] | None,
        id_prefix: str = "",
        width: int | None = None,
    ) -> None:
        if path.is_dir() or not path.name.lower().endswith(FEATURE_SUFFIXES + JSON_SUFFIXES):
            raise InputError(
                f"{path} is no features file; give one that ends in {', '.join(FEATURE_SUFFIXES)}."
            )
        self._path, self._id_prefix = path, id_prefix
        list_name = _ID_LISTS.get(path.name.partition(".")[0])
        self._list_path = path.with_name(list_name) if list_name else None
        self._listed = read_ids(self._list_path) if self._list_path and self._list_path.exists() else None
        self._table: FeatureTable | None = None
        self.key_name: str | None = None
        if not path.name.lower().endswith(ARRAY_SUFFIXES):
            listed = self._listed is not None
            self._table = FeatureTable(path, id_column, features_column, columns, width, listed)
            if self._table.key is not None:
                self.key_name = self._table.table.names[self._table.key]
        elif id_column or features_column:
            raise InputError(f"{path} has no named columns; leave out --id-column and --features-column.")

    def chunks(self, whole: bool = False) -> Iterator[Entities]:
        parts = self._table.chunks() if self._table else self._matrix_parts(whole)
        keys: list[pa.Array] = []
        start = 0
        for ids, features, attrs in parts:
            stop = start + features.shape[0]
            if ids is not None:
                keys.append(ids.text)
                if start == 0:  # Most mistakes show here, before a caller has used any row.
                    self._check_keys(keys)
            if self._listed is not None:
                listed = self._listed[start:stop]
                if len(listed) < stop - start or (ids is not None and ids != listed):
                    raise self._list_error()
                ids = listed
            numbered = ids is None or (self._listed is None and self._is_row_index(ids))
            ids = ids or Ids.numbered(start, stop, self._id_prefix)
            yield Entities(ids, features, attrs, self._table.names if self._table else None, numbered)
            start = stop
        if start == 0:
            raise InputError(f"{self._path} has no rows; give a row of features for each entity.")
        if self._listed is not None and len(self._listed) != start:
            raise self._list_error()
        if len(keys) > 1:
            self._check_keys(keys)

    def _matrix_parts(self, whole: bool) -> Iterator[tuple[None, Rows, None]]:
        path = self._path
        matrix: Any = load_dense(path) if path.suffix.lower() == ".npy" else load_sparse(path)
        check_shape(matrix, str(path))
        if sparse.issparse(matrix):
            matrix = sparse.csr_array(matrix)
        rows = matrix.shape[0]
        if self._listed is not None and len(self._listed) != rows:
            raise self._list_error()
        if whole and rows:
            # Read, not mapped: a graph must outlive a change to its file.
            yield None, as_features(matrix if sparse.issparse(matrix) else np.load(path), str(path)), None
            return
        step = CHUNK_ROWS if sparse.issparse(matrix) else rows_a_chunk(matrix.shape[1])
        for start in range(0, rows, step):
            yield None, as_features(matrix[start : start + step], str(path), start), None

    def _is_row_index(self, ids: Ids) -> bool:
        assert self._table is not None
        return self._table.key == self._table.table.index and ids.are_numbers()

    def _check_keys(self, keys: list[pa.Array]) -> None:
        assert self._table is not None
        Ids(pa.concat_arrays(keys)).check(self._table.table.error)

    def _list_error(self) -> InputError:
        return InputError(
            f"{self._list_path} does not match the rows of {self._path.name}; list one id for each row, in "
            "the same order, or remove the file."
        )


def _all_ids(source: _Source) -> Ids:
    return Ids(pa.concat_arrays([chunk.ids.text for chunk in source.chunks()]))


def _joined(chunks: list[Entities]) -> Entities:
    """Empties the list while it copies, so that the features are never in memory twice."""
    ids = Ids(pa.concat_arrays([chunk.ids.text for chunk in chunks]))
    tables = [chunk.attrs.table for chunk in chunks if chunk.attrs is not None]
    columns = chunks[0].columns
    features = np.empty((len(ids), chunks[0].features.shape[1]), dtype=np.float32)
    stop = len(ids)
    while chunks:
        chunk = chunks.pop()
        features[stop - len(chunk) : stop] = chunk.features
        stop -= len(chunk)
    return Entities(ids, features, Attrs(pa.concat_tables(tables)) if tables else None, columns)


def _with_attrs(entities: Entities, attrs: Attrs) -> Entities:
    """Adds a separate file's attrs to those beside the features; the file wins where both have a name."""
    if entities.attrs is not None:
        columns = {
            name: table[name] for table in (entities.attrs.table, attrs.table) for name in table.schema.names
        }
        attrs = Attrs(pa.table(columns))
    return replace(entities, attrs=attrs)
