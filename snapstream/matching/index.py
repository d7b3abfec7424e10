"""One community's entities, kept so that any arrival can see it as it stood at that arrival's offset."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from snapstream.matching.growing_rows import GrowingRows
from snapstream.matching.space import FeatureSpace
from snapstream.model.rows import Rows
from snapstream.wire.features import Features, Sparse
from snapstream.wire.records import Origin

_NEVER = 2**63 - 1
_SCORE_CELLS = 1 << 21
_SPARSE_QUERIES = 64
"""Sparse members read the queries at random, so those must stay in the cache."""
_SCALED_AT_ONCE = 4096
_AHEAD = 48

Nearest = tuple[np.ndarray, np.ndarray]
"""Rows and their cosines, best first; -inf marks none."""


class Member(msgspec.Struct, gc=False, array_like=True):
    """An entity in one community."""

    id: str
    origin: Origin
    source: str
    distinct: bool
    attrs: bytes
    features: Features | None
    roles: int = 0
    """Those that it came in, as bits."""


class CommunityIndex:
    """Rows are only appended, and marked when they leave; `renewed` makes an index without those."""

    def __init__(self, space: FeatureSpace) -> None:
        self.space = space
        self.members: list[Member] = []
        self.rows: dict[str, int] = {}
        self._came, self._left = array("q"), array("q")
        self._distinct_sources: dict[str, int] = {}
        self._source_codes = array("q")
        """0 unless the row is of a distinct source."""
        self._ahead: dict[tuple[int, int, int], Nearest] = {}
        # Each is filled only when it is asked for.
        self._features, self._unit = GrowingRows(), GrowingRows()
        self._form_chosen_at = 0

    def __getitem__(self, name: str) -> Member:
        return self.members[self.rows[name]]

    def add(self, member: Member, offset: int) -> None:
        self.rows[member.id] = len(self.members)
        self.members.append(member)
        self._came.append(offset)
        self._left.append(_NEVER)
        codes = self._distinct_sources
        self._source_codes.append(codes.setdefault(member.source, len(codes) + 1) if member.distinct else 0)

    def remove(self, name: str, offset: int) -> None:
        self._left[self.rows.pop(name)] = offset

    def renewed(self, space: FeatureSpace) -> "CommunityIndex":
        """Itself, unless the model has changed or many rows have left."""
        if space is self.space and len(self.members) <= 1.25 * len(self.rows) + 16:
            return self
        index, kept = CommunityIndex(space), np.flatnonzero(np.array(self._left) == _NEVER)
        index.members = [self.members[row] for row in kept.tolist()]
        index.rows = {member.id: row for row, member in enumerate(index.members)}
        index._came, index._left, index._source_codes = (
            array("q", np.array(column)[kept].tobytes())
            for column in (self._came, self._left, self._source_codes)
        )
        index._distinct_sources = dict(self._distinct_sources)
        if space is self.space and len(scaled := kept[kept < len(self._unit)]):
            index._unit.extend(self._unit.matrix[scaled], 0, len(scaled))
        return index

    @property
    def features(self) -> GrowingRows:
        """In the form in which most were sent, which is chosen again each time that the rows double."""
        if len(self.members) > 2 * self._form_chosen_at:
            forms = [each.features is None or type(each.features) is Sparse for each in self.members]
            self._features, self._form_chosen_at = GrowingRows(2 * sum(forms) >= len(forms)), len(forms)
        if added := self.members[len(self._features) :]:
            self._features.extend(_rows_of(added, self.space), 0, len(added))
        return self._features

    def visible(self, offset: int, own_row: int) -> np.ndarray:
        present = (np.array(self._came) < offset) & (offset < np.array(self._left))
        if code := self._source_codes[own_row]:
            present &= np.array(self._source_codes) != code
        present[own_row] = False
        return np.flatnonzero(present)

    def nearest_to_one(self, row: int, offset: int, count: int) -> Nearest:
        """The rows that came next are searched with it, since one pass over the members serves them all."""
        if (row, offset, count) not in self._ahead:
            scale_new_rows([self])
            rows = range(row, min(row + _AHEAD, len(self.members)))
            offsets = [offset, *self._came[row + 1 : rows.stop]]
            found = zip(rows, offsets, *self.nearest(np.array(rows), np.array(offsets), count), strict=True)
            self._ahead = {(each, at, count): (best, scores) for each, at, best, scores in found}
        return self._ahead[row, offset, count]

    def nearest(self, rows: np.ndarray, offsets: np.ndarray, count: int) -> Nearest:
        """For each of these rows, among what it could see at its offset. Call `scale_new_rows` first."""
        unit, count = self._unit, min(count, len(self.members))
        came, left = np.array(self._came), np.array(self._left)
        is_gone = left <= (first := offsets.min())
        gone = is_gone.nonzero()[0]
        changing = ((came >= first) | ((left <= offsets.max()) & ~is_gone)).nonzero()[0]
        came, left = came[changing], left[changing]
        codes = np.array(self._source_codes) if self._distinct_sources else None
        best, best_scores = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
        step = _SPARSE_QUERIES if unit.is_sparse else _SCORE_CELLS // unit.matrix.shape[1]
        step = max(1, min(step, _SCORE_CELLS // len(unit)))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            scores = unit.products(rows[part])
            at, each = offsets[part, None], np.arange(len(scores))
            scores[:, gone] = -np.inf
            scores[:, changing] = np.where((came < at) & (at < left), scores[:, changing], -np.inf)
            if codes is not None:
                scores[(codes[rows[part], None] == codes) & (codes > 0)] = -np.inf
            scores[each, rows[part]] = -np.inf
            for rank in range(count):
                best[part, rank] = top = scores.argmax(axis=1)
                best_scores[part, rank] = scores[each, top]
                scores[each, top] = -np.inf
        cosines = np.minimum(best_scores, 1).astype(np.float64).round(6)
        cosines[cosines == 0] = -np.inf  # They have nothing in common.
        return best, cosines


def scale_new_rows(indexes: Iterable[CommunityIndex]) -> None:
    """For many communities in one pass, since each has only a few new rows."""
    by_space: dict[FeatureSpace, list[CommunityIndex]] = defaultdict(list)
    for index in indexes:
        by_space[index.space].append(index)
    for space, alike in by_space.items():
        for runs in _unscaled_runs(alike):
            unit = space.unit_rows(_rows_of([member for _, run in runs for member in run], space))
            start = 0
            for index, run in runs:
                index._unit.extend(unit, start, start + len(run))
                start += len(run)


def _unscaled_runs(indexes: list[CommunityIndex]) -> Iterator[list[tuple[CommunityIndex, list[Member]]]]:
    runs, count = [], 0
    for index in indexes:
        for start in range(len(index._unit), len(index.members), _SCALED_AT_ONCE):
            runs.append((index, index.members[start : start + _SCALED_AT_ONCE]))
            count += len(runs[-1][1])
            if count >= _SCALED_AT_ONCE:
                yield runs
                runs, count = [], 0
    if runs:
        yield runs


def _rows_of(members: list[Member], space: FeatureSpace) -> Rows:
    return space.rows([each.features for each in members], [each.attrs for each in members])
