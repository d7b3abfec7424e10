"""What the `graph` and `edges` topics add up to. No I/O."""

import logging
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from snapstream.linking.known_entities import MAX_ENTITIES, KnownEntities
from snapstream.model.parts import MAX_RELATIONS
from snapstream.ragged import among
from snapstream.wire.edges import decode_edges
from snapstream.wire.graph import decode_block
from snapstream.wire.records import Fetched, Record

log = logging.getLogger(__name__)

_MOST_RECENT = 500_000
_NONE = np.empty(0, np.int64)


def edge_keys(relations: np.ndarray | int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (np.asarray(relations, np.int64) * MAX_ENTITIES + sources) * MAX_ENTITIES + targets


class KnownEdges:
    """The last word of `edges` on an edge holds, over the graph folder too."""

    def __init__(self, entities: KnownEntities) -> None:
        self._entities = entities
        self.relations: dict[str, int] = {}
        self.changes = 0
        self._blocks: dict[bytes | None, np.ndarray] = {}
        self._added = self._deleted = _NONE
        self._recent: dict[int, bool] = {}
        """Whether each edge that came since the last merge is there."""
        self._merged: np.ndarray | None = _NONE

    def read_blocks(self, records: Iterable[Record]) -> None:
        for record in records:
            self.changes += len(self._blocks.pop(record.key, _NONE))
            self._merged = None
            if record.value is None:
                continue
            block = decode_block(record.value)
            if block is None or not self._admits(block.relation, MAX_RELATIONS):
                log.error(
                    "Skipping offset %d of the graph topic: snapstream did not write it.", record.offset
                )
                continue
            sources, targets = self._entities.numbers_of(block.ids)[block.pairs].T
            self._blocks[record.key] = edge_keys(self.relations[block.relation], sources, targets)
            self.changes += len(sources)

    def read_edges(self, fetch: Sequence[Fetched]) -> None:
        """The trainer sends what is refused here to the dlq."""
        edges = [
            edge
            for edge in decode_edges(fetch, self.relations)[0]
            # A delete can be read before the folder's edge, but misspelt ones must not use up the room.
            if self._admits(edge.relation, MAX_RELATIONS // (1 + edge.deleted))
        ]
        ends = self._entities.numbers_of([str(end) for edge in edges for end in (edge.source, edge.target)])
        keys = edge_keys(np.array([self.relations[edge.relation] for edge in edges]), ends[::2], ends[1::2])
        self._recent.update(zip(keys.tolist(), (not edge.deleted for edge in edges), strict=True))
        self.changes += len(edges)
        if len(self._recent) > _MOST_RECENT:
            self._fold_recent()

    def contain(self, keys: np.ndarray) -> np.ndarray:
        found = among(keys, self._keys())
        if self._recent:
            return np.fromiter(map(self._recent.get, keys.tolist(), found.tolist()), bool, len(keys))
        return found

    def matrices(self, rows: np.ndarray, size: int) -> dict[str, sparse.coo_array]:
        """Each relation among the entities that have a row. `rows` has -1 for the numbers of the others."""
        self._fold_recent()
        keys, matrices = self._keys(), {}
        starts = keys.searchsorted(np.arange(len(self.relations)) * MAX_ENTITIES**2).tolist()
        for name, (start, end) in zip(self.relations, pairwise([*starts, len(keys)]), strict=True):
            pairs = keys[start:end] & (MAX_ENTITIES**2 - 1)
            sources, targets = rows[pairs // MAX_ENTITIES], rows[pairs & (MAX_ENTITIES - 1)]
            whole = (sources >= 0) & (targets >= 0)
            ends = sources[whole], targets[whole]
            matrices[name] = sparse.coo_array((np.ones(len(ends[0]), np.float32), ends), (size, size))
        return matrices

    def _admits(self, relation: str, room: int) -> bool:
        if relation not in self.relations and len(self.relations) < room:
            self.relations[relation] = len(self.relations)
        return relation in self.relations

    def _fold_recent(self) -> None:
        if not self._recent:
            return
        keys, there = np.fromiter(self._recent, np.int64), np.fromiter(self._recent.values(), bool)
        added, deleted = np.sort(keys[there]), np.sort(keys[~there])
        self._added = _union([self._added[~among(self._added, deleted)], added])
        self._deleted = _union([self._deleted[~among(self._deleted, added)], deleted])
        self._recent, self._merged = {}, None

    def _keys(self) -> np.ndarray:
        """In rising order, without the recent changes."""
        if self._merged is None:
            keys = _union([self._added, *self._blocks.values()])
            self._merged = keys[~among(keys, self._deleted)]
        return self._merged


def _union(parts: list[np.ndarray]) -> np.ndarray:
    keys = np.sort(np.concatenate(parts))
    return keys[np.diff(keys, prepend=-1) > 0]
