"""Keeps each record's entity up to date in the store, and says what `resolved` must be told."""

import hashlib
from collections.abc import Collection, Iterable
from itertools import chain, count, pairwise
from operator import attrgetter

import numpy as np
from scipy.special import expit, logit

from snapstream.resolver.clusters import cluster_places, distinct_sources, first_copies, placed_verdicts
from snapstream.resolver.contradictions import VerdictGraph
from snapstream.resolver.entity_ids import stable_ids
from snapstream.resolver.record import Verdict
from snapstream.resolver.service.store import DELETED, Pair, ResolverStore, StoredRecord
from snapstream.resolver.sparse_rows import pair_keys, ranks_within
from snapstream.wire.records import unpack_origin
from snapstream.wire.resolved import MAX_MATCHES, Resolved, ResolvedMatch, encode_resolved

_DECIMALS = 2
"""More would write every row again each time that the weights are learnt."""

Cluster = list[StoredRecord]


def digest(value: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(value, digest_size=8).digest(), signed=True)


class _Group:
    """Records in the order of their ids, with the pairs and verdicts among them by their places."""

    def __init__(self, records: Iterable[StoredRecord], pairs: list[Pair], verdicts: VerdictGraph) -> None:
        self.records = sorted(records, key=attrgetter("id"))
        self.ids = [each.id for each in self.records]
        self.places = dict(zip(self.ids, count(), strict=False))
        said: set[Verdict] = set(chain.from_iterable(map(verdicts.on, self.ids)))
        self.answers = placed_verdicts(said, self.places)

        rows = np.array([each.row for each in self.records])
        table = np.fromiter(chain.from_iterable(pairs), float).reshape(-1, 3)
        order, ends = rows.argsort(), table[:, :2].T.astype(np.int64)
        places = order.take(rows[order].searchsorted(ends), mode="clip")
        inside = np.flatnonzero((rows[places] == ends).all(axis=0))
        inside = inside[pair_keys(*places[:, inside]).argsort()]
        self.a, self.b = np.sort(places[:, inside], axis=0)
        self.log_odds = table[inside, 2]

    def matches(self, clusters: np.ndarray) -> list[list[ResolvedMatch]]:
        """Each record's strongest pairs within its cluster, after those that a verdict joins."""
        probability = expit(self.log_odds).round(_DECIMALS)
        inner = (clusters[self.a] == clusters[self.b]) & (probability > 0)
        ends = np.array([self.a[inner], self.b[inner]])
        own, other, probability = ends.ravel(), ends[::-1].ravel(), np.tile(probability[inner], 2)
        order = np.lexsort((other, -probability, own))
        order = order[ranks_within(own[order]) < MAX_MATCHES]
        names = map(self.ids.__getitem__, other[order].tolist())
        flat = list(map(ResolvedMatch, names, probability[order].tolist()))
        stops = np.bincount(own[order], minlength=len(self.ids)).cumsum().tolist()
        matches = [flat[start:stop] for start, stop in pairwise([0, *stops])]

        same = self.answers[self.answers[:, 2] == 1, :2].tolist()
        for place, partner in sorted([*same, *([b, a] for a, b in same)], reverse=True):
            others = [each for each in matches[place] if each.id != self.ids[partner]]
            matches[place] = [ResolvedMatch(self.ids[partner], 1.0, verdict=True), *others][:MAX_MATCHES]
        return matches


