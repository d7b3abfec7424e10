"""What verdicts teach the weights, and which pairs to ask about next."""

import numpy as np
from scipy.special import expit

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.regression import fit_logistic, sample_by
from snapstream.resolver.scorer import Scorer
from snapstream.resolver.sparse_rows import best_first, ranks_within, scrambled

_INERTIA = 80
"""What was learnt without labels counts as much as this many verdicts on pairs that it was mostly sure of."""
_STRENGTH = 2.0
_MOST_ASKED = 200
_ROUGHLY = PATTERNS.present + np.rint(2 * PATTERNS.similarity).astype(np.int64)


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
    return Scorer(scorer.exclusive, coefficients, scorer.series)


def most_instructive(
    evidence: Evidence, log_odds: np.ndarray, unsettled: np.ndarray, entity: np.ndarray
) -> np.ndarray:
    """Places of pairs, best first: in doubt, of different kinds, and one at most for each entity."""
    places = np.flatnonzero(unsettled & (log_odds > -3))
    if len(places) < _MOST_ASKED:
        places = np.flatnonzero(unsettled)
    kinds = np.zeros(len(places), np.int64)
    for patterns in evidence.patterns:
        kinds = scrambled(kinds * 4 + _ROUGHLY[patterns[places]])
    kinds = np.unique(kinds, return_inverse=True)[1]
    order = best_first(kinds, -np.abs(log_odds[places]))
    places, kinds = places[order], kinds[order]
    worth = -np.abs(log_odds[places])
    # Learning may be sure of a whole kind of match, and wrong, so each common kind is checked.
    matches = np.bincount(kinds, log_odds[places] > 0)
    worth[(matches > matches.sum() / 10)[kinds] & (worth < -1) & (log_odds[places] > 0)] *= 0.3
    # Each further pair of a kind teaches less.
    worth -= 0.3 * np.log1p(ranks_within(kinds))
    chosen: list[int] = []
    seen: set[int] = set()
    for place in places[np.argsort(-worth, kind="stable")[: 50 * _MOST_ASKED]].tolist():
        ends = {int(entity[evidence.a[place]]), int(entity[evidence.b[place]])}
        if seen.isdisjoint(ends):
            seen |= ends
            chosen.append(place)
            if len(chosen) == _MOST_ASKED:
                break
    return np.array(chosen, np.int64)
