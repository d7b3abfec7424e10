"""Links to a graph that keeps changing. No I/O."""

import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from snapstream.linking.known_edges import KnownEdges, edge_keys
from snapstream.linking.known_entities import KnownEntities
from snapstream.linking.linker import Linker, RankedLinks, named_links
from snapstream.model.rows import Rows
from snapstream.wire.links import Link

# An index is built whole. These are the most of its time that a busy linker spends on that.
_SHARE_FOR_CHANGES, _SHARE_FOR_ADDITIONS = 0.2, 0.05
_SECOND_TRY = 4  # Times as many links, for an arrival that lost some to a recent change.


class Members(NamedTuple):
    ids: list[str]
    features: Rows
    attrs: list[dict[str, Any]]


class _Build(NamedTuple):
    linker: Linker
    numbers: np.ndarray
    """Of the entity in each of the linker's rows, in rising order."""
    ids: list[str]
    homes: np.ndarray
    counts: np.ndarray
    """Of changes and of additions, when it was built."""
    ended: float
    seconds: float


class LiveLinker:
    """Under load, its index trails the graph. A deleted entity or a known edge is left out at once."""

    def __init__(self, entities: KnownEntities, edges: KnownEdges) -> None:
        self._entities, self._edges = entities, edges
        self._build: _Build | None = None
        self.builds = 0

    @property
    def size(self) -> tuple[int, int]:
        """The entities and the edges in the index."""
        index = self._build.linker.index if self._build else None
        return (index.size, int(index.edges.sum()) // 2) if index else (0, 0)

    def links(
        self, numbers: np.ndarray, top: int, kinds: Collection[tuple[str, bool]] | None = None
    ) -> list[list[Link]]:
        """For live entities. `kinds` are relations with a direction; unknown ones are passed over."""
        if not len(numbers):
            return []
        build = self._current()
        linker = build.linker
        wanted = (
            None if kinds is None else [linker.kind(*each) for each in kinds if each[0] in linker.relations]
        )
        found, lost = self._rank(build, numbers, top, wanted)
        answers = named_links(linker, found, build.ids, len(numbers))
        if len(lost):
            found, _ = self._rank(build, numbers[lost], _SECOND_TRY * top, wanted)
            for arrival, links in zip(lost, named_links(linker, found, build.ids, len(lost)), strict=True):
                answers[arrival] = links[:top]
        return answers

    def members(self, number: int, relation: str, inverse: bool, budget: float | None) -> Members:
        """The other entities in a live entity's link routes."""
        entities, build = self._entities, self._current()
        routes = entities.model.lp_routes(entities.features([number])[0], relation, inverse, budget)[0]
        numbers = build.numbers[routes[build.homes] & (build.numbers != number)]
        return self.describe(numbers[entities.are_live(numbers.tolist())].tolist())

    def describe(self, numbers: Sequence[int]) -> Members:
        entities = self._entities
        return Members(
            [entities.ids[each] for each in numbers], entities.features(numbers)[0], entities.attrs(numbers)
        )

    def _rank(
        self, build: _Build, numbers: np.ndarray, top: int, kinds: list[int] | None
    ) -> tuple[RankedLinks, np.ndarray]:
        """The links that are still possible, and the arrivals that had others."""
        own_rows = build.numbers.searchsorted(numbers).clip(max=len(build.numbers) - 1)
        own_rows[build.numbers[own_rows] != numbers] = -1
        found = build.linker.links(self._entities.features(numbers.tolist())[0], top, kinds, own_rows)
        relations = np.array([self._edges.relations[name] for name in build.linker.relations], int)
        ends, inverse = np.stack([numbers[found.arrivals], build.numbers[found.rows]]), found.kinds % 2 == 1
        is_known = self._edges.contain(
            edge_keys(relations[found.kinds // 2], *np.where(inverse, ends[::-1], ends))
        )
        kept = self._entities.are_live(ends[1].tolist()) & ~is_known
        return RankedLinks(*(column[kept] for column in found)), np.unique(found.arrivals[~kept])

    def _current(self) -> _Build:
        entities, build = self._entities, self._build
        counts = np.array([entities.changes + self._edges.changes, entities.additions])
        if build and build.linker.model is entities.model:
            changes, additions = counts - build.counts
            share = _SHARE_FOR_CHANGES if changes else _SHARE_FOR_ADDITIONS if additions else 0
            if share * (time.monotonic() - build.ended) <= build.seconds and changes <= self.size[1] // 4:
                return build
        self._build = build = None  # Two at once would double the memory.
        began = time.thread_time()
        numbers = np.flatnonzero(entities.are_live(range(len(entities.ids))))
        rows = np.full(len(entities.ids), -1, np.int32)
        rows[numbers] = np.arange(len(numbers))
        features, homes = entities.features(numbers.tolist())
        ids = [entities.ids[number] for number in numbers.tolist()]
        linker = Linker(entities.model, features, self._edges.matrices(rows, len(ids)), ids, homes)
        self._build = _Build(
            linker, numbers, ids, homes, counts, time.monotonic(), time.thread_time() - began
        )
        self.builds += 1
        return self._build
