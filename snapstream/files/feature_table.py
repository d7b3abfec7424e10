"""A table of entities: which columns hold the ids, features and attrs, and the features as numbers."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapstream.errors import InputError
from snapstream.files.arrays import check_shape, first_non_finite
from snapstream.files.attrs import Attrs
from snapstream.files.ids import ID_NAME, Ids, as_text
from snapstream.files.json_lines import JSON_SUFFIXES, JsonTable
from snapstream.files.tables import TOTAL_NAMES, Table, TextTable, fold, open_table

# 0,5 and 12,25 can only be decimals, whereas 1,234 may be a thousand.
_DECIMAL_COMMA = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+([eE][-+]?\d+)?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|nan|")


class FeatureTable:
    """Features are one list column, with attrs beside it, or else every column but the id."""

    def __init__(
        self,
        path: Path,
        id_column: str | None,
        features_column: str | None,
        trained_names: Sequence[str] | None,
        trained_width: int | None,
        ids_elsewhere: bool,
    ) -> None:
        self.table = table = _open(path)
        self._vectors = self._find_vectors(features_column)
        self.key = self._find_key(id_column, ids_elsewhere)
        others = [place for place in table.columns if place not in (self.key, self._vectors)]
        self._width: int | None = None
        self.names: list[str] | None = None
        if self._vectors is not None:
            self._features, self._attrs = [self._vectors], others
            return
        self._features = others
        named_before = table.has_header and trained_names is not None
        if table.has_header and trained_names is not None:
            self._features = self._in_training_order(trained_names)
        elif trained_width is not None and len(others) > trained_width:
            numeric = [place for place in others if _kind_of(table, place) == "numbers"]
            self._features = numeric if len(numeric) == trained_width else others
        self._attrs = sorted(set(others) - set(self._features))
        check_shape(np.empty((0, len(self._features))), str(path))
        self._decimal_comma = isinstance(table, TextTable) and any(
            "," in row[place] and _DECIMAL_COMMA.fullmatch(row[place])
            for row in table.sample
            for place in self._features
        )
        numbered = self.key in (None, table.index) and id_column is None and not ids_elsewhere
        if numbered and others[0] in self._attrs:
            raise table.error(
                f"the first column, {table.names[others[0]]!r}, is none of the model's features; if it holds "
                "ids, name it with --id-column, or else number the rows with --id-column ''"
            )
        self._ids_in_doubt = self.key in (None, table.index) and id_column is None and not named_before
        if table.has_header:
            self.names = [table.names[place] for place in self._features]

    def chunks(self) -> Iterator[tuple[Ids | None, np.ndarray, Attrs | None]]:
        keys = [] if self.key is None else [self.key]
        count = len(self._features)
        sums = np.zeros(count)
        for first_row, cells in self.table.chunks([*self._features, *self._attrs, *keys]):
            features = (
                self._from_columns(cells[:count], first_row)
                if self._vectors is None
                else self._from_vectors(cells[0], first_row)
            )
            ids = None if self.key is None else Ids(as_text(self.table, self.key, cells[-1]))
            if ids and isinstance(self.table, TextTable):
                sums += features.sum(axis=0, dtype=np.float64)
                if fold(ids[-1]) in TOTAL_NAMES and np.allclose(sums, 2 * features[-1], rtol=1e-3):
                    raise self.table.error("this row sums the others; remove it", first_row + len(ids) - 1)
            attrs = cells[count : count + len(self._attrs)]
            yield ids, features, Attrs.from_cells(self.table, self._attrs, attrs) if attrs else None

    def _named(self, name: str, option: str) -> int:
        place = self.table.find(name)
        if place is None:
            raise self.table.error(
                f"no column is named {name!r}; give {option} one of {self.table.listing()}"
            )
        return place

    def _find_vectors(self, name: str | None) -> int | None:
        table = self.table
        lists = [place for place in table.columns if is_list_of_numbers(table.types[place])]
        if name:
            place = self._named(name, "--features-column")
            if place not in lists:
                raise table.error(
                    f"the column {name!r} holds {table.types[place]}, not lists of numbers; give "
                    "--features-column a list column of a Parquet file, or leave it out"
                )
            return place
        if len(lists) > 1:
            raise table.error(f"{table.listing(lists)} all hold lists; choose one with --features-column")
        return lists[0] if lists else None

    def _find_key(self, name: str | None, ids_elsewhere: bool) -> int | None:
        table = self.table
        if name is not None:
            return self._named(name, "--id-column") if name else None
        if (key := table.find("id")) is not None:
            return key
        if ids_elsewhere:
            return None
        others = [place for place in table.columns if place != self._vectors]
        likely = [place for place in others if ID_NAME.fullmatch(table.names[place])]
        if len(likely) == 1:
            return likely[0]
        if likely or (others and self._vectors is not None):
            raise table.error(
                f"no column is named id; choose one of {table.listing(likely or others)} with --id-column, "
                "or number the rows with --id-column ''"
            )
        return table.index

    def _in_training_order(self, trained_names: Sequence[str]) -> list[int]:
        names = self.table.names
        # Case counts only where it tells two features apart.
        spell = fold if len(set(map(fold, trained_names))) == len(trained_names) else str
        places = {spell(names[place]): place for place in self._features}
        for name in trained_names:
            if spell(name) not in places:
                raise self.table.error(f"the model was trained with the column {name!r}; add or rename it")
        return [places[spell(name)] for name in trained_names]

    def _from_vectors(self, vectors: pa.Array, first_row: int) -> np.ndarray:
        name = self.table.names[self._features[0]]
        lengths = pc.list_value_length(vectors).fill_null(0).to_numpy()
        self._width = self._width or int(lengths.max())
        for row in np.flatnonzero((lengths != self._width) | (lengths == 0))[:1]:
            raise self.table.error(
                f"{name!r} has {lengths[row]} values, where others have {self._width}; give every row a list "
                "of one length",
                first_row + int(row),
            )
        values = vectors.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        features = values.reshape(len(vectors), -1)
        check_shape(features, str(self.table.path))
        if cell := first_non_finite(features):
            raise self.table.error(
                f"{name!r} holds a value that is missing, NaN or infinite; replace it with a number",
                first_row + cell[0],
            )
        return features

    def _from_columns(self, columns: list[pa.Array], first_row: int) -> np.ndarray:
        if self._ids_in_doubt and first_row == 0 and _looks_like_ids(columns[0]):
            raise self.table.error(
                "the first column looks like ids, not a feature; name it id in a header, or keep it as a "
                "feature with --id-column ''"
            )
        try:
            # One cast for all the cells, since a wide table has few rows in each of very many columns.
            alike = len({self.table.types[place] for place in self._features}) == 1
            values = self._numbers(pa.chunked_array(columns if alike else map(self._numbers, columns)))
        except pa.ArrowException:
            raise self._cell_error(columns, first_row, *self._first_non_number(columns)) from None
        features = np.ascontiguousarray(values.to_numpy().reshape(len(columns), -1).T)
        if cell := first_non_finite(features):
            raise self._cell_error(columns, first_row, *cell)
        return features

    def _numbers(self, cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if cells.type != pa.string():
            return cells.cast(pa.float32(), safe=False)
        if self._decimal_comma:  # Beside decimal commas, a point can only group thousands: refuse it.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        try:
            return cells.cast(pa.float32())
        except pa.ArrowInvalid:
            cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
            for word, digit in (("true", "1"), ("false", "0")):
                cells = pc.if_else(pc.equal(cells, word), digit, cells)
            return cells.cast(pa.float32())

    def _first_non_number(self, columns: list[pa.Array]) -> tuple[int, int]:
        def numeric(cells: pa.Array) -> bool:
            try:
                self._numbers(cells)
            except pa.ArrowException:
                return False
            return True

        column = next(place for place, cells in enumerate(columns) if not numeric(cells))
        cells = columns[column]
        return bisect_left(range(len(cells)), True, key=lambda row: not numeric(cells[: row + 1])), column

    def _cell_error(self, columns: list[pa.Array], first_row: int, row: int, column: int) -> InputError:
        name, value = self.table.names[self._features[column]], columns[column][row].as_py()
        if value is None or not str(value).strip():
            return self.table.error(f"the feature {name!r} is empty; fill in a number", first_row + row)
        fix = f"write a plain finite one, like 1234{',' if self._decimal_comma else '.'}5"
        if row == first_row == 0:
            fix += ", or move the column to the attrs, or name it with --id-column"
        return self.table.error(
            f"the feature {name!r} is {value!r:.60}, not a number; {fix}", first_row + row
        )


def table_holds_records(path: Path, id_column: str | None) -> bool:
    """Whether a table has no list of numbers, and some column of text besides its ids."""
    table = _open(path)
    if any(is_list_of_numbers(table.types[place]) for place in table.columns):
        return False
    key = table.find(id_column or "id")
    if key is None and table.columns and ID_NAME.fullmatch(table.names[table.columns[0]]):
        key = table.columns[0]
    return any(_kind_of(table, place) == "text" for place in table.columns if place != key)


def _kind_of(table: Table, place: int) -> Literal["numbers", "text", "empty"]:
    """By most of a column's first cells, so that one slip among numbers is refused, and changes nothing."""
    if not isinstance(table, TextTable):
        kind = table.types[place]
        numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
        return "numbers" if any(test(kind) for test in numeric) else "empty" if kind == pa.null() else "text"
    cells = [row[place].lower() for row in table.sample if row[place]]
    numbers = sum(cell in ("true", "false") or bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return "empty" if not cells else "numbers" if 2 * numbers > len(cells) else "text"


def _open(path: Path) -> Table:
    if path.name.lower().endswith(JSON_SUFFIXES):
        return JsonTable(path)
    return open_table(path, lambda first_row: _is_header(path, first_row))


def _is_header(path: Path, first_row: list[str]) -> bool:
    names = first_row if first_row[0] else first_row[1:]
    if names in ([str(place) for place in range(start, start + len(names))] for start in (0, 1)):
        if len(first_row) < 3 and first_row[0]:
            raise InputError(f"{path}: the first row may be a header or features; add a header with names.")
        return True  # pandas numbers the columns of a bare matrix.
    return not all(_NUMBER.fullmatch(cell.lower()) for cell in first_row)


def _looks_like_ids(cells: pa.Array) -> bool:
    if pa.types.is_integer(cells.type):
        cells = cells.cast(pa.string())
    if cells.type != pa.string() or not pc.all(pc.ascii_is_decimal(cells), skip_nulls=False).as_py():
        return False
    padded = pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py()
    return padded or (len(cells) > 3 and bool((np.diff(cells.cast(pa.float64()).to_numpy()) == 1).all()))


def is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))
