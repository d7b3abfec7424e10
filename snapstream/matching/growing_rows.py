"""A matrix that takes more rows without being copied each time."""

from typing import Any

import numpy as np
from scipy import sparse

from snapstream.model.rows import Rows


class GrowingRows:
    """Dense until it is given a sparse row."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._dense: np.ndarray | None = np.empty((0, width), np.float32)
        self._values, self._columns = np.empty(0, np.float32), np.empty(0, np.int32)
        self._starts = np.zeros(1, np.int32)
        self._sparse: Rows | None = None

    def __len__(self) -> int:
        return len(self._starts) - 1 if self._dense is None else len(self._dense)

    @property
    def matrix(self) -> Rows:
        if self._dense is not None:
            return self._dense
        if self._sparse is None:
            parts = self._values, self._columns, self._starts
            self._sparse = sparse.csr_array(parts, shape=(len(self), self._width))
        return self._sparse

    def extend(self, rows: Any, start: int, stop: int) -> None:
        """Adds that run of the rows."""
        if isinstance(rows, np.ndarray):
            if self._dense is not None:
                self._dense = _extended(self._dense, rows[start:stop])
                return
            rows, start, stop = sparse.csr_array(rows[start:stop]), 0, stop - start
        if self._dense is not None:
            earlier, self._dense = self._dense, None
            if len(earlier):
                self.extend(earlier, 0, len(earlier))
        first, last = rows.indptr[start], rows.indptr[stop]
        self._starts = _extended(self._starts, rows.indptr[start + 1 : stop + 1] - first + len(self._values))
        self._values = _extended(self._values, rows.data[first:last])
        self._columns = _extended(self._columns, rows.indices[first:last])
        self._sparse = None

    def dense_rows(self, rows: np.ndarray) -> np.ndarray:
        if self._dense is not None:
            return self._dense[rows]
        # scipy's own indexing takes longer than scoring a small community does.
        picked = np.zeros((len(rows), self._width), np.float32, order="F")
        for place, row in enumerate(rows.tolist()):
            entries = slice(*self._starts[row : row + 2])
            picked[place, self._columns[entries]] = self._values[entries]
        return picked


def _extended(view: np.ndarray, added: np.ndarray) -> np.ndarray:
    """A view of a larger buffer, which has room for more."""
    buffer, before, after = view.base, len(view), len(view) + len(added)
    if not isinstance(buffer, np.ndarray) or len(buffer) < after:
        buffer = np.empty((after + after // 2, *view.shape[1:]), view.dtype)
        buffer[:before] = view
    buffer[before:after] = added
    return buffer[:after]
