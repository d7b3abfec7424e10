"""Entity ids: text, kept in one Arrow array so that millions of them stay small."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapstream.errors import InputError
from snapstream.files.tables import CHUNK_ROWS, Table, TextTable, fold, reading
from snapstream.wire.limits import MAX_ID_BYTES

ID_NAME = re.compile(r"(.*[_ .-])(id|ID|Id)|.*[a-z](Id|ID)")
"""Names such as page_id, _id and customerId."""


class Ids(Sequence[str]):
    def __init__(self, text: pa.Array | pa.ChunkedArray) -> None:
        self.text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text

    @classmethod
    def numbered(cls, start: int, stop: int, prefix: str = "") -> "Ids":
        numbers = pa.array(np.arange(start, stop)).cast(pa.string())
        return cls(pc.binary_join_element_wise(prefix, numbers, "") if prefix else numbers)

    @classmethod
    def of(cls, ids: Iterable[Any]) -> "Ids":
        """Ids from a caller's text or integers, checked."""
        if isinstance(ids, Ids):
            return ids
        values = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
        if not all(issubclass(kind, str | Integral) for kind in set(map(type, values))):
            raise InputError("Ids must be text or integers; convert them, and fill in any that are missing.")
        checked = cls(pa.array(map(str, values), pa.string()))
        checked.check(lambda message, row: InputError(f"Row {row}: {message}."))
        return checked

    def check(self, error: Callable[[str, int], InputError]) -> None:
        """Refuses an id that is empty, too long or repeated."""
        check_lengths(self.text, "id", error)
        # Codes are given in order of first appearance, so they count up until the first repeat.
        codes = self.text.dictionary_encode().indices.to_numpy()
        for row in np.flatnonzero(codes != np.arange(len(codes)))[:1]:
            raise error(f"the id {self[row]!r} is repeated; keep one row for each id", int(row))

    def rows_of(self, text: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The row of each of these ids, or -1. Each call indexes all ids, so ask for many at once."""
        return pc.index_in(text, value_set=self.text).fill_null(-1).to_numpy()

    def rows_in_any_form(self, text: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """As `rows_of`, but an id that is not found as typed is looked for in its other Unicode forms."""
        rows = self.rows_of(text)
        if (rows >= 0).all():
            return rows
        decomposed = Ids(pc.utf8_normalize(self.text, "NFKD"))
        return np.where(rows >= 0, rows, decomposed.rows_of(pc.utf8_normalize(text, "NFKD")))

    def are_numbers(self) -> bool:
        return bool(pc.all(pc.ascii_is_decimal(self.text)).as_py())

    def take(self, rows: np.ndarray) -> "Ids":
        return Ids(self.text.take(rows))

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, row: Any) -> Any:
        return Ids(self.text[row]) if isinstance(row, slice) else self.text[row].as_py()

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), CHUNK_ROWS):
            yield from self.text[start : start + CHUNK_ROWS].to_pylist()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Ids):
            return bool(self.text.equals(other.text))
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Ids({list(self[:5])}, {len(self)} in all)"


def check_lengths(
    text: pa.Array | pa.ChunkedArray, what: str, error: Callable[[str, int], InputError], first_row: int = 0
) -> None:
    lengths = pc.binary_length(text).to_numpy()
    for row in np.flatnonzero((lengths == 0) | (lengths > MAX_ID_BYTES))[:1]:
        fault = f"over {MAX_ID_BYTES} bytes; shorten it" if lengths[row] else "empty; fill it in"
        raise error(f"the {what} is {fault}", first_row + int(row))


def as_text(table: Table, column: int, cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column of ids or names as typed, with "" where one is missing."""
    if isinstance(table, TextTable):
        return pc.utf8_trim_whitespace(cells)
    if cells.type == pa.uuid():
        cells = pa.array([key and str(key) for key in cells.to_pylist()], pa.string())
    try:
        if pa.types.is_floating(cells.type):  # pandas turns integers to floats beside a missing value.
            cells = cells.cast(pa.int64())
        return cells.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise table.error(f"the column {table.names[column]!r} holds {cells.type}; save it as text") from None


def rows_of_known(ids: Ids, table: Table, text: pa.Array | pa.ChunkedArray, first_row: int = 0) -> np.ndarray:
    rows = ids.rows_in_any_form(text)
    for row in np.flatnonzero(rows < 0)[:1]:
        if first_row + row == 0 and not table.has_header:
            raise table.error(
                f"no entity has the id {text[0].as_py()!r}; correct it or, if this is a header, use the "
                "names source,relation,target for edges and id,label for labels",
                0,
            )
        raise table.error(
            f"no entity has the id {text[row].as_py()!r}; ids are compared as text (the first entity's is "
            f"{ids[0]!r}), so correct it, remove the row or add the entity to the features",
            first_row + int(row),
        )
    return rows


def rows_described(ids: Ids, table: Table, key: int | None, cells: list[pa.ChunkedArray]) -> np.ndarray:
    """The entity that each row of a table is about: by its `key` column, cells[0], or else in order."""
    in_order = np.arange(len(cells[0]))
    if key is None:
        if len(in_order) != len(ids):
            raise table.error(
                f"there are {len(in_order)} rows for {len(ids)} entities; add an id column, or give a row "
                "that is not blank for each entity"
            )
        return in_order
    keys = Ids(as_text(table, key, cells[0]))
    keys.check(table.error)
    if key == table.index and keys == Ids.numbered(0, len(ids)) and keys != ids:
        if (ids.rows_of(keys.text) >= 0).all():
            raise table.error("the unnamed first column may hold ids or row numbers; name it id, or drop it")
        return in_order
    return rows_of_known(ids, table, keys.text)


def read_ids(path: Path) -> Ids:
    """A file with an id a line."""
    with reading(path):
        lines = pc.utf8_trim_whitespace(
            pc.split_pattern(pa.array([path.read_text("utf-8-sig")]), "\n").values
        )
    filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
    if len(filled) and fold(lines[filled[0]].as_py()) == "id":
        filled = filled[1:]
    ids = Ids(lines.take(filled))
    ids.check(lambda message, row: InputError(f"{path}, line {filled[row] + 1}: {message}."))
    return ids
