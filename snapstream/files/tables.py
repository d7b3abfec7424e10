"""The one reader of tables: text, xlsx or Parquet. Typed cells stay text until a caller asks for more."""

import csv
import re
import threading
import unicodedata
import weakref
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from snapstream.errors import InputError
from snapstream.files.layout import SAMPLE_LINES, TableLayout, filled_rows, find_layout, layout_of, open_text
from snapstream.files.sheets import read_sheet

TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".xlsx")
CHUNK_ROWS = 16_384
CHUNK_VALUES = 1 << 23
TOTAL_NAMES = ("total", "totals", "grand_total", "sum")
"""What a last row that sums the others is called."""

# What pandas and R call the index that they write beside the data.
_INDEX_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__")

HeaderRule = Callable[[list[str]], bool]
"""Says whether the first row of a text table is its header."""


def fold(name: str) -> str:
    """A column's name without the case, spacing and Unicode form that people vary."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def rows_a_chunk(width: float) -> int:
    """Fewer where rows are wide, so that a chunk's size is bounded."""
    return int(np.clip(CHUNK_VALUES // max(width, 1), 1, CHUNK_ROWS))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what libraries raise on an unreadable file into one sentence."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist; check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in Excel).") from None
    except (OSError, pa.ArrowException, csv.Error) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{path} cannot be read ({cause}); check the file, or export it again.") from None


def open_table(path: Path, is_header: HeaderRule = lambda first_row: True) -> "Table":
    with reading(path):
        if path.suffix.lower() == ".parquet":
            return ParquetTable(path)
        return (SheetTable if path.suffix.lower() == ".xlsx" else DelimitedTable)(path, is_header)


class Table(ABC):
    """Columns are addressed by their place in the file, and rows are counted from 0 without blank ones."""

    def __init__(self, path: Path, names: list[str], types: list[pa.DataType], has_header: bool) -> None:
        self.path, self.names, self.types, self.has_header = path, names, types, has_header
        unnamed = [place for place, name in enumerate(names) if _INDEX_NAME.fullmatch(name.lower())]
        self.index = next((place for place in unnamed if place == 0 or names[place]), None)
        """The unnamed index column that pandas writes."""
        self.columns = sorted(set(range(len(names))) - set(unnamed))
        """Every named column."""
        for name, count in Counter(names[place] for place in self.columns).items():
            if count > 1:
                raise self.error(f"the column {name!r} appears {count} times; rename or remove the repeats")

    def find(self, *spellings: str) -> int | None:
        """The column with the first of these names that the header holds, exactly or else in any case."""
        for spelling in spellings:
            if spelling in self.names:
                return self.names.index(spelling)
            for place in self.columns:
                if fold(self.names[place]) == fold(spelling):
                    return place
        return None

    def listing(self, columns: Sequence[int] | None = None) -> str:
        places = self.columns if columns is None else columns
        return ", ".join(self.names[place] for place in places[:8]) + (", ..." if len(places) > 8 else "")

    def error(self, message: str, row: int | None = None) -> InputError:
        place = "" if row is None else f", {self.locate(row)}"
        return InputError(f"{self.path}{place}: {message}.")

    def chunks(self, columns: Sequence[int]) -> Iterator[tuple[int, list[pa.Array]]]:
        """The number of each chunk's first row, and its cells in these columns."""
        first_row = 0
        with reading(self.path):
            for cells in self._read(columns):
                if len(cells[0]):
                    yield first_row, cells
                    first_row += len(cells[0])

    def read(self, columns: Sequence[int]) -> list[pa.ChunkedArray]:
        chunks = [cells for _, cells in self.chunks(columns)]
        return [
            pa.chunked_array([cells[place] for cells in chunks], self.types[column])
            for place, column in enumerate(columns)
        ]

    @abstractmethod
    def locate(self, row: int) -> str:
        """Where a person finds this row in the file."""

    @abstractmethod
    def _read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]: ...


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self._schema = pyarrow.parquet.read_schema(path)
        super().__init__(path, [name.strip() for name in self._schema.names], self._schema.types, True)

    def locate(self, row: int) -> str:
        return f"row {row + 1}"

    def _read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        stored_names = self._schema.names
        names = [stored_names[place] for place in columns]
        # Without a buffer size, a whole row group is read at once, and that may be the whole file.
        with pyarrow.parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
            if not file.metadata.num_rows:
                return
            group = file.metadata.row_group(0)
            values = sum(group.column(place).num_values for place in range(group.num_columns))
            for batch in file.iter_batches(rows_a_chunk(values / max(group.num_rows, 1)), columns=names):
                yield [batch.column(name) for name in names]


class TextTable(Table):
    """A table that a person may have typed: its cells are text, and a title may stand above it."""

    def __init__(self, path: Path, layout: TableLayout, is_header: HeaderRule) -> None:
        self._layout = layout
        has_header = is_header(layout.first_row)
        if layout.title_line and not has_header:
            raise InputError(
                f"{path}, line {layout.title_line}: this is an incomplete row, or a title above a table "
                "with no header; complete it, remove it or add a header."
            )
        self._skipped_lines = layout.lines_through_first_row if has_header else layout.lines_above
        self.sample = layout.sample[has_header:]
        width = len(layout.first_row)
        names = layout.first_row if has_header else [f"column {place + 1}" for place in range(width)]
        super().__init__(path, names, [pa.string()] * width, has_header)
        self._nameless = [place for place in range(1, width) if not names[place]]

    def _refuse_nameless(self, columns: Sequence[pa.Array]) -> None:
        for place in self._nameless:
            if not _is_blank(columns[place]).all():
                raise self.error(f"column {place + 1} has values but no name; name it in the header")


class SheetTable(TextTable):
    def __init__(self, path: Path, is_header: HeaderRule) -> None:
        rows = read_sheet(path)
        super().__init__(path, layout_of(path, rows[:SAMPLE_LINES]), is_header)
        self._rows = [(number, cells) for number, _, cells in rows if number > self._skipped_lines]

    def locate(self, row: int) -> str:
        return f"row {self._rows[row][0]}"

    def _read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        for start in range(0, len(self._rows), CHUNK_ROWS):
            rows = (cells for _, cells in self._rows[start : start + CHUNK_ROWS])
            cells = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
            self._refuse_nameless(cells)
            yield [cells[place] for place in columns]


class DelimitedTable(TextTable):
    def __init__(self, path: Path, is_header: HeaderRule) -> None:
        super().__init__(path, find_layout(path), is_header)

    def locate(self, row: int) -> str:
        line, _ = next(islice(self._rows(), row, None), (None, None))
        return f"line {line}" if line else f"row {row + 1}"

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """A slow second pass that knows line numbers, for error messages alone."""
        with reading(self.path), open_text(self.path) as text:
            for line, _, cells in filled_rows(text, self._layout.separator):
                if line > self._skipped_lines:
                    yield line, cells

    def _read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        rows = 0
        try:
            for batch in self._batches():
                batch = _without_blank_rows(batch)
                rows += batch.num_rows
                # Arrow reads an unclosed quotation to the end of the file, as one cell.
                last_cell = batch.columns[-1][-1].as_py() if batch.num_rows else ""
                if last_cell.endswith("\n") and self._ends_inside_quotes:
                    raise self.error("a quotation mark is never closed; close it, or remove it", rows - 1)
                if self._nameless:
                    self._refuse_nameless(batch.columns)
                yield [batch.column(place) for place in columns]
        except pa.ArrowInvalid:
            self._refuse_ragged_row()
            if next(self._rows(), None):
                raise

    @cached_property
    def _ends_inside_quotes(self) -> bool:
        with open_text(self.path) as text:
            try:
                [last_row] = deque(csv.reader(chain(text, ["\n"]), delimiter=self._layout.separator), 1)
            except csv.Error:  # The cell is longer than the csv module takes.
                return True
        return bool(last_row)  # The added line is an empty row, unless a quotation swallowed it.

    def _batches(self) -> Iterator[pa.RecordBatch]:
        released = threading.Event()
        try:
            yield from self._reader(released.set)
        finally:
            # An Arrow thread that let go of the row handler while Python exits would abort the process.
            released.wait(1)

    def _reader(self, on_release: Callable[[], None]) -> pyarrow.csv.CSVStreamingReader:
        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.strip(f' \t"{separator}') else "skip"

        weakref.finalize(skip_if_blank, on_release)
        separator = self._layout.separator
        keys = [str(place) for place in range(len(self.names))]
        return pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                column_names=keys,
                skip_rows=self._skipped_lines,
                # Each column of each block has a fixed cost, so a wide table needs larger blocks.
                block_size=min(max(1 << 21, 1024 * self._layout.longest_line), 1 << 25),
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )

    def _refuse_ragged_row(self) -> None:
        for line, cells in self._rows():
            if len(cells) != len(self.names):
                raise InputError(
                    f"{self.path}, line {line}: the row has {len(cells)} cells, but the table has "
                    f"{len(self.names)} columns; complete or remove the row, or quote a cell that holds "
                    f"{self._layout.separator!r}."
                )


def _is_blank(cells: pa.Array) -> np.ndarray:
    return pc.equal(pc.utf8_trim_whitespace(cells), "").to_numpy(zero_copy_only=False)


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = np.ones(batch.num_rows, dtype=bool)
    for place in range(batch.num_columns):
        blank &= _is_blank(batch.column(place))
        if not blank.any():
            return batch
    return batch.filter(~blank)
