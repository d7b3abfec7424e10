"""Lists of different lengths, laid end to end in one array."""

import numpy as np
from scipy import sparse

from snapstream.model.rows import Rows


def owners(starts: np.ndarray) -> np.ndarray:
    """The list that each item is in, given where each list starts and the last one ends."""
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))


def places(lengths: np.ndarray) -> np.ndarray:
    """Each item's place within its list."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


def best_of_each(lists: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The indices of each list's `count` highest values, list by list, best first. Values are not negative.

    Of equal values, the earlier wins.
    """
    keys = (lists.astype(np.int64) << 32) - values.astype(np.float32).view(np.int32)
    lengths = np.bincount(lists)
    contenders = np.arange(len(keys))
    if len(keys) > 2 * count * len(lengths):
        # numpy sorts several times faster than it argsorts, so first find where each list is cut.
        cuts = np.sort(keys)[lengths.cumsum() - lengths + np.minimum(lengths, count) - 1]
        contenders = np.flatnonzero(keys <= cuts.take(lists))
        lengths = np.bincount(lists[contenders])
    return contenders[keys[contenders].argsort(kind="stable")[places(lengths) < count]]


def cells(matrix: Rows | sparse.csc_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The matrix's value at each pair. For no pairs, scipy would answer with a sparse array."""
    return matrix[rows, columns] if len(rows) else np.empty(0, matrix.dtype)


def numbered(values: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, all under `limit`, and each value's place among them. It needs no sort."""
    numbers = np.empty(limit, np.int32)
    numbers[values] = every = np.arange(len(values), dtype=np.int32)
    distinct = values[numbers[values] == every]
    numbers[distinct] = every[: len(distinct)]
    return distinct, numbers[values]


def among(values: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """`np.isin`, for a second array that is sorted already."""
    if not len(rising):
        return np.zeros(len(values), bool)
    return rising.take(rising.searchsorted(values), mode="clip") == values
