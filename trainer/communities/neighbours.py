"""Each entity's nearest neighbours by features.

A duplicate resembles its original's neighbours almost as much as the original. So routes find it more often
if neighbours share a community, and if the projector learns where an entity's neighbours live.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.extmath import row_norms

from snapstream.model.ranking import best_first
from snapstream.model.rows import Rows, chunks
from trainer.numerics.geometry import main_axis, squared_distances
from trainer.numerics.rows import sample_rows

NEIGHBOURS = 32
BLOCK = 3000
SHARPNESS = 5.0
"""How quickly a neighbour's weight falls with its squared distance, in units of the spacing."""
_POSTINGS = 3000
_QUERIES = 512
_FAR = 1e20

Found = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some rows, the neighbours of each, and their squared distances."""


def community_spacing(scaled: Rows, communities: np.ndarray, rng: np.random.Generator) -> float:
    """The usual distance from an entity to the nearest one of another community, up to 1."""
    picked = sample_rows(len(communities), 1000, rng)
    distances = squared_distances(scaled[picked], scaled[picked])
    distances[communities[picked, None] == communities[picked]] = 1
    return float(np.sqrt(np.median(distances.min(axis=1)).clip(1e-4, 1)))


def find_neighbours(scaled: Rows, spacing: float, rng: np.random.Generator) -> sparse.csr_array:
    """Entities x entities: weights that fall with distance, and add up to 1 in each row.

    The search of a large graph is approximate, so that time grows no faster than the graph.
    """
    count = scaled.shape[0]
    most = min(NEIGHBOURS, count - 1)
    found, weights = np.empty((count, most), np.int32), np.empty((count, most), np.float32)
    by_index = sparse.issparse(scaled) and count > BLOCK
    for rows, nearest, distances in _by_index(scaled, most) if by_index else _by_block(scaled, most, rng):
        found[rows], weights[rows] = nearest, softmax(distances * (-SHARPNESS / spacing**2), axis=1)
    return sparse.csr_array((weights.ravel(), found.ravel(), np.arange(count + 1) * most), (count, count))


def _by_block(scaled: Rows, most: int, rng: np.random.Generator) -> Iterator[Found]:
    """Cuts the graph into blocks, and compares all rows within each."""
    for block in _blocks(scaled, np.arange(scaled.shape[0]), rng):
        distances = squared_distances(scaled[block], scaled[block])
        np.fill_diagonal(distances, _FAR)
        places = best_first(-distances, most)
        yield block, block[places], np.take_along_axis(distances, places, axis=1)


def _by_index(scaled: sparse.csr_array, most: int) -> Iterator[Found]:
    """Looks each sparse row's most telling features up in an inverted index, and measures the best hits."""
    index = scaled.T.tocsr()
    users, squares = np.diff(index.indptr), row_norms(scaled, squared=True)
    for span, part in chunks(scaled, _QUERIES):
        rows = np.arange(span.start, span.stop)
        hits = _most_telling(part, users) @ index
        lengths = np.diff(hits.indptr)
        filled = np.arange(max(lengths.max(), most)) < lengths[:, None]
        scores = np.full(filled.shape, -_FAR, np.float32)
        scores[filled] = np.where(hits.indices == rows.repeat(lengths), -_FAR, hits.data)
        places = best_first(scores, most)
        # A row with too few hits is its own neighbour, at no weight unless it has none at all.
        listed = np.append(hits.indices, 0).take(hits.indptr[:-1, None] + places, mode="clip")
        nearest = np.where(places < lengths[:, None], listed, rows[:, None])
        products = scaled[rows.repeat(most)].multiply(scaled[nearest.ravel()]).sum(axis=1)
        distances = squares[rows, None] + squares[nearest] - 2 * products.reshape(nearest.shape)
        yield rows, nearest, np.where(nearest == rows[:, None], _FAR, distances)


def _most_telling(rows: sparse.csr_array, users: np.ndarray) -> sparse.csr_array:
    """Each row's largest and rarest features, as many as `_POSTINGS` pay for."""
    lengths, costs = np.diff(rows.indptr), users[rows.indices]
    order = np.lexsort((costs / (np.square(rows.data) + 1e-12), np.arange(len(lengths)).repeat(lengths)))
    spent = np.append(0, costs[order].cumsum())
    kept = rows.copy()
    kept.data[order[spent[1:] - spent[rows.indptr[:-1]].repeat(lengths) > _POSTINGS]] = 0
    kept.eliminate_zeros()
    return kept


def _blocks(scaled: Rows, members: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(members) <= BLOCK:
        yield members
        return
    rows = scaled[members]
    for half in np.array_split(members[np.argsort(rows @ main_axis(rows, rng), kind="stable")], 2):
        yield from _blocks(scaled, half, rng)
