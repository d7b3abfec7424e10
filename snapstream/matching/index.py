"""One community's entities, kept so that any arrival can see it as it stood at that arrival's offset."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from snapstream.matching.growing_rows import GrowingRows
from snapstream.matching.space import FeatureSpace
from snapstream.model.rows import Rows
from snapstream.wire.er import ErRecord

_NEVER = 2**63 - 1
_SCORE_CELLS = 1 << 22
_SPARSE_QUERY_CELLS = 1 << 19
"""Sparse members read the queries at random, so those must stay in the cache."""
_SCALED_AT_ONCE = 4096


class CommunityIndex:
    """Rows are only appended, and marked when they leave; `renewed` makes an index without those."""

    def __init__(self, space: FeatureSpace) -> None:
        self.space = space
        self.entities: list[ErRecord] = []
        self.rows: dict[str, int] = {}
        self._came, self._left = array("q"), array("q")
        self._distinct_sources: dict[str, int] = {}
        self._source_codes = array("q")
        """0 unless the row is of a distinct source."""
        # Each is filled only when it is asked for.
        self._features, self._unit = GrowingRows(space.width), GrowingRows(space.width)

    def add(self, entity: ErRecord, offset: int) -> None:
        entity.attrs = entity.attrs.copy()  # Or it would keep its whole Kafka record alive.
        self.rows[entity.id] = len(self.entities)
        self.entities.append(entity)
        self._came.append(offset)
        self._left.append(_NEVER)
        codes = self._distinct_sources
        self._source_codes.append(codes.setdefault(entity.source, len(codes) + 1) if entity.distinct else 0)

    def remove(self, name: str, offset: int) -> None:
        self._left[self.rows.pop(name)] = offset

    def renewed(self, space: FeatureSpace) -> "CommunityIndex":
        """Itself, unless the model has changed or most rows have left."""
        if space is self.space and len(self.entities) <= 2 * len(self.rows) + 16:
            return self
        index = CommunityIndex(space)
        for row in sorted(self.rows.values()):
            index.add(self.entities[row], self._came[row])
        return index

    @property
    def features(self) -> GrowingRows:
        if added := self.entities[len(self._features) :]:
            self._features.extend(_rows_of(added, self.space), 0, len(added))
        return self._features

    def visible(self, offset: int, own_row: int) -> np.ndarray:
        present = (np.array(self._came) < offset) & (offset < np.array(self._left))
        if code := self._source_codes[own_row]:
            present &= np.array(self._source_codes) != code
        present[own_row] = False
        return np.flatnonzero(present)

    def nearest(self, rows: np.ndarray, offsets: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of these rows, those with the best cosine among what it could see; -inf marks none.

        Call `scale_new_rows` first.
        """
        matrix, count = self._unit.matrix, min(count, len(self.entities))
        came, left = np.array(self._came), np.array(self._left)
        changing = np.flatnonzero((came >= offsets.min()) | (left <= offsets.max()))
        came, left = came[changing], left[changing]
        codes = np.array(self._source_codes) if self._distinct_sources else None
        best, best_scores = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
        step = _SCORE_CELLS // max(matrix.shape)
        if not isinstance(matrix, np.ndarray):
            step = min(step, _SPARSE_QUERY_CELLS // self.space.width)
        for start in range(0, len(rows), step := max(step, 1)):
            part = slice(start, start + step)
            scores = _products(self._unit.dense_rows(rows[part]), matrix)
            at, each = offsets[part, None], np.arange(len(scores))
            scores[:, changing] = np.where((came < at) & (at < left), scores[:, changing], -np.inf)
            if codes is not None:
                scores[(codes[rows[part], None] == codes) & (codes > 0)] = -np.inf
            scores[each, rows[part]] = -np.inf
            for rank in range(count):
                best[part, rank] = top = scores.argmax(axis=1)
                best_scores[part, rank] = scores[each, top]
                scores[each, top] = -np.inf
        return best, np.minimum(best_scores, 1)


def scale_new_rows(indexes: Iterable[CommunityIndex]) -> None:
    """For many communities in one pass, since each has only a few new rows."""
    by_space: dict[FeatureSpace, list[CommunityIndex]] = defaultdict(list)
    for index in indexes:
        by_space[index.space].append(index)
    for space, alike in by_space.items():
        for runs in _unscaled_runs(alike):
            unit = space.unit_rows(_rows_of([entity for _, run in runs for entity in run], space))
            start = 0
            for index, run in runs:
                index._unit.extend(unit, start, start + len(run))
                start += len(run)


def _unscaled_runs(indexes: list[CommunityIndex]) -> Iterator[list[tuple[CommunityIndex, list[ErRecord]]]]:
    runs, count = [], 0
    for index in indexes:
        for start in range(len(index._unit), len(index.entities), _SCALED_AT_ONCE):
            runs.append((index, index.entities[start : start + _SCALED_AT_ONCE]))
            count += len(runs[-1][1])
            if count >= _SCALED_AT_ONCE:
                yield runs
                runs, count = [], 0
    if runs:
        yield runs


def _rows_of(entities: list[ErRecord], space: FeatureSpace) -> Rows:
    attrs: list[msgspec.Raw] = [each.attrs for each in entities]
    return space.rows([each.features for each in entities], attrs)


def _products(queries: np.ndarray, matrix: Rows) -> np.ndarray:
    return (
        queries @ matrix.T if isinstance(matrix, np.ndarray) else np.ascontiguousarray((matrix @ queries.T).T)
    )
