"""Questions to the store: what an entity holds, and why two records are one or are not."""

from collections.abc import Collection
from functools import cached_property

from scipy.special import expit

from snapstream.errors import InputError
from snapstream.model.fields import cells_of
from snapstream.resolver.clusters import LEAST_PROBABILITY
from snapstream.resolver.contradictions import ContradictionError, VerdictGraph
from snapstream.resolver.explanation import Explanation, explain
from snapstream.resolver.record import THRESHOLD, Verdict
from snapstream.resolver.service.learning import stored_weights
from snapstream.resolver.service.schedule import Round
from snapstream.resolver.service.store import DELETED, WAITING, Pair, ResolverStore, StoredRecord
from snapstream.resolver.service.views import EntityView, PairView, RecordView, TermView, VerdictView, Why
from snapstream.resolver.weights import Weights

_TITLE_FIELDS = ("name", "title", "label")
_TITLE_LENGTH = 120
_PAIRS, _NEAR_MISSES, _VERDICTS = 15, 5, 50


class NotFoundError(InputError):
    """No live record or entity has this id."""


class Lookup:
    def __init__(self, store: ResolverStore) -> None:
        self.store = store

    @cached_property
    def threshold(self) -> float:
        return self.store.note("threshold", THRESHOLD)

    @cached_property
    def last_round(self) -> Round:
        return Round(**self.store.note("round", {}))

    @cached_property
    def _weights(self) -> Weights:
        return stored_weights(self.store) or Weights.untrained()

    @cached_property
    def _verdicts(self) -> VerdictGraph:
        return VerdictGraph(self.store.verdicts())

    def live(self, name: str) -> StoredRecord:
        record = self.store.by_id([name]).get(name)
        if record is None:
            raise NotFoundError(f"There is no record {name!r}. One that was sent with --source is SOURCE/ID.")
        if record.state == DELETED:
            raise NotFoundError(f"The record {name!r} has been deleted.")
        return record

    def size(self, entity: str | None) -> int:
        return self.store.sizes([entity])[entity] if entity else 1

    def views(self, records: Collection[StoredRecord]) -> list[RecordView]:
        cells = cells_of([each.fields for each in self.store.source_records(records)])
        fields: list[dict[str, str]] = [{} for _ in records]
        for place, field, text in zip(cells.rows.tolist(), cells.fields.tolist(), cells.texts, strict=True):
            fields[place][cells.names[field]] = text
        return [
            RecordView(record.id, record.source, record.entity, _title(own) or record.id, own)
            for record, own in zip(records, fields, strict=True)
        ]

    def entity(self, name: str, offset: int, limit: int) -> EntityView:
        """By a record's id, which then comes first, or by its own."""
        store = self.store
        is_entity = name not in store.by_id([name]) and store.where("entity = ? LIMIT 1", name)
        first = is_entity[0] if is_entity else self.live(name)
        size = self.size(first.entity)
        offset = min(offset, size - 1)
        page = "entity = ? AND row != ? LIMIT ? OFFSET ?"
        records = [] if offset else [first]
        records += store.where(page, first.entity, first.row, limit - len(records), max(offset - 1, 0))

        found = sorted(store.pairs_of([each.row for each in records]), key=lambda each: (-each[2], each))
        ends = {each.row: each for each in store.by_row({row for a, b, _ in found for row in (a, b)})}
        inner = [each for each in found if ends[each[0]].entity == ends[each[1]].entity]
        outer = [each for each in found if ends[each[0]].entity != ends[each[1]].entity]

        def shown(pairs: list[Pair]) -> list[PairView]:
            return [PairView(ends[a].id, ends[b].id, float(expit(log_odds))) for a, b, log_odds in pairs]

        pairs = shown(inner[:_PAIRS]), shown(outer[:_NEAR_MISSES])
        verdicts = self.verdicts_on([each.id for each in records])[:_VERDICTS]
        return EntityView(first.entity, size, offset, self.views(records), *pairs, verdicts)

    def verdicts_on(self, names: list[str]) -> list[VerdictView]:
        among = ",".join("?" * len(names))
        return self._verdict_views(
            f"WHERE a IN ({among}) OR b IN ({among}) ORDER BY offset DESC", *names, *names
        )

    def latest_verdicts(self, count: int) -> list[VerdictView]:
        return self._verdict_views("ORDER BY offset DESC LIMIT ?", count)

    def _verdict_views(self, clauses: str, *parameters: object) -> list[VerdictView]:
        found = self.store.query(
            f"SELECT a, b, same, timestamp, overruled FROM verdicts {clauses}", *parameters
        )
        return [
            VerdictView(a, b, bool(same), at / 1000, bool(overruled)) for a, b, same, at, overruled in found
        ]

    def _said(self, a: str, b: str) -> bool | None:
        return next((each.same for each in self._verdicts.on(a) if b in (each.a, each.b)), None)

    def _implied_by(self, a: str, b: str) -> list[Verdict]:
        """The verdicts on other pairs from which the answer on this one follows."""
        try:
            for same in (True, False):
                self._verdicts.check(Verdict(a, b, same))
        except ContradictionError as error:
            return error.earlier
        return []

    def is_open(self, a: str, b: str) -> bool:
        """Whether both records live, and no verdict settles them."""
        live = sum(each.state != DELETED for each in self.store.by_id([a, b]).values())
        return live == 2 and self._said(a, b) is None and not self._implied_by(a, b)

    def scored(self, a: StoredRecord, b: StoredRecord) -> tuple[Explanation, bool]:
        """Their score, and whether the resolver has it, or it is worked out only now."""
        if a.row == b.row:
            raise InputError(f"Both ids are {a.id!r}; name two records.")
        stored = self.store.query("SELECT log_odds FROM pairs WHERE a = ? AND b = ?", *sorted((a.row, b.row)))
        records, contexts = self.store.source_records([a, b]), self.store.contexts([a, b])
        log_odds = stored[0][0] if stored else None
        return explain(self._weights, records[0], records[1], contexts, log_odds), bool(stored)

    def why(self, first: str, second: str) -> Why:
        a, b = self.live(first), self.live(second)
        score, have_met = self.scored(a, b)
        together = a.entity is not None and a.entity == b.entity
        reason = self._reason(a, b, together, score.probability, have_met)
        terms = [TermView(each.name, each.log_odds, each.note) for each in score.terms]
        views = self.views([a, b])
        return Why(
            views[0],
            views[1],
            together,
            reason,
            self._said(a.id, b.id),
            score.probability,
            self.threshold,
            terms,
        )

    def _reason(
        self, a: StoredRecord, b: StoredRecord, together: bool, probability: float, have_met: bool
    ) -> str:
        if (said := self._said(a.id, b.id)) is not None:
            return f"A verdict says that they are {'the same' if said else 'different'}, whatever the score."
        implied = self._implied_by(a.id, b.id)
        if implied and together == all(each.same for each in implied):
            return (
                f"It follows from the verdicts on {'; '.join(f'{each.a} and {each.b}' for each in implied)}."
            )
        is_likely = probability > self.threshold
        if together:
            if is_likely and have_met:
                return "Their probability is above the threshold."
            return "They were not matched with each other, but other records of the entity join them."
        if WAITING in (a.state, b.state):
            return "One of them has only just arrived, and waits for its matches."
        if a.distinct and b.distinct and a.source == b.source:
            return (
                f"They are never compared: both are of the source {a.source!r}, which was sent as distinct."
            )
        if not is_likely:
            if have_met or probability < LEAST_PROBABILITY:
                return "Their probability is below the threshold."
            return "They never met as candidates, and their probability would be below the threshold anyway."
        if not have_met:
            return "They never met, since neither was among the other's nearest. A verdict can join them."
        return self._obstacle(*(self.store.members([each.entity or ""]) for each in (a, b)))

    def _obstacle(self, ours: list[StoredRecord], theirs: list[StoredRecord]) -> str:
        names = {each.id for each in theirs}
        for verdict in (verdict for each in ours for verdict in self._verdicts.on(each.id)):
            if verdict.a in names or verdict.b in names:
                return f"They are alike, but a verdict says that {verdict.a} and {verdict.b} are different."
        taken = {each.source: each.id for each in theirs if each.distinct}
        for each in ours:
            if each.distinct and each.source in taken:
                return (
                    f"They are alike, but one has a better match: {each.id} and {taken[each.source]} are of "
                    f"the distinct source {each.source!r}, so they cannot be in one entity."
                )
        return "They are alike, but the mean probability between their two entities is below the threshold."


def _title(fields: dict[str, str]) -> str:
    """Its names, such as a given name and a surname, or else its first value."""
    whole = [fields[name] for name in _TITLE_FIELDS if name in fields]
    parts = [text for name, text in fields.items() if name.endswith(_TITLE_FIELDS)]
    title = " ".join(whole[:1] or parts[:2] or list(fields.values())[:1])
    return title if len(title) <= _TITLE_LENGTH else f"{title[:_TITLE_LENGTH]}…"
