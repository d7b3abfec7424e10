"""What an ER consumer is handed: an arrival, and the members that it is to be compared with."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from snapstream.matching.index import CommunityIndex, Member, scale_new_rows
from snapstream.model.rows import Rows
from snapstream.wire.er import ErRecord
from snapstream.wire.parsing import unpack_attrs
from snapstream.wire.records import Origin

Found = tuple[list[Member], list[int], list[float]]
"""A community's members, and the rows and the cosines of the best; -inf marks none."""


class Match(msgspec.Struct, gc=False):
    id: str
    score: float
    origin: Origin
    source: str
    _attrs: bytes

    @property
    def attrs(self) -> dict[str, Any]:
        """Unpacked only on request, since one large member can be the match of a whole batch."""
        return unpack_attrs(self._attrs)

    def __repr__(self) -> str:
        return f"Match(id={self.id!r}, score={self.score}, attrs={self.attrs})"


class Candidates:
    """A community as it stood when the arrival came, without the arrival. Later records do not change it."""

    def __init__(self, index: CommunityIndex, own_row: int, offset: int) -> None:
        self._index, self._own_row, self._offset = index, own_row, offset

    @cached_property
    def _rows(self) -> np.ndarray:
        return self._index.visible(self._offset, self._own_row)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def ids(self) -> list[str]:
        return [self._index.members[row].id for row in self._rows.tolist()]

    @property
    def features(self) -> Rows:
        """A row for each id; sparse for records, or if most members were sent so."""
        return self._index.features.matrix[self._rows]

    @property
    def attrs(self) -> list[dict[str, Any]]:
        return [unpack_attrs(self._index.members[row].attrs) for row in self._rows.tolist()]


class Arrival:
    """An entity in one of the communities that it was routed to."""

    deleted = False

    def __init__(self, record: ErRecord, index: CommunityIndex, offset: int) -> None:
        self.id, self.role, self.community = record.id, record.role, record.community
        self.confidence, self.model, self.origin = record.confidence, record.model, record.origin
        self.source, self.routes, self.offset = record.source, record.routes, offset
        self._index, self._row = index, index.rows[record.id]

    @property
    def features(self) -> np.ndarray:
        return self._index.features.dense_row(self._row)

    @property
    def attrs(self) -> dict[str, Any]:
        return unpack_attrs(self._index.members[self._row].attrs)

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self._index, self._row, self.offset)

    def best(self, count: int = 5) -> list[Match]:
        """The candidates with the highest cosine in the live model's scaling, best first."""
        rows, scores = self._index.nearest_to_one(self._row, self.offset, count)
        return _matches(self._index.members, rows.tolist(), scores.tolist(), -1)

    def __repr__(self) -> str:
        return f"Arrival({self.id!r}, {self.role} in community {self.community})"


class Deleted(msgspec.Struct, gc=False):
    """The news that an entity is gone, for a consumer that asks for it."""

    id: str
    origin: Origin
    offset: int
    deleted: bool = True


def best_matches(arrivals: Sequence[Arrival], count: int = 5, min_score: float = -1) -> list[list[Match]]:
    """`Arrival.best` for many at once. A candidate with nothing in common, at a cosine of 0, is left out."""
    return [_matches(*found, min_score) for found in best_members(arrivals, count)]


def best_members(arrivals: Sequence[Arrival], count: int) -> list[Found]:
    by_index: dict[CommunityIndex, list[int]] = defaultdict(list)
    for place, arrival in enumerate(arrivals):
        by_index[arrival._index].append(place)
    scale_new_rows(by_index)
    found: list[Any] = [None] * len(arrivals)
    for index, places in by_index.items():
        rows = np.array([arrivals[place]._row for place in places])
        best, scores = index.nearest(rows, np.array([arrivals[place].offset for place in places]), count)
        for place, each in zip(
            places, zip(repeat(index.members), best.tolist(), scores.tolist()), strict=True
        ):
            found[place] = each
    return found


def _matches(members: list[Member], rows: list[int], scores: list[float], least: float) -> list[Match]:
    return [
        Match(each.id, score, each.origin, each.source, each.attrs)
        for each, score in zip(map(members.__getitem__, rows), scores, strict=True)
        if score >= least
    ]
