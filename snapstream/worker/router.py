"""From fetched input records to the records for `er`, `lp` and `dlq`. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from operator import add
from typing import Any, NamedTuple

import numpy as np

from snapstream.kafka.connection import Connection
from snapstream.model import Model, Placement
from snapstream.model.batch import MAX_ER_ROUTES
from snapstream.monitoring.metrics import report_refusals
from snapstream.wire.dead_letters import encode_dead_letters
from snapstream.wire.entities import Arrivals, decode_entities
from snapstream.wire.er import ErRecord, encode_delete, er_key
from snapstream.wire.features import dense_start, row_bytes
from snapstream.wire.lp import LpRecord, Target
from snapstream.wire.models import Layout
from snapstream.wire.parsing import pack
from snapstream.wire.records import Fetched, Outgoing
from snapstream.worker.metrics import PlacementMeter

_SLICE_RECORDS = 1024
_ROLES = np.array(["home", "probe"], object)


class Budgets(NamedTuple):
    """None: the model's default."""

    er: float | None = None
    lp: float | None = None


class Router:
    def __init__(
        self, connection: Connection, model: Model, er_partitions: int, lp_partitions: int, budgets: Budgets
    ) -> None:
        self.layout = Layout(model.version, er_partitions)
        er_budget = model.er_budget if budgets.er is None else budgets.er
        self.routes = min(max(1, er_budget * model.communities), MAX_ER_ROUTES)
        """About how many `er` records an arrival gets."""
        self._topic = connection.topic
        self._model = model
        self._lp_partitions = lp_partitions
        self._budgets = budgets
        self._community_keys = np.array([er_key(community) for community in range(model.communities)], object)
        self._relations = np.array(model.relations, object)
        self._dense_start = dense_start(model.width)
        self._meter = PlacementMeter(model.communities)

    def route(self, fetch: Iterable[Fetched]) -> Iterator[Outgoing]:
        """Lazily, a slice at a time, so that a slice's records stay in the cache until they are packed."""
        return chain.from_iterable(map(self._route, _slices(fetch)))

    def _route(self, fetch: Sequence[Fetched]) -> list[Outgoing]:
        arrivals = decode_entities(fetch, self._model.width)
        report_refusals(arrivals.refused)
        placement = self._model.place(arrivals.matrix, *self._budgets)
        self._meter.observe(placement)
        er = self._er(arrivals, placement)
        if arrivals.deletions:
            er = self._with_deletes(er, arrivals, placement)
        return [er, self._lp(arrivals, placement), encode_dead_letters(arrivals.refused, self._topic("dlq"))]

    def _er(self, arrivals: Arrivals, placement: Placement) -> Outgoing:
        """Each arrival's home record, and right after it its probes."""
        communities, confidences = placement.community, placement.confidence
        columns: list[Any] = [arrivals.ids, arrivals.attrs, arrivals.origins, arrivals.features]
        keys = list(map(add, self._community_keys[communities].tolist(), arrivals.keys))
        roles: Iterable[Any] = repeat("home")
        if len(placement.probe_rows):
            rows = np.concatenate([np.arange(len(communities)), placement.probe_rows])
            order = rows.argsort(kind="stable")
            rows = rows[order]
            roles = _ROLES[(order >= len(communities)).view(np.uint8)].tolist()
            communities = np.concatenate([communities, placement.probe_communities])[order]
            confidences = confidences[rows]
            keys = _pick(keys + self._community_keys[placement.probe_communities].tolist(), order)
            columns = [_pick(column, rows) for column in columns]
        ids, attrs, origins, features = columns
        tails = features if isinstance(arrivals.matrix, np.ndarray) else None
        if tails:
            features = repeat(self._dense_start)
        fields = ids, roles, communities.tolist(), confidences.tolist(), repeat(self.layout.version)
        values = list(map(pack, map(ErRecord, *fields, attrs, origins, features)))
        return Outgoing(self._topic("er"), keys, values, communities % self.layout.er_partitions, tails=tails)

    def _with_deletes(self, er: Outgoing, arrivals: Arrivals, placement: Placement) -> Outgoing:
        """Puts a copy of each delete on every partition, in its turn among the arrivals."""
        version, count = self.layout
        turns, deletions = zip(*arrivals.deletions, strict=True)
        before = np.repeat(turns + placement.probe_rows.searchsorted(turns), count)

        def inserted(column: Iterable[Any], copies: list[Any]) -> list[Any]:
            return np.insert(
                np.fromiter(column, object), before, np.array(copies, object).repeat(count)
            ).tolist()

        return Outgoing(
            er.topic,
            inserted(er.keys, [er_key(None, name) for name, _ in deletions]),
            inserted(er.values, [encode_delete(name, version, origin) for name, origin in deletions]),
            np.insert(np.asarray(er.partitions), before, np.tile(np.arange(count), len(turns))),
            tails=inserted(er.tails, [b""] * len(turns)) if er.tails else None,
        )

    def _lp(self, arrivals: Arrivals, placement: Placement) -> Outgoing:
        records = map(
            LpRecord,
            arrivals.ids,
            placement.community.tolist(),
            placement.confidence.tolist(),
            repeat(self.layout.version),
            row_bytes(placement.embedding),
            arrivals.attrs,
            arrivals.origins,
            self._targets(placement) if placement.target_kinds.size else repeat([]),
        )
        return Outgoing(
            self._topic("lp"),
            arrivals.keys,
            list(map(pack, records)),
            placement.community % self._lp_partitions,
        )

    def _targets(self, placement: Placement) -> list[list[Target]]:
        present = placement.target_kinds >= 0
        relations, inverse = np.divmod(placement.target_kinds[present], 2)
        communities = _split(placement.target_communities.tolist(), placement.target_counts[present])
        targets = map(Target, self._relations[relations].tolist(), inverse.astype(bool).tolist(), communities)
        return _split(list(targets), present.sum(axis=1))


def _slices(fetch: Iterable[Fetched]) -> Iterator[list[Fetched]]:
    current, room = [], _SLICE_RECORDS
    for topic, partition, records in fetch:
        start = 0
        while start < len(records):
            part = records[start : start + room]
            current.append(Fetched(topic, partition, part))
            start, room = start + len(part), room - len(part)
            if not room:
                yield current
                current, room = [], _SLICE_RECORDS
    if current:
        yield current


def _pick(column: list[Any], rows: np.ndarray) -> list[Any]:
    return np.fromiter(column, object, len(column))[rows].tolist()


def _split(items: list[Any], counts: np.ndarray) -> list[list[Any]]:
    return [items[start:end] for start, end in pairwise([0, *counts.cumsum().tolist()])]
