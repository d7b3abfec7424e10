"""Cosines, and the search for an arrival's most alike entities in the communities of its routes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from snapstream.model import Model
from snapstream.model.rows import Rows, chunks, dense
from snapstream.ragged import owners

_LOW = 2**32 - 1
_CELLS = 1 << 22


def unit_rows(model: Model, rows: Rows) -> Rows:
    """The features as the model scales them, dense or sparse as the model likes, however they were given."""
    if model.scaling.log and not model.scaling.centred:
        return model.scaling.apply(sparse.csr_array(rows, dtype=np.float32))
    scaled = model.scaling.apply(dense(rows))
    # A last coordinate brings each row to length 1, so that narrow rows are told apart by length too.
    return np.column_stack([scaled, np.sqrt(np.maximum(1 - np.vecdot(scaled, scaled), 0))])


def as_columns(rows: Rows) -> np.ndarray:
    """Dense and transposed: the right side of a product with many known rows."""
    if isinstance(rows, np.ndarray):
        return rows.T
    columns = np.zeros(rows.shape[::-1], np.float32)
    columns[rows.indices, owners(rows.indptr)] = rows.data
    return columns


class Neighbours(NamedTuple):
    """For each arrival, the most alike first. A row of -1 fills a short list."""

    rows: np.ndarray
    cosines: np.ndarray


class NeighbourSearch:
    """Community c holds the rows from `starts[c]` up to `starts[c + 1]`."""

    def __init__(self, features: Rows, starts: np.ndarray) -> None:
        self._features, self._starts = features, starts
        self._blocks: dict[int, Rows] = {}

    def nearest(self, arrivals: Rows, routes: np.ndarray, own_rows: np.ndarray, count: int) -> Neighbours:
        """`routes` is arrivals x communities. An arrival that is known, as `own_rows`, is left out."""
        routes = routes & (np.diff(self._starts) > 0)
        turns = routes.cumsum(axis=1, dtype=np.int16) - 1
        kept = count + 1
        keys = np.zeros((len(routes), max(turns.max() + 1, 1), kept), np.int64)
        for community in np.flatnonzero(routes.any(axis=0)).tolist():
            widest = max(arrivals.shape[1], self._starts[community + 1] - self._starts[community])
            for _, routed in chunks(np.flatnonzero(routes[:, community]), max(1, _CELLS // widest)):
                best = _highest(self._keys(community, arrivals[routed]), kept)
                keys[routed, turns[routed, community], : best.shape[1]] = best
        best = _highest(keys.reshape(len(routes), -1), kept)
        best[(best & _LOW) == own_rows[:, None]] = 0
        best = np.sort(best, axis=1)[:, :0:-1]
        cosines = (best >> 32).astype(np.int32).view(np.float32) - 2
        return Neighbours(np.where(best > 0, best & _LOW, -1).astype(np.int32), cosines)

    def _keys(self, community: int, arrivals: Rows) -> np.ndarray:
        """A cosine and a row in each integer, so that one partition picks both, and ties fall one way."""
        start, end = self._starts[community : community + 2]
        if community not in self._blocks:
            self._blocks[community] = self._features[start:end]
        cosines = self._blocks[community] @ as_columns(arrivals)
        cosines += 2  # Positive floats sort as their bits do.
        keys = cosines.T.view(np.int32).astype(np.int64, order="C")
        keys <<= 32
        keys |= np.arange(start, end)
        return keys


def _highest(keys: np.ndarray, count: int) -> np.ndarray:
    if keys.shape[1] > count:
        keys.partition(-count, axis=1)
    return keys[:, -count:]
