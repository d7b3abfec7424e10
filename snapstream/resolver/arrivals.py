"""Scoring further pairs with weights that were learnt earlier."""

from collections.abc import Iterable, Mapping

import numpy as np

from snapstream.resolver.contest import Contest
from snapstream.resolver.contexts import packed, unpacked
from snapstream.resolver.evidence import Comparer
from snapstream.resolver.record import ScoredPair, SourceRecord
from snapstream.resolver.rivals import crowd_similarity
from snapstream.resolver.sparse_rows import pair_keys, split_keys, unique_keys
from snapstream.resolver.weights import Weights


def score_pairs(
    weights: Weights, pairs: Iterable[tuple[SourceRecord, SourceRecord]], contexts: Mapping[str, bytes]
) -> tuple[list[ScoredPair], dict[str, bytes]]:
    """The pairs' scores, and the new contexts of their records.

    Give all of a record's candidates in one call. A new or updated record has no context yet. Pairs within a
    distinct source are left out.
    """
    possible = [
        (a, b) for a, b in pairs if a.id != b.id and not (a.distinct and b.distinct and a.source == b.source)
    ]
    if not possible:
        return [], {}
    records, contest, crowd = contest_of(weights, possible, contexts)
    log_odds, evidence = contest.log_odds(weights)[1], contest.evidence
    ids = [record.id for record in records]
    ends = (map(ids.__getitem__, places.tolist()) for places in (evidence.a, evidence.b))
    scored = list(map(ScoredPair, *ends, log_odds.tolist()))
    return scored, dict(zip(ids, packed(crowd, *contest.best_rivals(log_odds)), strict=True))


def contest_of(
    weights: Weights, pairs: list[tuple[SourceRecord, SourceRecord]], contexts: Mapping[str, bytes]
) -> tuple[list[SourceRecord], Contest, np.ndarray]:
    """The records in order, their contest, and the similarity of each one's crowd."""
    by_id = {record.id: record for pair in pairs for record in pair}
    places = {id: place for place, id in enumerate(sorted(by_id))}
    records = [by_id[id] for id in places]
    ends = np.array([places[record.id] for pair in pairs for record in pair])
    a, b = split_keys(unique_keys(pair_keys(ends[::2], ends[1::2])))
    evidence = Comparer.of(records, weights.frequencies).compare(a, b)
    crowd, owners, earlier = unpacked([contexts.get(id, b"") for id in places])
    crowd = np.where(crowd > 0, crowd, crowd_similarity(len(records), a, b, evidence.cosine))
    return records, Contest(records, evidence, weights.sources, crowd, owners, earlier), crowd
