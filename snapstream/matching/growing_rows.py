"""A matrix that takes more rows without being copied each time."""

from typing import Any

import numpy as np
from scipy import sparse

from snapstream.model.rows import dense

_FIXED_CELLS, _CELLS_AN_ENTRY = 400_000, 4
"""What numbering the columns afresh costs, in cells of the queries: once, and for each stored entry."""


class GrowingRows:
    def __init__(self, is_sparse: bool | None = None) -> None:
        """Unless told, it keeps the form of the first rows."""
        self.is_sparse = is_sparse
        self._width = 0
        self._values, self._columns = np.empty(0, np.float32), np.empty(0, np.int32)
        self._starts = np.zeros(1, np.int32)
        self._matrix: Any = None

    def __len__(self) -> int:
        return len(self._starts) - 1 if self.is_sparse else len(self._values)

    @property
    def matrix(self) -> Any:
        if self.is_sparse and self._matrix is None:
            self._matrix = self._with_columns(self._columns, self._width)
        return self._matrix if self.is_sparse else self._values

    def extend(self, rows: Any, start: int, stop: int) -> None:
        """Adds that run of the rows."""
        self._width, self._matrix = rows.shape[1], None
        self.is_sparse = sparse.issparse(rows) if self.is_sparse is None else self.is_sparse
        if not self.is_sparse:
            self._values = _extended(self._values.reshape(-1, self._width), dense(rows[start:stop]))
            return
        if isinstance(rows, np.ndarray):
            rows, start, stop = sparse.csr_array(rows[start:stop]), 0, stop - start
        first, last = rows.indptr[start], rows.indptr[stop]
        self._starts = _extended(self._starts, rows.indptr[start + 1 : stop + 1] - first + len(self._values))
        self._values = _extended(self._values, rows.data[first:last])
        self._columns = _extended(self._columns, rows.indices[first:last])

    def dense_row(self, row: int) -> np.ndarray:
        if not self.is_sparse:
            return self._values[row].copy()
        found, entries = np.zeros(self._width, np.float32), slice(*self._starts[row : row + 2])
        found[self._columns[entries]] = self._values[entries]
        return found

    def products(self, rows: np.ndarray) -> np.ndarray:
        """Those rows x all rows."""
        if not self.is_sparse:
            return self._values[rows] @ self._values.T
        # scipy's own indexing takes longer than scoring a small community does.
        starts = self._starts[rows]
        lengths = self._starts[rows + 1] - starts
        entries = (starts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(lengths.sum())
        columns = self._columns[entries]
        if len(rows) * self._width < _FIXED_CELLS + _CELLS_AN_ENTRY * len(self._values):
            matrix = self.matrix
        else:
            # Only the columns that these rows use count, and all others become one of zeros.
            used, numbers = np.unique(columns), np.zeros(self._width, np.int32)
            numbers[used] = np.arange(1, len(used) + 1)
            matrix, columns = self._with_columns(numbers.take(self._columns), len(used) + 1), numbers[columns]
        queries = np.zeros((matrix.shape[1], len(rows)), np.float32)
        queries[columns, np.arange(len(rows)).repeat(lengths)] = self._values[entries]
        return np.ascontiguousarray((matrix @ queries).T)

    def _with_columns(self, columns: np.ndarray, width: int) -> sparse.csr_array:
        return sparse.csr_array((self._values, columns, self._starts), shape=(len(self), width))


def _extended(view: np.ndarray, added: np.ndarray) -> np.ndarray:
    """A view of a larger buffer, which has room for more."""
    buffer, before, after = view.base, len(view), len(view) + len(added)
    if not isinstance(buffer, np.ndarray) or len(buffer) < after:
        buffer = np.empty((after + after // 4, *view.shape[1:]), view.dtype)
        buffer[:before] = view
    buffer[before:after] = added
    return buffer[:after]