class EntityTable:
    def __init__(self, store: ResolverStore, threshold: float) -> None:
        self._store, self._threshold = store, threshold
        self.verdicts = VerdictGraph(store.verdicts())
        self._unsent: dict[str, bytes | None] = {}

    def take_changes(self) -> dict[str, bytes | None]:
        """The values that must reach `resolved` before the store is committed."""
        changes, self._unsent = self._unsent, {}
        return changes

    def remove(self, deleted: Collection[StoredRecord]) -> None:
        entities = {each.entity for each in deleted if each.entity}
        for record in deleted:
            if record.written is not None:
                self._unsent[record.id] = None
            record.entity = record.written = None
        self._store.put_answers(deleted)
        self.regroup(each.row for each in self._store.members(entities))

    def regroup(self, rows: Iterable[int]) -> None:
        """Clusters these records again, along with their entities and those that they may join."""
        members, pairs = self._neighbourhood(rows)
        if not members:
            return
        group = _Group(members, pairs, self.verdicts)
        records, a, b = group.records, group.a, group.b
        # Copies count as such only in a pair that passes the threshold, so no other content is read.
        strong = np.unique(np.array([a, b])[:, group.log_odds > logit(self._threshold)]).tolist()
        stored = self._store.contents(records[place].row for place in strong if not records[place].distinct)
        contents = (
            features or attrs for attrs, features in (stored.get(each.row, (b"", None)) for each in records)
        )
        known = first_copies(records, contents, group.answers), distinct_sources(records)
        self._assign(group, cluster_places(*known, a, b, group.log_odds, group.answers, self._threshold))

    def _neighbourhood(self, rows: Iterable[int]) -> tuple[Collection[StoredRecord], list[Pair]]:
        """One step further too, since a record that loses its place may be second best for another entity."""
        store, strong = self._store, logit(self._threshold).item()
        reached = store.by_row(set(rows))
        said_same = (each for record in reached for each in self.verdicts.on(record.id) if each.same)
        reached += store.by_id({name for each in said_same for name in (each.a, each.b)}).values()
        members = self._with_their_entities(reached)
        pairs = store.pairs_from(members)
        beyond = {b for _, b, log_odds in pairs if log_odds > strong} | store.paired_before(members, strong)
        further = self._with_their_entities(store.by_row(beyond - members.keys()))
        return (members | further).values(), pairs + store.pairs_from(further.keys() - members.keys())

    def _with_their_entities(self, records: list[StoredRecord]) -> dict[int, StoredRecord]:
        others = self._store.members({each.entity for each in records if each.entity})
        return {each.row: each for each in chain(records, others) if each.state != DELETED}

    def assign(self, clusters: list[Cluster], pairs: list[Pair]) -> int:
        """The clusters must hold all members of their records' present entities. Counts those that move."""
        if not clusters:
            return 0
        group = _Group(chain.from_iterable(clusters), pairs, self.verdicts)
        numbers = {each.id: number for number, members in enumerate(clusters) for each in members}
        return self._assign(group, np.array([numbers[name] for name in group.ids]))

    def _assign(self, group: _Group, clusters: np.ndarray) -> int:
        records, origins = group.records, [each.origin for each in group.records]
        entities = stable_ids(
            clusters,
            [each.entity for each in records],
            sorted(range(len(records)), key=origins.__getitem__),
            lambda places: self._new_ids([group.ids[place] for place in places]),
        )
        changed, moved = [], 0
        for record, entity, matches in zip(records, entities, group.matches(clusters), strict=True):
            moved += record.entity not in (None, entity)
            value = encode_resolved(
                Resolved(record.id, entity, record.source, unpack_origin(record.origin), matches)
            )
            if record.written != (written := digest(value)):
                record.entity, record.written, self._unsent[record.id] = entity, written, value
                changed.append(record)
        self._store.put_answers(changed)
        return moved

    def _new_ids(self, oldest: list[str], attempt: int = 0) -> list[str]:
        """From records' ids, so that a merge which is undone gives the earlier id back."""
        made = [
            "e" + hashlib.blake2b(f"{attempt} {name}".encode(), digest_size=8).hexdigest() for name in oldest
        ]
        if in_use := self._store.sizes(made):
            again = [name for name, entity in zip(oldest, made, strict=True) if entity in in_use]
            others = iter(self._new_ids(again, attempt + 1))
            return [next(others) if entity in in_use else entity for entity in made]
        return made
