"""What an ER consumer is handed: an arrival, and the members that it is to be compared with."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from snapstream.clients.pool import Pool
from snapstream.model.rows import Rows
from snapstream.wire.er import ErRecord
from snapstream.wire.parsing import unpack_attrs


class Match(msgspec.Struct):
    id: str
    score: float
    attrs: dict[str, Any]


class Candidates:
    """A community as it stood when the arrival came, without the arrival. Later records do not change it."""

    def __init__(self, pool: Pool, own_row: int, offset: int) -> None:
        self._pool, self._own_row, self._offset = pool, own_row, offset

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._pool.visible(self._offset, self._own_row)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def ids(self) -> list[str]:
        return list(map(self._pool.ids.__getitem__, self._rows.tolist()))

    @property
    def features(self) -> Rows:
        """A row for each id; sparse if any member was sent so."""
        return self._pool.matrix[self._rows]

    @property
    def attrs(self) -> list[dict[str, Any]]:
        return [unpack_attrs(self._pool.attrs[row]) for row in self._rows.tolist()]


class Arrival:
    """An entity in one of the communities that it was routed to."""

    def __init__(self, record: ErRecord, pool: Pool, offset: int) -> None:
        self.id, self.role, self.community = record.id, record.role, record.community
        self.confidence, self.model, self.origin = record.confidence, record.model, record.origin
        self.offset = offset
        self._pool, self._row, self._attrs = pool, pool.rows[record.id], record.attrs

    @property
    def features(self) -> np.ndarray:
        return self._pool.dense_rows([self._row])[0]

    @property
    def attrs(self) -> dict[str, Any]:
        return unpack_attrs(self._attrs)

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self._pool, self._row, self.offset)

    def best(self, count: int = 5) -> list[Match]:
        """The candidates with the highest cosine, best first."""
        return best_matches([self], count)[0]

    def __repr__(self) -> str:
        return f"Arrival({self.id!r}, {self.role} in community {self.community})"


def best_matches(arrivals: Sequence[Arrival], count: int = 5, min_score: float = -1) -> list[list[Match]]:
    """`Arrival.best` for many at once: one matrix product for each community."""
    by_pool: dict[Pool, list[int]] = defaultdict(list)
    for index, arrival in enumerate(arrivals):
        by_pool[arrival._pool].append(index)
    found: list[list[Match]] = [[] for _ in arrivals]
    for pool, indices in by_pool.items():
        rows = np.array([arrivals[index]._row for index in indices])
        best, scores = pool.nearest(rows, np.array([arrivals[index].offset for index in indices]), count)
        scores = scores.astype(np.float64).round(6)
        for index, best_rows, best_scores in zip(indices, best.tolist(), scores.tolist(), strict=True):
            found[index] = [
                Match(pool.ids[row], score, unpack_attrs(pool.attrs[row]))
                for row, score in zip(best_rows, best_scores, strict=True)
                if score >= min_score
            ]
    return found
