"""Learning without labels where a record has one partner at most in another source.

If a record's best candidate is right, its second best is a decoy: an example of the best that a record
without a partner would find. The scorer learns to tell best candidates from decoys, and expectation
maximisation finds the share of records that have a partner.
"""

import numpy as np
from scipy.special import expit

from snapstream.resolver.evidence import Evidence
from snapstream.resolver.regression import fit_logistic
from snapstream.resolver.rivals import Ranking
from snapstream.resolver.scorer import Scorer

_ROUNDS = 10
_MOST_RECORDS = 12_000
_MOST_PARTNERED = 0.95
_STRENGTH = 1.0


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
    for _ in range(_ROUNDS):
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
