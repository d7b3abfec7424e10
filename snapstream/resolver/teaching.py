"""What verdicts teach the weights, and which pairs to ask about next."""

import numpy as np
from scipy.special import expit

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.regression import fit_logistic, sample_by
from snapstream.resolver.scorer import Scorer
from snapstream.resolver.sparse_rows import best_first, ranks_within, scrambled

_INERTIA = 150
"""What was learnt without labels counts as much as this many verdicts on pairs that it was mostly sure of."""
_STRENGTH = 2.0
_MOST_ASKED = 200


def taught(
    scorer: Scorer, evidence: Evidence, leads: np.ndarray, offsets: np.ndarray, answers: np.ndarray
) -> Scorer:
    """`answers` holds 1, 0 or NaN for each pair, and `offsets` what competition adds to its log-odds."""
    judged = np.flatnonzero(answers >= 0)
    if not len(judged):
        return scorer
    probability = expit(scorer.log_odds(evidence, leads) + offsets)
    likely = np.flatnonzero((probability > 0.02) & np.isnan(answers))
    drawn, weights = sample_by(1 - probability[likely], 4_000, np.random.default_rng(0))
    weights *= min(_INERTIA / max(weights.sum(), 1), 0.3)
    places = np.append(judged, likely[drawn])
    coefficients = fit_logistic(
        scorer.features(evidence[places], leads[:, places]),
        np.append(answers[judged], probability[likely[drawn]]),
        np.append(np.ones(len(judged)), weights),
        prior=scorer.coefficients,
        strength=_STRENGTH,
        offsets=offsets[places],
    )
    return Scorer(scorer.exclusive, coefficients)


def most_instructive(
    evidence: Evidence, log_odds: np.ndarray, unsettled: np.ndarray, entity: np.ndarray
) -> np.ndarray:
    """Places of pairs, best first: in doubt, of different kinds, and one at most for each entity."""
    places = np.flatnonzero(unsettled)
    doubt = -np.abs(log_odds[places])
    places = places[np.argsort(-doubt, kind="stable")[: 50 * _MOST_ASKED]]
    kinds = np.zeros(len(places), np.int64)
    for patterns in evidence.patterns[:, places]:
        kinds = scrambled(kinds * 4 + PATTERNS.present[patterns] + np.rint(2 * PATTERNS.similarity[patterns]))
    kinds = np.unique(kinds, return_inverse=True)[1]
    order = best_first(kinds, -np.abs(log_odds[places]))
    # Each further pair of a kind teaches less.
    worth = -np.abs(log_odds[places[order]]) - 0.3 * np.log1p(ranks_within(kinds[order]))
    chosen: list[int] = []
    seen: set[int] = set()
    for place in places[order[np.argsort(-worth, kind="stable")]].tolist():
        ends = {int(entity[evidence.a[place]]), int(entity[evidence.b[place]])}
        if seen.isdisjoint(ends):
            seen |= ends
            chosen.append(place)
            if len(chosen) == _MOST_ASKED:
                break
    return np.array(chosen, np.int64)
