"""Rows of named fields, from a table, from JSON lines or from a caller's data."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snapstream.errors import InputError
from snapstream.files.attrs import times_as_text
from snapstream.files.fields import Fields, id_text, plain_fields
from snapstream.files.ids import as_text
from snapstream.files.tables import (
    TOTAL_NAMES,
    TextTable,
    fold,
    open_table,
)

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


class FieldRows(ABC):
    """Can be read any number of times."""

    names: list[str]
    """The fields in order; where rows differ, those of the first chunk."""

    @abstractmethod
    def chunks(self, without: str | None = None) -> Iterator[list[Fields]]: ...

    @abstractmethod
    def keys(self, name: str) -> pa.ChunkedArray:
        """One field as the text of ids, with "" where it is missing."""

    @abstractmethod
    def error(self, message: str, row: int | None = None) -> InputError: ...

    def index(self) -> pa.ChunkedArray | None:
        """The unnamed index that pandas keeps beside the fields."""
        return None


class TableRows(FieldRows):
    def __init__(self, path: Path) -> None:
        self._table = table = open_table(path)
        self._places = {table.names[place]: place for place in table.columns}
        self.names = list(self._places)
        numbered = [str(place) for place in range(len(self.names))]  # As pandas names bare columns.
        if self.names and self.names != numbered and _NUMBER.fullmatch(self.names[0]):
            raise table.error("the first row looks like a record; add a header that names the columns")

    def chunks(self, without: str | None = None) -> Iterator[list[Fields]]:
        names = [name for name in self.names if name != without]
        if not names:
            raise self.error("there are ids but no fields; add the columns that describe each record")
        for first_row, cells in self._table.chunks(list(self._places.values())):
            columns = dict(zip(self.names, cells, strict=True))
            if isinstance(self._table, TextTable):
                self._refuse_total(
                    [text[-1].as_py().strip() for text in cells], first_row + len(cells[0]) - 1
                )
                rows = zip(
                    *(pc.utf8_trim_whitespace(columns[name]).to_pylist() for name in names), strict=True
                )
                yield [{name: cell for name, cell in zip(names, row, strict=True) if cell} for row in rows]
            else:
                yield list(map(plain_fields, arrow_rows(pa.table(columns).select(names))))

    def _refuse_total(self, cells: list[str], row: int) -> None:
        """A firm may be called Total too, so the sum is checked."""
        filled = [(place, cell) for place, cell in zip(self._places.values(), cells, strict=True) if cell]
        if len(filled) < 2 or fold(filled[0][1].rstrip(":")) not in TOTAL_NAMES:
            return
        place, total = filled[-1]
        if _NUMBER.fullmatch(total):
            numbers = filter(_NUMBER.fullmatch, self._text(place)[:row].to_pylist())
            *above, last = (float(cell.replace(",", ".")) for cell in (*numbers, total))
            if len(above) > 1 and math.isclose(sum(above), last, rel_tol=1e-4):
                raise self.error("this row sums the others; remove it", row)

    def keys(self, name: str) -> pa.ChunkedArray:
        return self._text(self._places[name])

    def index(self) -> pa.ChunkedArray | None:
        return None if self._table.index is None else self._text(self._table.index)

    def error(self, message: str, row: int | None = None) -> InputError:
        return self._table.error(message, row)

    def _text(self, place: int) -> pa.ChunkedArray:
        chunks = [as_text(self._table, place, cells[0]) for _, cells in self._table.chunks([place])]
        return pa.chunked_array(chunks, pa.string())


class MappingRows(FieldRows):
    """Rows that each bring their own names."""

    def __init__(self) -> None:
        first = next(self.raw_chunks(), [])
        self.names = list(dict.fromkeys(str(name) for row in first for name in row))

    @abstractmethod
    def raw_chunks(self) -> Iterator[Sequence[Mapping[Any, Any]]]: ...

    def chunks(self, without: str | None = None) -> Iterator[list[Fields]]:
        start = 0
        for raw in self.raw_chunks():
            chunk: list[Fields] = []
            for row in raw:
                try:
                    chunk.append(plain_fields(row))
                except InputError as error:
                    raise self.error(str(error), start + len(chunk)) from None
                if without is not None:
                    chunk[-1].pop(without, None)
                if len(chunk[-1]) == 1 and isinstance(chunk[-1].get("attrs"), dict):  # As on `entities`.
                    chunk[-1] = chunk[-1]["attrs"]
            start += len(chunk)
            yield chunk

    def keys(self, name: str) -> pa.ChunkedArray:
        chunks = [pa.array([id_text(row.get(name)) for row in raw], pa.string()) for raw in self.raw_chunks()]
        return pa.chunked_array(chunks, pa.string())


class GivenRows(MappingRows):
    def __init__(self, rows: Sequence[Mapping[Any, Any]], index: Sequence[Any] | None = None) -> None:
        self._rows, self._index = rows, index
        for number, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise self.error(f"a record is a dict of fields, not a {type(row).__name__}", number)
        super().__init__()

    def index(self) -> pa.ChunkedArray | None:
        return None if self._index is None else pa.chunked_array([map(id_text, self._index)], pa.string())

    def error(self, message: str, row: int | None = None) -> InputError:
        return InputError(f"The records: {message}." if row is None else f"Row {row}: {message}.")

    def raw_chunks(self) -> Iterator[Sequence[Mapping[Any, Any]]]:
        return iter([self._rows])


def arrow_rows(table: pa.Table) -> list[Fields]:
    columns = [_readable(cells).to_pylist(maps_as_pydicts="lossy") for cells in table.columns]
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def _readable(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(cells.type):
        return cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    if pa.types.is_float32(cells.type):  # Through text, or 0.1 would widen to 0.10000000149.
        return cells.cast(pa.string()).cast(pa.float64())
    return times_as_text(cells)
