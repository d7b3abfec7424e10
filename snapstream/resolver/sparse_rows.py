"""Row-wise arithmetic on sparse matrices and lists of pairs."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from snapstream.ragged import places

_CHUNK_VALUES = 1 << 19  # Copies of this many values stay in the processor's cache.
_RANKED_AT_ONCE = 1 << 16  # Records. Sorting takes several times the memory of their pairs.


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def reduce_rows(operation: np.ufunc, matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Reduces what stands in place of each row's values. An empty row gives 0."""
    result = np.zeros(matrix.shape[0], np.float32)
    filled = np.flatnonzero(np.diff(matrix.indptr))
    result[filled] = operation.reduceat(values, matrix.indptr[filled])
    return result


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(reduce_rows(np.add, matrix, matrix.data**2))
    return with_values(matrix, matrix.data / np.maximum(lengths, 1e-30).repeat(np.diff(matrix.indptr)))


def products(matrix: sparse.csr_array, a: np.ndarray, b: np.ndarray) -> Iterator[sparse.csr_array]:
    """Rows `a` times rows `b`, value by value, in chunks."""
    step = max(1, _CHUNK_VALUES * matrix.shape[0] // max(matrix.nnz, matrix.shape[0], 1))
    for start in range(0, max(len(a), 1), step):
        yield matrix[a[start : start + step]].multiply(matrix[b[start : start + step]])


def dots(matrix: sparse.csr_array | np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        step = max(1, _CHUNK_VALUES // max(matrix.shape[1], 1))
        chunks = (slice(start, start + step) for start in range(0, max(len(a), 1), step))
        return np.concatenate([np.einsum("ij,ij->i", matrix[a[part]], matrix[b[part]]) for part in chunks])
    return np.concatenate([reduce_rows(np.add, part, part.data) for part in products(matrix, a, b)])


def pair_keys(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One number for each pair, whichever of the two comes first."""
    return np.minimum(a, b).astype(np.int64) << 32 | np.maximum(a, b)


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, keys & 0xFFFFFFFF


def unique_keys(keys: np.ndarray) -> np.ndarray:
    """As np.unique, which hashes large integers several times slower than this sorts them."""
    keys = np.sort(keys)
    return np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]])


def scrambled(keys: np.ndarray) -> np.ndarray:
    """Numbers below 2**31 that look random, and are the same in every process."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return (mixed >> np.uint64(33)).astype(np.int64)


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """Each item's place in its run of equal, sorted group numbers."""
    return places(np.bincount(groups))


def best_first(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The order by group, and then by falling score."""
    bits = np.asarray(scores, np.float32).view(np.int32).astype(np.int64)
    rising = np.where(bits < 0, ~bits, bits + (1 << 31))  # Integers that sort as the floats do.
    return np.argsort(groups.astype(np.int64) << 32 | (0xFFFFFFFF - rising), kind="stable")


def ranks_at_ends(a: np.ndarray, b: np.ndarray, scores: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """2 x pairs: a pair's rank among each record's pairs with records of the other one's kind."""
    ends, kind_count = np.concatenate([a, b], dtype=np.int32), kinds.max(initial=0) + 1
    ranks = np.empty(len(ends), np.int32)
    for start in range(0, len(kinds), _RANKED_AT_ONCE):
        here = np.flatnonzero((start <= ends) & (ends < start + _RANKED_AT_ONCE))
        groups = (ends[here] - start) * kind_count + kinds[ends[here - len(a)]]
        order = best_first(groups, scores.take(here, mode="wrap"))
        ranks[here[order]] = ranks_within(groups[order])
    return ranks.reshape(2, -1)
