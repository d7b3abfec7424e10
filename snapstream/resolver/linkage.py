"""Average linkage on a sparse graph of pairs, under constraints."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from snapstream.resolver.sparse_rows import pair_keys, scrambled, split_keys

PAIRS_A_RECORD = 6
"""Two groups of one entity are expected to have this many scored pairs for each record of the smaller."""
_LARGE = 40
_FEW = 2


def components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    graph = sparse.coo_array((np.ones(len(a), bool), (a, b)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def expected_pairs(size_a: np.ndarray, size_b: np.ndarray) -> np.ndarray:
    return np.minimum(size_a, size_b) * np.minimum(np.maximum(size_a, size_b), PAIRS_A_RECORD)


def average_linkage(
    groups: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    probability: np.ndarray,
    threshold: float,
    distinct_source: np.ndarray,
) -> np.ndarray:
    """Each record's group, once all groups whose pairs' mean probability passes the threshold have merged.

    A pair that was never scored counts as 0 while there are fewer than expected, so a chain of look-alikes
    does not become one group. A probability of -inf keeps two records apart, and so does one number of 0 or
    more in `distinct_source`. Each round merges all groups that are each other's best.
    """
    count = len(groups)
    sizes = np.ones(count, np.int64)  # A group that is given counts as one record.
    marks = np.flatnonzero(distinct_source >= 0)
    barred = np.flatnonzero(np.isneginf(probability))
    constrained = np.concatenate([marks, a[barred], b[barred]])
    x, y, sums = groups[a], groups[b], probability.astype(float)
    squares = sums**2
    scored: np.ndarray = np.ones(len(a))
    while True:
        apart = x != y
        keys, edge = np.unique(pair_keys(x[apart], y[apart]), return_inverse=True)
        sums, scored = np.bincount(edge, sums[apart]), np.bincount(edge, scored[apart])
        squares = np.bincount(edge, squares[apart])
        x, y = split_keys(keys)
        pairs = np.maximum(scored, expected_pairs(sizes[x], sizes[y]))
        mean = sums / pairs
        # A record with few fields can agree with only some of its entity, so its best pairs count for more.
        joining = (np.minimum(sizes[x], sizes[y]) <= _FEW) & (np.maximum(sizes[x], sizes[y]) >= 2 * _FEW)
        joining &= mean > 0
        mean[joining] = np.sqrt(squares[joining] / pairs[joining])
        able = np.flatnonzero(mean > threshold)
        if len(marks) and len(able):
            shape = (count, distinct_source.max() + 1)
            held = sparse.csr_array((np.ones(len(marks)), (groups[marks], distinct_source[marks])), shape)
            able = able[held[x[able]].multiply(held[y[able]]).sum(axis=1) == 0]
        if not len(able):
            return groups

        left, right = x[able], y[able]
        # Ties fall at random, since in order they would let only one pair merge in a round.
        rank = np.empty(len(able), np.int64)
        rank[np.argsort((mean[able] * 2**24).astype(np.int64) << 31 | scrambled(keys[able]))] = range(
            len(able)
        )
        best = np.full(count, -1)
        np.maximum.at(best, left, rank)
        np.maximum.at(best, right, rank)
        swap = sizes[left] < sizes[right]
        large, small = np.where(swap, right, left), np.where(swap, left, right)
        # A far larger group is hardly changed by one that joins it, so many may join it at once.
        free = np.ones(count, bool)
        free[groups[constrained]] = False
        absorbed = free[small] & (sizes[large] >= _LARGE * sizes[small])
        merging = (best[small] == rank) & ((best[large] == rank) | absorbed)

        into = np.arange(count)
        into[small[merging]] = large[merging]
        while (into[into] != into).any():
            into = into[into]
        groups, sizes = into[groups], np.bincount(into, sizes, count).astype(np.int64)
        x, y = into[x], into[y]
