"""Keeps each record's entity up to date in the store, and says what `resolved` must be told."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count

from scipy.special import expit, logit

from snapstream.resolver.clusters import cluster
from snapstream.resolver.contradictions import VerdictGraph
from snapstream.resolver.entity_ids import stable_ids
from snapstream.resolver.record import ScoredPair
from snapstream.resolver.service.store import DELETED, Pair, ResolverStore, StoredRecord
from snapstream.wire.records import unpack_origin
from snapstream.wire.resolved import MAX_MATCHES, Resolved, ResolvedMatch, encode_resolved

_HOPS = 1
"""A record that loses its place to a better one may be second best for another entity."""
_DECIMALS = 2
"""More would write every row again each time that the weights are learnt."""

Cluster = list[StoredRecord]


def digest(value: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(value, digest_size=8).digest(), signed=True)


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
        by_id = {each.id: each for each in members.values()}
        records = self._store.source_records(members.values())
        named = ((members[a].id, members[b].id, log_odds) for a, b, log_odds in pairs)
        scored = [ScoredPair(min(a, b), max(a, b), log_odds) for a, b, log_odds in named]
        verdicts = {each for name in by_id for each in self.verdicts.on(name)}
        clusters = cluster(records, scored, verdicts, self._threshold)
        self.assign([[by_id[name] for name in names] for names in clusters], pairs)

    def _neighbourhood(self, rows: Iterable[int]) -> tuple[dict[int, StoredRecord], list[Pair]]:
        store, strong = self._store, logit(self._threshold)
        members: dict[int, StoredRecord] = {}
        pairs: set[Pair] = set()
        reached = store.by_row(set(rows))
        said_same = (each for record in reached for each in self.verdicts.on(record.id) if each.same)
        reached += store.by_id({name for each in said_same for name in (each.a, each.b)}).values()
        for hop in range(_HOPS + 1):
            reached += store.members({each.entity for each in reached if each.entity})
            new = {each.row: each for each in reached if each.state != DELETED and each.row not in members}
            members |= new
            found = store.pairs_of(new)
            pairs |= found
            beyond = {row for *ends, log_odds in found if log_odds > strong for row in ends} - members.keys()
            reached = store.by_row(beyond if hop < _HOPS else ())
        return members, [each for each in pairs if each[0] in members and each[1] in members]

    def assign(self, clusters: list[Cluster], pairs: Iterable[Pair]) -> int:
        """The clusters must hold all members of their records' present entities. Counts those that move."""
        by_id = {each.id: each for members in clusters for each in members}
        entity_of = {name: each.entity for name, each in by_id.items() if each.entity}
        names = [[each.id for each in members] for members in clusters]
        made: set[str] = set()
        entities = stable_ids(
            names, entity_of, lambda name: by_id[name].origin, lambda name: self._new_id(name, made)
        )
        for members, entity in zip(clusters, entities, strict=True):
            for record in members:
                record.entity = entity

        matches = self._matches(by_id, pairs)
        changed = []
        for record in by_id.values():
            best = sorted(matches[record.id].values(), key=_strongest_first)[:MAX_MATCHES]
            origin = unpack_origin(record.origin)
            value = encode_resolved(Resolved(record.id, record.entity or "", record.source, origin, best))
            if record.written != (written := digest(value)):
                record.written, self._unsent[record.id] = written, value
                changed.append(record)
        self._store.put_answers(changed)
        return sum(by_id[name].entity != entity for name, entity in entity_of.items())

    def _matches(
        self, by_id: dict[str, StoredRecord], pairs: Iterable[Pair]
    ) -> dict[str, dict[str, ResolvedMatch]]:
        by_row = {each.row: each for each in by_id.values()}
        matches: dict[str, dict[str, ResolvedMatch]] = defaultdict(dict)
        inner = [
            (by_row[a].id, by_row[b].id, log_odds)
            for a, b, log_odds in pairs
            if a in by_row and b in by_row and by_row[a].entity == by_row[b].entity
        ]
        probabilities = expit([each[2] for each in inner]).round(_DECIMALS).tolist()
        for (first, second, _), probability in zip(inner, probabilities, strict=True):
            if probability:
                matches[first][second] = ResolvedMatch(second, probability)
                matches[second][first] = ResolvedMatch(first, probability)
        for name in by_id:
            for verdict in self.verdicts.on(name):
                if verdict.same and (other := verdict.a if verdict.b == name else verdict.b) in by_id:
                    matches[name][other] = ResolvedMatch(other, 1.0, verdict=True)
        return matches

    def _new_id(self, oldest: str, made: set[str]) -> str:
        """From a record's id, so that a merge which is undone gives the earlier id back."""
        for attempt in count():
            entity = "e" + hashlib.blake2b(f"{attempt} {oldest}".encode(), digest_size=8).hexdigest()
            if entity not in made and not self._store.sizes([entity]):
                break
        made.add(entity)
        return entity


def _strongest_first(match: ResolvedMatch) -> tuple[bool, float, str]:
    return not match.verdict, -match.probability, match.id
