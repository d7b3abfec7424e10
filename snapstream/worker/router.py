"""From fetched input records to the records for `er`, `lp` and `dlq`. No I/O."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from operator import add
from typing import Any, NamedTuple

import numpy as np

from snapstream.kafka.connection import Connection
from snapstream.model import Model, Placement
from snapstream.monitoring.metrics import report_refusals
from snapstream.wire.dead_letters import encode_dead_letters
from snapstream.wire.entities import Arrivals, decode_entities
from snapstream.wire.er import ErRecord, encode_delete, er_key
from snapstream.wire.features import row_bytes
from snapstream.wire.lp import LpRecord, Target
from snapstream.wire.models import Layout
from snapstream.wire.parsing import pack
from snapstream.wire.records import Fetched, Outgoing
from snapstream.worker.metrics import PlacementMeter


class Budgets(NamedTuple):
    """None: the model's default."""

    er: float | None = None
    lp: float | None = None


class _ErPart(NamedTuple):
    """`er` records of one role. `turns` puts those of all roles back in their input order."""

    turns: np.ndarray
    partitions: np.ndarray
    keys: Iterable[bytes]
    values: Iterable[bytes]


class Router:
    def __init__(
        self, connection: Connection, model: Model, er_partitions: int, lp_partitions: int, budgets: Budgets
    ) -> None:
        self.layout = Layout(model.version, er_partitions)
        self._topic = connection.topic
        self._model = model
        self._lp_partitions = lp_partitions
        self._budgets = budgets
        self._community_keys = np.array([er_key(community) for community in range(model.communities)], object)
        self._relations = np.array(model.relations, object)
        self._meter = PlacementMeter(model.communities)

    def route(self, fetch: Sequence[Fetched]) -> list[Outgoing]:
        arrivals = decode_entities(fetch, self._model.width)
        report_refusals(arrivals.refused)
        outgoing = [encode_dead_letters(arrivals.refused, self._topic("dlq"))]
        parts = [self._deletes(arrivals)] if arrivals.deletions else []
        if arrivals.ids:
            placement = self._model.place(arrivals.matrix, *self._budgets)
            self._meter.observe(placement)
            homes, confidences = placement.community.tolist(), placement.confidence.tolist()
            parts.append(self._homes(arrivals, placement, homes, confidences))
            if len(placement.probe_rows):
                parts.append(self._probes(arrivals, placement))
            outgoing.append(self._lp(arrivals, placement, homes, confidences))
        if parts:
            outgoing.append(self._er(parts))
        return outgoing

    def _er(self, parts: list[_ErPart]) -> Outgoing:
        keys: list[bytes] = []
        values: list[bytes] = []
        for part in parts:
            keys += part.keys
            values += part.values
        partitions = np.concatenate([part.partitions for part in parts])
        if len(parts) > 1:
            order = np.concatenate([part.turns for part in parts]).argsort(kind="stable")
            rows = order.tolist()
            keys, values, partitions = _pick(keys, rows), _pick(values, rows), partitions[order]
        return Outgoing(self._topic("er"), keys, values, partitions)

    def _homes(
        self, arrivals: Arrivals, placement: Placement, homes: list[int], confidences: list[float]
    ) -> _ErPart:
        records = map(
            ErRecord,
            arrivals.ids,
            repeat("home"),
            homes,
            confidences,
            repeat(self.layout.version),
            arrivals.features,
            arrivals.attrs,
            arrivals.origins,
        )
        keys = map(add, self._community_keys[placement.community].tolist(), arrivals.keys)
        partitions = placement.community % self.layout.er_partitions
        return _ErPart(np.arange(len(homes)), partitions, keys, map(pack, records))

    def _probes(self, arrivals: Arrivals, placement: Placement) -> _ErPart:
        rows, communities = placement.probe_rows.tolist(), placement.probe_communities
        records = map(
            ErRecord,
            _pick(arrivals.ids, rows),
            repeat("probe"),
            communities.tolist(),
            placement.confidence[placement.probe_rows].tolist(),
            repeat(self.layout.version),
            _pick(arrivals.features, rows),
            _pick(arrivals.attrs, rows),
            _pick(arrivals.origins, rows),
        )
        keys = self._community_keys[communities].tolist()
        return _ErPart(
            placement.probe_rows, communities % self.layout.er_partitions, keys, map(pack, records)
        )

    def _deletes(self, arrivals: Arrivals) -> _ErPart:
        turns, deletions = zip(*arrivals.deletions, strict=True)
        count = self.layout.er_partitions
        return _ErPart(
            np.tile(turns, count),
            np.arange(count).repeat(len(turns)),
            [er_key(None, name) for name, _ in deletions] * count,
            [encode_delete(name, self.layout.version, origin) for name, origin in deletions] * count,
        )

    def _lp(
        self, arrivals: Arrivals, placement: Placement, homes: list[int], confidences: list[float]
    ) -> Outgoing:
        records = map(
            LpRecord,
            arrivals.ids,
            homes,
            confidences,
            repeat(self.layout.version),
            row_bytes(placement.embedding),
            arrivals.attrs,
            arrivals.origins,
            self._targets(placement) if placement.target_kinds.size else repeat([]),
        )
        partitions = placement.community % self._lp_partitions
        return Outgoing(self._topic("lp"), arrivals.keys, list(map(pack, records)), partitions)

    def _targets(self, placement: Placement) -> list[list[Target]]:
        present = placement.target_kinds >= 0
        relations, inverse = np.divmod(placement.target_kinds[present], 2)
        communities = _split(placement.target_communities.tolist(), placement.target_counts[present])
        targets = map(Target, self._relations[relations].tolist(), inverse.astype(bool).tolist(), communities)
        return _split(list(targets), present.sum(axis=1))


def _pick(column: Sequence[Any], rows: list[int]) -> list[Any]:
    return [column[row] for row in rows]


def _split(items: list[Any], counts: np.ndarray) -> list[list[Any]]:
    return [items[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()])]
