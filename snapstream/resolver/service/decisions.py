"""Scores arrivals against their candidates, with the weights as they stand."""

from collections import defaultdict
from collections.abc import Mapping

from scipy.special import logit

from snapstream.resolver.arrivals import score_pairs
from snapstream.resolver.clusters import LEAST_PROBABILITY
from snapstream.resolver.contexts import NO_CONTEXT
from snapstream.resolver.service.ingest import is_version
from snapstream.resolver.service.join import JoinedArrival
from snapstream.resolver.service.store import DECIDED, DELETED, WAITING, ResolverStore, StoredRecord
from snapstream.resolver.weights import Weights

_FORMER_PARTNERS = 10


def decide(
    store: ResolverStore,
    weights: Weights,
    arrivals: Mapping[str, JoinedArrival],
    stored: dict[str, StoredRecord],
    covered: int,
    is_applying: bool,
    threshold: float,
) -> list[int]:
    """Stores their pairs, and returns the rows to cluster again. `stored` has them and their candidates.

    A round of learning has all records up to the change `covered`, so a late answer on two of those is
    passed over. A first answer is replaced by the round's, unless that `is_applying` its results already, and
    then it counts as a change. The table thus ends the same however the answers were timed.
    """
    current = [stored[name] for name, each in arrivals.items() if _is_live(name, each.origin, stored)]
    waiting = [each for each in current if each.state == WAITING]
    former: dict[str | None, list[StoredRecord]] = defaultdict(list)
    for member in store.members({each.entity for each in waiting if each.entity}):
        if member.state != DELETED:
            former[member.entity].append(stored.setdefault(member.id, member))

    pairs: dict[tuple[int, int], None] = {}
    involved: dict[int, StoredRecord] = {}
    for record in current:
        candidates = arrivals[record.id].candidates.values()
        partners = [stored[each.id] for each in candidates if _is_live(each.id, each.origin, stored)]
        if record.state == WAITING:
            partners += former[record.entity][:_FORMER_PARTNERS]
        elif record.change <= covered:
            partners = [each for each in partners if each.change > covered]
        for partner in partners:
            if partner.row != record.row:
                involved[record.row], involved[partner.row] = record, partner
                pairs[min(record.row, partner.row), max(record.row, partner.row)] = None

    for record in waiting:
        record.state = DECIDED
        if is_applying and record.change <= covered and (record.row in involved or record.entity):
            record.change = store.next_change()
    store.put_states(waiting)
    return [each.row for each in waiting] + _score(store, weights, involved, list(pairs), threshold)


def _score(
    store: ResolverStore,
    weights: Weights,
    involved: dict[int, StoredRecord],
    pairs: list[tuple[int, int]],
    threshold: float,
) -> list[int]:
    """Returns the rows of the pairs that pass the threshold."""
    if not pairs:
        return []
    records = dict(zip(involved, store.source_records(involved.values()), strict=True))
    both = [(records[a], records[b]) for a, b in pairs]
    known = store.contexts(involved.values())
    scored, contexts = score_pairs(weights, both, known)
    rows = {each.id: each.row for each in involved.values()}
    least, strong = logit([min(LEAST_PROBABILITY, threshold), threshold]).tolist()
    kept = [
        (min(rows[each.a], rows[each.b]), max(rows[each.a], rows[each.b]), each.log_odds)
        for each in scored
        if each.log_odds >= least
    ]
    store.put_pairs(kept)
    store.put_contexts(
        (rows[name], new) for name, new in contexts.items() if new != known.get(name, NO_CONTEXT)
    )
    return [row for a, b, log_odds in kept if log_odds > strong for row in (a, b)]


def _is_live(name: str, origin: tuple[int, int, int], stored: Mapping[str, StoredRecord]) -> bool:
    return name in stored and is_version(origin, stored[name])
