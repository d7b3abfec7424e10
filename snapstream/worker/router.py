"""From fetched input records to the records for `er`, `lp` and `dlq`. No I/O."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from operator import add
from typing import Any, NamedTuple

import numpy as np

from snapstream.kafka.connection import Connection
from snapstream.model import Model, Placement
from snapstream.model.batch import MAX_ER_ROUTES
from snapstream.monitoring.metrics import report_refusals
from snapstream.wire.dead_letters import DeadLetter, encode_dead_letters
from snapstream.wire.entities import Arrivals, InputForm, decode_entities
from snapstream.wire.er import ErRecord, encode_delete, er_key
from snapstream.wire.features import dense_start, row_bytes
from snapstream.wire.lp import LpRecord, Target, encode_lp_delete
from snapstream.wire.models import Layout
from snapstream.wire.parsing import pack
from snapstream.wire.records import Fetched, Origin, Outgoing
from snapstream.worker.metrics import PlacementMeter

_SLICE_RECORDS = 1024
_ROLES = np.array(["home", "probe"], object)

_EncodeDelete = Callable[[str, str, Origin], tuple[bytes, bytes]]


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
        self._form = InputForm(model.width, model.featurise if model.takes_records else None, model.space)
        self._lp_partitions = lp_partitions
        self._budgets = budgets
        self._community_keys = np.array([er_key(community) for community in range(model.communities)], object)
        self._relations = np.array(model.relations, object)
        self._dense_start = dense_start(model.width)
        self._meter = PlacementMeter(model.communities)

    def route(self, fetch: Iterable[Fetched]) -> Iterator[Outgoing]:
        """Lazily, a slice at a time, so that a slice's records stay in the cache until they are packed."""
        return chain.from_iterable(map(self._route, _slices(fetch)))

    def refuse(self, letters: Sequence[DeadLetter]) -> Outgoing:
        report_refusals(letters)
        return encode_dead_letters(letters, self._topic("dlq"))

    def _route(self, fetch: Sequence[Fetched]) -> list[Outgoing]:
        arrivals = decode_entities(fetch, self._form)
        placement = self._model.place(arrivals.matrix, *self._budgets)
        self._meter.observe(placement)
        ids, attrs = [each.id for each in arrivals.entities], [each.attrs for each in arrivals.entities]
        er, lp = self._er(arrivals, ids, attrs, placement), self._lp(arrivals, ids, attrs, placement)
        if arrivals.deletions:
            turns = np.array([turn for turn, _ in arrivals.deletions])
            er_turns = turns + placement.probe_rows.searchsorted(turns)
            er = self._with_deletes(er, arrivals, er_turns, self.layout.er_partitions, _er_delete)
            lp = self._with_deletes(lp, arrivals, turns, self._lp_partitions, _lp_delete)
        return [er, lp, self.refuse(arrivals.refused)]

    def _er(self, arrivals: Arrivals, ids: list[str], attrs: list[Any], placement: Placement) -> Outgoing:
        """Each arrival's home record, and right after it its probes."""
        communities, confidences, entities = placement.community, placement.confidence, arrivals.entities
        columns: list[Any] = [ids, attrs, arrivals.origins, [each.features for each in entities]]
        if arrivals.has_sources:
            columns += [each.source or "" for each in entities], [bool(each.distinct) for each in entities]
        routes: Iterable[int] = repeat(1)
        keys = list(map(add, self._community_keys[communities].tolist(), arrivals.keys))
        roles: Iterable[Any] = repeat("home")
        if len(placement.probe_rows):
            rows = np.concatenate([np.arange(len(communities)), placement.probe_rows])
            order = rows.argsort(kind="stable")
            rows = rows[order]
            roles = _ROLES[(order >= len(communities)).view(np.uint8)].tolist()
            communities = np.concatenate([communities, placement.probe_communities])[order]
            confidences, routes = confidences[rows], np.bincount(rows)[rows].tolist()
            keys = _pick(keys + self._community_keys[placement.probe_communities].tolist(), order)
            columns = [_pick(column, rows) for column in columns]
        ids, attrs, origins, features, *provenance = columns
        sources, distinct = provenance or (repeat(""), repeat(False))
        tails = features if isinstance(arrivals.matrix, np.ndarray) else None
        if tails:
            features = repeat(self._dense_start)
        fields = ids, roles, communities.tolist(), confidences.tolist(), repeat(self.layout.version)
        values = list(map(pack, map(ErRecord, *fields, attrs, origins, routes, sources, distinct, features)))
        return Outgoing(self._topic("er"), keys, values, communities % self.layout.er_partitions, tails=tails)

    def _with_deletes(
        self, records: Outgoing, arrivals: Arrivals, turns: np.ndarray, count: int, encode: _EncodeDelete
    ) -> Outgoing:
        """Puts a copy of each delete on each of `count` partitions, in its turn among the records."""
        deletes = [encode(name, self.layout.version, origin) for _, (name, origin) in arrivals.deletions]
        before = turns.repeat(count)

        def inserted(column: Iterable[Any], copies: list[Any]) -> list[Any]:
            return np.insert(
                np.fromiter(column, object), before, np.array(copies, object).repeat(count)
            ).tolist()

        return Outgoing(
            records.topic,
            inserted(records.keys, [key for key, _ in deletes]),
            inserted(records.values, [value for _, value in deletes]),
            np.insert(np.asarray(records.partitions), before, np.tile(np.arange(count), len(turns))),
            tails=inserted(records.tails, [b""] * len(turns)) if records.tails else None,
        )

    def _lp(self, arrivals: Arrivals, ids: list[str], attrs: list[Any], placement: Placement) -> Outgoing:
        records = map(
            LpRecord,
            ids,
            placement.community.tolist(),
            placement.confidence.tolist(),
            repeat(self.layout.version),
            row_bytes(placement.embedding),
            attrs,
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


def _er_delete(name: str, model: str, origin: Origin) -> tuple[bytes, bytes]:
    return er_key(None, name), encode_delete(name, model, origin)


def _lp_delete(name: str, model: str, origin: Origin) -> tuple[bytes, bytes]:
    return name.encode(), encode_lp_delete(name, model, origin)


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
