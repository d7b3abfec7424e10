"""The pairs worth comparing: each record's nearest, found in time that grows with the number of records."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from snapstream import progress
from snapstream.model.rows import Rows
from snapstream.resolver.profiles import Profiles
from snapstream.resolver.sparse_rows import (
    best_first,
    pair_keys,
    ranks_at_ends,
    ranks_within,
    scrambled,
    split_keys,
    unique_keys,
)

NEAREST = 20
NEAREST_DISTINCT = 6
MOST_SOURCES = 8
"""Up to this many sources, each is searched by itself, so that a record has candidates in every one."""

_SPARE = 6
_MANY_RECORDS = 20_000
_COMMON = 30
_PAIRED_WORDS = 6
_PAIR_WEIGHT = 1.0
_VISITS_A_RECORD = 2_000
_VISITS_AT_LEAST = 6e7
_EXACT_PRODUCTS = 4e8
_CHUNK_ROWS = 10_000

Found = Iterator[tuple[np.ndarray, np.ndarray]]


def candidate_pairs(
    profiles: Profiles, sources: np.ndarray, distinct: Sequence[bool]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two records and the cosine of each pair, in order. No pair is from one distinct source."""
    matrix, filled, is_distinct = profiles.trigrams, profiles.information > 0, np.array(distinct, bool)
    if profiles.words is not None:
        parts = [matrix, profiles.words * np.float32(0.5)]
        if len(sources) > _MANY_RECORDS:
            parts.append(_word_pairs(profiles.words))
        matrix = sparse.hstack(parts, format="csr")
    shelves = sources if len(distinct) <= MOST_SOURCES else np.zeros_like(sources)
    searches = [(np.flatnonzero(filled), np.flatnonzero(filled), NEAREST)]
    if len(distinct) <= MOST_SOURCES:
        searches = [
            (
                np.flatnonzero(filled & ~((sources == source) & alone)),
                np.flatnonzero(filled & (sources == source)),
                NEAREST_DISTINCT if alone else NEAREST,
            )
            for source, alone in enumerate(distinct)
        ]
    wanted = np.array([count for _, _, count in searches], np.int8)

    a, b = split_keys(unique_keys(np.concatenate([np.zeros(0, np.int64), *_found_keys(matrix, searches)])))
    possible = (a != b) & ~((sources[a] == sources[b]) & is_distinct[sources[a]])
    a, b = a[possible], b[possible]

    cosines = profiles.cosines(a, b)
    ranks = ranks_at_ends(a, b, cosines, shelves)
    near = (ranks[0] < wanted[shelves][b]) | (ranks[1] < wanted[shelves][a])
    return a[near], b[near], cosines[near]


def _found_keys(matrix: Rows, searches: list[tuple[np.ndarray, np.ndarray, int]]) -> Iterator[np.ndarray]:
    search = _nearest_dense if isinstance(matrix, np.ndarray) else nearest_sparse
    for queries, members, count in searches:
        if len(queries) and len(members):
            found = search(matrix[queries], matrix[members], min(count + _SPARE, len(members)))
            for rows, columns in progress.track(found, "Searching", -(-len(queries) // _CHUNK_ROWS)):
                yield pair_keys(queries[rows], members[columns])


def _word_pairs(words: sparse.csr_array) -> sparse.csr_array:
    """Among many records a name and a year may each be too common to look up, while both together are not."""
    rows = np.arange(words.shape[0], dtype=np.int32).repeat(np.diff(words.indptr))
    common = np.flatnonzero(np.bincount(words.indices)[words.indices] > _COMMON)
    common = common[best_first(rows[common], words.data[common])]
    chosen = np.sort(common[ranks_within(rows[common]) < _PAIRED_WORDS])
    first = np.concatenate([chosen[:-step] for step in range(1, _PAIRED_WORDS)])
    second = np.concatenate([chosen[step:] for step in range(1, _PAIRED_WORDS)])
    together = rows[first] == rows[second]
    first, second, width = first[together], second[together], 16 * words.shape[0]
    columns = scrambled(pair_keys(words.indices[first], words.indices[second])) % width
    weights = np.minimum(words.data[first], words.data[second]) * np.float32(_PAIR_WEIGHT)
    return sparse.csr_array((weights, (rows[first], columns.astype(np.int32))), (words.shape[0], width))


def nearest_sparse(queries: sparse.csr_array, members: sparse.csr_array, count: int) -> Found:
    """Each query looks up its rarest tokens, until it has visited its share of members."""
    holders = np.bincount(members.indices, minlength=members.shape[1])
    tokens = np.flatnonzero(holders)
    tokens = tokens[np.argsort(holders[tokens], kind="stable")]
    index, holders = sparse.csr_matrix(members[:, tokens].T), holders[tokens]
    budget = max(_VISITS_A_RECORD, _VISITS_AT_LEAST / queries.shape[0])
    queries = queries[:, tokens]
    queries.sort_indices()
    for start in range(0, queries.shape[0], _CHUNK_ROWS):
        chunk = queries[start : start + _CHUNK_ROWS]
        visits = np.cumsum(holders[chunk.indices])
        visits -= np.append(0, visits)[chunk.indptr[:-1]].repeat(np.diff(chunk.indptr))
        chunk.data[visits > budget] = 0
        chunk.eliminate_zeros()
        found = sp_matmul_topn(sparse.csr_matrix(chunk), index, count).tocoo()
        yield found.row + start, found.col


def _nearest_dense(queries: np.ndarray, members: np.ndarray, count: int) -> Found:
    import faiss

    index: faiss.Index = faiss.IndexFlatIP(members.shape[1])
    if len(queries) * len(members) > _EXACT_PRODUCTS:
        index = graph = faiss.IndexHNSWFlat(members.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
        graph.hnsw.efSearch = 2 * count
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # With more, the graph differs from run to run.
    try:
        index.add(members)
        for start in range(0, len(queries), _CHUNK_ROWS):
            found = index.search(queries[start : start + _CHUNK_ROWS], count)[1]
            yield np.nonzero(found >= 0)[0] + start, found[found >= 0]
    finally:
        faiss.omp_set_num_threads(threads)
