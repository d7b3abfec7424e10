"""Finds how a text table is laid out from its first lines: the separator, and where the table starts."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from snapstream.errors import InputError

# On a tie the earlier one wins: a comma is the likeliest to stand inside a cell.
SEPARATORS = "\t;|,"
SAMPLE_LINES = 60
MAX_LINE_CHARACTERS = 1 << 23

Row = tuple[int, int, list[str]]
"""A row's first line, its last line and its cells."""


@dataclass(frozen=True)
class TableLayout:
    separator: str
    first_row: list[str]
    """The header, or the first data row of a table without one."""
    lines_above: int
    lines_through_first_row: int
    title_line: int | None
    """The line of some text above the table."""
    sample: list[list[str]]
    """The first few rows."""
    longest_line: int


def open_text(path: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig", newline="")


def filled_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Each row that is not blank."""
    reader = csv.reader(lines, delimiter=separator)
    first_line = 1
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if any(cells):
            yield first_line, reader.line_num, cells
        first_line = reader.line_num + 1


def find_layout(path: Path) -> TableLayout:
    lines = _first_lines(path)
    separator = max(SEPARATORS, key=lambda candidate: _agreement(lines, candidate))
    if not _agreement(lines, separator):
        separator = "\t" if ".tsv" in path.suffixes else ","
    return layout_of(path, list(filled_rows(lines, separator)), separator, max(map(len, lines), default=0))


def layout_of(path: Path, rows: list[Row], separator: str = "", longest_line: int = 0) -> TableLayout:
    """From the first filled rows of a text table or of a sheet."""
    if not rows:
        raise InputError(f"{path} is empty; give a table with a row for each entry.")
    width = _usual_width(rows)
    start = next((place for place, (_, _, cells) in enumerate(rows) if not _is_title(cells, width)), 0)
    first_line, last_line, first_row = rows[start]
    return TableLayout(
        separator=separator,
        first_row=first_row,
        lines_above=first_line - 1,
        lines_through_first_row=last_line,
        title_line=rows[0][0] if start else None,
        sample=[cells for _, _, cells in rows[start:] if len(cells) == len(first_row)],
        longest_line=longest_line,
    )


def _first_lines(path: Path) -> list[str]:
    lines: list[str] = []
    characters = 0
    with open_text(path) as text:
        while len(lines) < SAMPLE_LINES and characters < MAX_LINE_CHARACTERS:
            line = text.readline(MAX_LINE_CHARACTERS)
            if not line:
                break
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{path}, line {len(lines) + 1}: the line is over 8 MiB; use Parquet or .npy."
                )
            lines.append(line)
            characters += len(line)
    return lines


def _agreement(lines: list[str], separator: str) -> float:
    """The share of rows that this separator cuts into the same number of cells, two or more."""
    try:
        rows = list(filled_rows(lines, separator)) if any(separator in line for line in lines) else []
    except csv.Error:  # A wrong separator can leave a cell longer than the csv module takes.
        return 0
    widths = Counter(len(cells) for _, _, cells in rows if len(cells) > 1)
    agreeing = max(widths.values(), default=0)
    # In a one-column table, a separator that a few cells happen to hold is no separator.
    return agreeing / len(rows) if 3 * agreeing >= len(rows) > 0 else 0


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, _, cells in rows)
    return max(widths, key=lambda width: (width > 1, widths[width], width))


def _is_title(cells: list[str], width: int) -> bool:
    """A title is one cell, padded or not, or a sentence that a stray separator cut in two or three."""
    return width > 1 and (not any(cells[1:]) or (len(cells) < width and " " in "".join(cells)))
