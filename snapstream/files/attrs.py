"""Attributes of entities: kept in an Arrow table, and handed out as dicts that MessagePack can write."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapstream.files.ids import Ids, rows_described
from snapstream.files.tables import CHUNK_ROWS, Table, TextTable, open_table

_PLAIN_TYPES = (type(None), bool, int, float, str, bytes)


class Attrs(Sequence[dict[str, Any]]):
    def __init__(self, table: pa.Table) -> None:
        self.table = table

    @classmethod
    def from_cells(cls, table: Table, columns: list[int], cells: list[pa.Array]) -> "Attrs":
        tidy = pc.utf8_trim_whitespace if isinstance(table, TextTable) else times_as_text
        return cls(pa.table(list(map(tidy, cells)), [table.names[place] for place in columns]))

    def take(self, rows: np.ndarray) -> "Attrs":
        """These rows, where -1 gives one whose values are all None."""
        return Attrs(self.table.take(pa.array(rows, mask=rows < 0)))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Attrs(self.table[row])
        return next(iter(Attrs(self.table.slice(range(len(self))[row], 1))))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.table.to_batches(CHUNK_ROWS):
            names = batch.schema.names
            for values in zip(*map(_plain_values, batch.columns), strict=True):
                yield dict(zip(names, values, strict=True))


def read_attrs(path: Path, ids: Ids, id_column: str | None = None) -> Attrs:
    """A row for each of these entities, from a table that is keyed by id or in their order."""
    table = open_table(path)
    key = table.find(id_column or "id", "id")
    key = table.index if key is None else key
    columns = [place for place in table.columns if place != key]
    if not columns:
        raise table.error("there is no column of attributes; add one, or remove the file")
    cells = table.read(columns if key is None else [key, *columns])
    entities = rows_described(ids, table, key, cells)
    rows = np.full(len(ids), -1)
    rows[entities] = np.arange(len(entities))
    return Attrs.from_cells(table, columns, cells[-len(columns) :]).take(rows)


def times_as_text(cells: pa.Array) -> pa.Array:
    return cells.cast(_without_nanoseconds(cells.type), safe=False)


def _without_nanoseconds(kind: pa.DataType) -> pa.DataType:
    """Python's own types cannot hold them, so Arrow writes times as text, and durations are cut."""
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_temporal(kind):
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_nanoseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_without_nanoseconds(kind.key_type), _without_nanoseconds(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_without_nanoseconds(kind.value_type))
    return kind


def _plain_values(cells: pa.Array) -> list[Any]:
    kind = cells.type
    if pa.types.is_map(kind):
        return [_plain(None if pairs is None else dict(pairs)) for pairs in cells.to_pylist()]
    if pa.types.is_string(kind) or pa.types.is_integer(kind):
        return cells.to_pylist()
    return list(map(_plain, cells.to_pylist()))


def _plain(value: Any) -> Any:
    if isinstance(value, _PLAIN_TYPES):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value)
