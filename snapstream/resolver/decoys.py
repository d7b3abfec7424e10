"""Learning without labels where a record has one partner at most in another source.

If a record's best candidate is right, its second best is a decoy: an example of the best that a record
without a partner would find. The scorer learns to tell best candidates from decoys, and expectation
maximisation finds the share of records that have a partner.
"""

import numpy as np
from scipy.special import expit

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.regression import fit_logistic
from snapstream.resolver.rivals import Ranking
from snapstream.resolver.scorer import Scorer

_ROUNDS = 20
_MOST_RECORDS = 12_000
_MOST_PARTNERED = 0.95
_STRENGTH = 0.5
_CLEAR = 0.55
_SLACK = 4
_DISAGREEING = 0.75


def learn_from_decoys(evidence: Evidence, ranking: Ranking, sources: np.ndarray) -> Scorer:
    """`ranking` holds the pairs' first ends, and then their second ends."""
    default = Scorer.default(True, len(evidence.patterns))
    count, similarity = len(evidence), evidence.similarity
    leads = similarity - ranking.rival.reshape(2, -1)
    seconds = np.flatnonzero(ranking.ranks == 1)
    if not len(seconds):
        return default
    seconds = np.random.default_rng(0).permutation(seconds)[:_MOST_RECORDS]
    first_of = np.zeros(len(ranking.best), np.int64)
    first_of[ranking.groups[ranking.ranks == 0]] = np.flatnonzero(ranking.ranks == 0)
    side, decoys = np.divmod(seconds, count)
    bests = first_of[ranking.groups[seconds]] % count

    # A decoy's lead is the one it would have if the best candidate were not there.
    decoy_leads = leads[:, decoys]
    decoy_leads[side, np.arange(len(side))] = similarity[decoys] - ranking.best[ranking.groups[seconds], 2]
    of_bests = default.features(evidence[bests], leads[:, bests])
    features = np.vstack([of_bests, default.features(evidence[decoys], decoy_leads)])
    ends = sources[np.array([evidence.a[decoys], evidence.b[decoys]])]
    own, other = np.where(side == 0, ends, ends[::-1])
    direction = own * (sources.max() + 1) + other

    none, prior = np.zeros(len(bests)), default.coefficients
    fitted = fit_logistic(
        features, np.append(none + 1, none), np.ones(len(features)), prior=prior, strength=_STRENGTH
    )
    right = 1 - np.exp(-np.maximum(of_bests @ fitted, 0))
    kinds, limits = _limits(evidence[bests], leads[:, bests])
    for _ in range(_ROUNDS):
        right *= np.minimum(limits / np.maximum(np.bincount(kinds, right), 1e-9), 1)[kinds]
        partnered = np.bincount(direction, right)[direction] / np.bincount(direction)[direction]
        alone = 1 - np.minimum(partnered, _MOST_PARTNERED)
        # Every record shows one wrong best candidate, and they count as often as records are alone.
        weights = right + (1 - right) * alone
        targets, weights = np.append(right / weights, none), np.append(weights, right * alone)
        fitted = fit_logistic(
            features, targets, weights, prior=prior, strength=_STRENGTH, start=fitted, steps=3
        )
        right = expit(of_bests @ fitted)
    return Scorer(True, fitted)


def _limits(bests: Evidence, leads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's kind, by the fields in which it disagrees, and how many matches of each kind are credible.

    Strangers who share one rare value also stand out from their decoys. But they disagree in more fields at
    once than the clear matches, if there are any, would lead one to expect.
    """
    clear = (bests.cosine > _CLEAR) & (leads.min(axis=0) > 0.05)
    against = (PATTERNS.present & (PATTERNS.similarity < _DISAGREEING))[bests.patterns]
    disagreeing, compared = against[:, clear].sum(axis=1), (bests.patterns[:, clear] > 0).sum(axis=1)
    odds = np.clip((disagreeing + 1) / (compared - disagreeing + 5), 0.1, 1)
    _, firsts, kinds = np.unique(
        2 ** np.arange(len(against)) @ against, return_index=True, return_inverse=True
    )
    fields = against[:, firsts].T
    limits = _SLACK * (clear.sum() + 1) * np.exp(fields @ np.log(odds))
    return kinds, np.where(fields.any(axis=1), limits, np.inf)
