"""Resolving a whole set of records. The result depends on neither their order nor that of the verdicts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from snapstream.errors import InputError
from snapstream.ragged import among
from snapstream.resolver import contexts
from snapstream.resolver.candidates import candidate_pairs
from snapstream.resolver.clusters import (
    LEAST_PROBABILITY,
    cluster_places,
    distinct_sources,
    first_copies,
    placed_verdicts,
)
from snapstream.resolver.contest import Contest
from snapstream.resolver.learning import Sources, counted, exclusive_sources, learn, with_verdicts
from snapstream.resolver.linkage import components
from snapstream.resolver.record import THRESHOLD, ScoredPair, SourceRecord, Verdict
from snapstream.resolver.rivals import crowd_similarity
from snapstream.resolver.sparse_rows import pair_keys, split_keys, unique_keys
from snapstream.resolver.teaching import most_instructive
from snapstream.resolver.weights import Weights


@dataclass(frozen=True)
class Resolution:
    """Arrays name a record by its place in `ids`."""

    ids: list[str]  # In order.
    entity: np.ndarray  # For each record, the first record of its entity.
    a: np.ndarray  # The pairs that are at all likely, in order, with a < b.
    b: np.ndarray
    log_odds: np.ndarray
    weights: Weights
    contexts: list[bytes]  # For each record, what `score_pairs` and `explain` need to know of it.
    questions: list[ScoredPair]  # The pairs whose answers would teach most, best first.

    def pairs(self) -> Iterator[ScoredPair]:
        for a, b, log_odds in zip(self.a.tolist(), self.b.tolist(), self.log_odds.tolist(), strict=True):
            yield ScoredPair(self.ids[a], self.ids[b], log_odds)

    def clusters(self) -> list[list[str]]:
        members: dict[int, list[str]] = {}
        for record, entity in zip(self.ids, self.entity.tolist(), strict=True):
            members.setdefault(entity, []).append(record)
        return list(members.values())


def resolve_records(
    records: Iterable[SourceRecord],
    verdicts: Iterable[Verdict] = (),
    *,
    threshold: float = THRESHOLD,
    ignore: Iterable[str] = (),
) -> Resolution:
    """Verdicts on records that are not there are passed over."""
    if not 0 < threshold < 1:
        raise InputError(f"The threshold is a probability, so it must lie between 0 and 1, not {threshold}.")
    ordered = sorted(records, key=lambda record: record.id)
    places = {record.id: place for place, record in enumerate(ordered)}
    if len(places) < len(ordered):
        twice = next(record.id for place, record in enumerate(ordered) if places[record.id] != place)
        raise InputError(f"Two records have the id {twice!r}; give each its own.")
    if not ordered:
        none = np.zeros(0, np.int64)
        return Resolution([], none, none, none, np.zeros(0), Weights.untrained(ignore), [], [])
    with threadpool_limits(1):  # Sums must not depend on the number of cores.
        return _resolve(ordered, placed_verdicts(verdicts, places), threshold, sorted(ignore))


def _resolve(
    everyone: list[SourceRecord], verdicts: np.ndarray, threshold: float, ignore: list[str]
) -> Resolution:
    # 1. Exact copies are compared, and counted, as one record.
    originals = first_copies(everyone, map(SourceRecord.content, everyone), verdicts)
    kept, row_of, times = np.unique(originals, return_inverse=True, return_counts=True)
    records, copied = [everyone[place] for place in kept], np.flatnonzero(times > 1)
    sources = Sources(records)
    comparer = counted(records, sources, ignore)

    # 2. Candidates, and then the judged pairs that are not among them, and each copied record with itself.
    evidence = comparer.compare(*candidate_pairs(comparer.profiles, sources.of, sources.distinct))
    crowd = crowd_similarity(len(records), evidence.a, evidence.b, evidence.cosine)
    lone = exclusive_sources(comparer, evidence, sources, crowd)
    judged = pair_keys(row_of[verdicts[:, 0]], row_of[verdicts[:, 1]])
    further = unique_keys(
        np.append(judged[~among(judged, pair_keys(evidence.a, evidence.b))], pair_keys(copied, copied))
    )
    evidence += comparer.compare(*split_keys(further))
    answers = np.full(len(evidence), np.nan, np.float32)
    for same in (0, 1):
        answers[among(pair_keys(evidence.a, evidence.b), np.sort(judged[verdicts[:, 2] == same]))] = same

    # 3. Weights, and scores.
    contest = Contest(records, evidence, lone, crowd)
    weights = Weights(comparer.frequencies, *learn(comparer, contest, copied, sources, crowd), lone)
    weights = with_verdicts(weights, contest, answers)
    log_odds = contest.log_odds(weights)[1]

    # 4. Entities.
    likely = np.flatnonzero(log_odds >= logit(min(LEAST_PROBABILITY, threshold)))
    a, b, scores = _with_copies(
        kept[evidence.a[likely]], kept[evidence.b[likely]], log_odds[likely], originals
    )
    entity = cluster_places(originals, distinct_sources(everyone), a, b, scores, verdicts, threshold)

    ids = [record.id for record in everyone]
    unsettled = _unsettled(evidence.a, evidence.b, row_of[verdicts[:, :2]], verdicts[:, 2] == 1, len(records))
    questions = [
        ScoredPair(ids[kept[evidence.a[place]]], ids[kept[evidence.b[place]]], float(log_odds[place]))
        for place in most_instructive(evidence, log_odds - logit(threshold), unsettled, entity[kept])
    ]
    known = contexts.packed(crowd, *contest.best_rivals(log_odds))
    return Resolution(ids, entity, a, b, scores, weights, [known[row] for row in row_of.tolist()], questions)


def _with_copies(
    a: np.ndarray, b: np.ndarray, log_odds: np.ndarray, originals: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In place of a record's pair with itself, pairs of each copy with the first copy and the one before."""
    own = np.full(len(originals), np.nan)
    own[a[a == b]] = log_odds[a == b]
    copies = np.flatnonzero(np.isfinite(own[originals]))
    copies = copies[np.argsort(originals[copies], kind="stable")]
    later, earlier = copies[1:], copies[:-1]
    alike = originals[later] == originals[earlier]
    links = unique_keys(
        np.append(pair_keys(earlier, later)[alike], pair_keys(originals[later], later)[alike])
    )
    keys = np.append(pair_keys(a, b)[a != b], links)
    order = np.argsort(keys, kind="stable")
    return *split_keys(keys[order]), np.append(log_odds[a != b], own[originals[split_keys(links)[0]]])[order]


def _unsettled(a: np.ndarray, b: np.ndarray, judged: np.ndarray, same: np.ndarray, count: int) -> np.ndarray:
    """Marks the pairs whose answer does not follow from the verdicts on the `judged` ones."""
    groups = components(count, *judged[same].T).astype(np.int32)
    apart, a, b = np.sort(pair_keys(*groups[judged[~same].T])), groups[a], groups[b]
    return (a != b) & ~among(pair_keys(a, b), apart)
