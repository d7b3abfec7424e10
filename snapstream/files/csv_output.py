"""Writing CSV that a spreadsheet cannot take for formulas, and reading it back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snapstream.files.fields import field_text
from snapstream.files.ids import as_text
from snapstream.files.tables import CHUNK_ROWS, open_table
from snapstream.saving import written_whole

_NEEDS_APOSTROPHE = r"^(\s*[=+\-@＝＋－＠]|['\t\r\n])"  # noqa: RUF001
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def safe_cells(text: pa.Array) -> pa.Array:
    """Text as CSV cells. One that starts like a formula, or with an apostrophe, gains an apostrophe."""
    text = pc.if_else(
        pc.match_substring_regex(text, _NEEDS_APOSTROPHE),
        pc.binary_join_element_wise("'", text, ""),
        text,
    )
    # Semicolons and tabs too: where they separate cells, what follows one would start a cell.
    needs_quotes = pc.match_substring_regex(text, r'[",;\t\r\n]')
    if not pc.any(needs_quotes).as_py():
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, text)


def csv_lines(*columns: pa.Array) -> pa.Buffer:
    """Rows of CSV. Arrow's own writer quotes either all text or none."""
    cells = [safe_cells(cells) if cells.type == pa.string() else cells.cast(pa.string()) for cells in columns]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> int:
    """Writes the file whole or not at all, and counts its rows. None is an empty cell."""
    count, remaining = 0, iter(rows)
    with written_whole(path) as file:
        file.write(csv_lines(*(pa.array([name], pa.string()) for name in header)))
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            file.write(csv_lines(*map(_column, zip(*chunk, strict=True))))
            count += len(chunk)
    return count


def _column(values: Sequence[Any]) -> pa.Array:
    if set(map(type, values)) == {float}:
        return pa.array(values, pa.float64())
    return pa.array(map(field_text, values), pa.string())


def unescaped(cell: str) -> str:
    """Undoes `safe_cells`, whether or not a spreadsheet has already dropped the apostrophe."""
    return cell[1:] if cell.startswith("'") and re.match(_NEEDS_APOSTROPHE, cell[1:]) else cell


def read_back(path: Path, names: Sequence[str]) -> Iterator[list[str]]:
    """These columns of a table that we wrote and a person saved again, in any format, as they were."""
    table = open_table(path)
    columns = []
    for name in names:
        if (place := table.find(name)) is None:
            raise table.error(f"there is no column named {name}; the header needs {','.join(names)}")
        columns.append(place)
    for _, cells in table.chunks(columns):
        texts = (as_text(table, place, text).to_pylist() for place, text in zip(columns, cells, strict=True))
        yield from (list(map(unescaped, row)) for row in zip(*texts, strict=True))


class KnownIds:
    """Finds the id that a cell stands for, though a spreadsheet made 7 of 007."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)

    def find(self, cell: str) -> str | None:
        """None where no id fits, or several do."""
        return cell if cell in self._ids else self._by_value.get(_value(cell))

    @cached_property
    def _by_value(self) -> dict[str | float, str | None]:
        found: dict[str | float, str | None] = {}
        for id in self._ids:
            found[_value(id)] = None if _value(id) in found else id
        return found


def _value(cell: str) -> str | float:
    """What is left of a cell in a spreadsheet."""
    cell = cell.strip()
    # A spreadsheet rounds longer numbers, so one may have become another's.
    return float(cell.replace(",", ".")) if len(cell) <= 15 and _NUMBER.fullmatch(cell) else cell
