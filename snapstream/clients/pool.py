"""One community's rows, kept so that any arrival can see it as it stood at that arrival's offset."""

from array import array

import msgspec
import numpy as np

from snapstream.model.rows import Rows, dense, stacked
from snapstream.wire.features import Features, to_matrix

_NEVER = 2**63 - 1
_SCORE_CELLS = 1 << 22


class Pool:
    """Rows are only appended, and marked when they leave; `compacted` makes a new pool without those."""

    def __init__(self, width: int) -> None:
        self.ids: list[str] = []
        self.attrs: list[msgspec.Raw] = []
        self.rows: dict[str, int] = {}
        self._came = array("q")
        self._left = array("q")
        self._matrix: Rows = np.empty((0, width), np.float32)
        self._inverse_norms = np.empty(0, np.float32)
        self._unconverted: list[Features] = []

    def add(self, name: str, features: Features, attrs: msgspec.Raw, offset: int) -> None:
        self.rows[name] = len(self.ids)
        self.ids.append(name)
        self.attrs.append(attrs.copy())
        self._came.append(offset)
        self._left.append(_NEVER)
        self._unconverted.append(features)

    def remove(self, name: str, offset: int) -> None:
        self._left[self.rows.pop(name)] = offset

    def compacted(self) -> "Pool":
        if len(self.ids) <= 2 * len(self.rows) + 16:
            return self
        kept = sorted(self.rows.values())
        pool = Pool(self._matrix.shape[1])
        pool._matrix, pool._inverse_norms = self.matrix[kept], self._inverse_norms[kept]
        pool.ids, pool.attrs = [self.ids[row] for row in kept], [self.attrs[row] for row in kept]
        pool.rows = {name: row for row, name in enumerate(pool.ids)}
        pool._came, pool._left = (
            array("q", [self._came[row] for row in kept]),
            array("q", [_NEVER]) * len(kept),
        )
        return pool

    @property
    def matrix(self) -> Rows:
        if self._unconverted:
            added = to_matrix(self._unconverted, self._matrix.shape[1])
            self._unconverted = []
            self._inverse_norms = np.concatenate([self._inverse_norms, _inverse_norms(added)])
            self._matrix = _extended(self._matrix, added)
        return self._matrix

    def dense_rows(self, rows: np.ndarray | list[int]) -> np.ndarray:
        return dense(self.matrix[rows])

    def visible(self, offset: int, own_row: int) -> np.ndarray:
        present = (np.array(self._came) < offset) & (offset < np.array(self._left))
        present[own_row] = False
        return np.flatnonzero(present)

    def nearest(self, rows: np.ndarray, offsets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of these rows, those with the best cosine among what it could see; -inf marks none."""
        matrix = self.matrix
        came, left = np.array(self._came), np.array(self._left)
        changing = np.flatnonzero((came >= offsets.min()) | (left <= offsets.max()))
        came, left = came[changing], left[changing]
        best, best_scores = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
        step = max(1, _SCORE_CELLS // max(matrix.shape))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            queries = self.dense_rows(rows[part]) * self._inverse_norms[rows[part], None]
            with np.errstate(over="ignore", invalid="ignore"):
                scores = np.ascontiguousarray(queries @ matrix.T)
                scores *= self._inverse_norms
            at, each = offsets[part, None], np.arange(len(queries))
            scores[:, changing] = np.where((came < at) & (at < left), scores[:, changing], -np.inf)
            scores[each, rows[part]] = -np.inf
            for rank in range(count):
                best[part, rank] = top = scores.argmax(axis=1)
                best_scores[part, rank] = scores[each, top]
                scores[each, top] = -np.inf
        return best, np.minimum(best_scores, 1)


def _inverse_norms(matrix: Rows) -> np.ndarray:
    wide = matrix.astype(np.float64)
    norms = np.sqrt((wide * wide).sum(axis=1))
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-38).astype(np.float32)


def _extended(matrix: Rows, added: Rows) -> Rows:
    if not (isinstance(matrix, np.ndarray) and isinstance(added, np.ndarray)):
        return stacked([matrix, added])
    # A view of a larger buffer, so that one more row does not copy a large community.
    buffer, before, after = matrix.base, len(matrix), len(matrix) + len(added)
    if not isinstance(buffer, np.ndarray) or len(buffer) < after:
        buffer = np.empty((after + after // 2, matrix.shape[1]), np.float32)
        buffer[:before] = matrix
    buffer[before:after] = added
    return buffer[:after]
