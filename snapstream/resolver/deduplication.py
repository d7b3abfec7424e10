"""Learning without labels where a record may have any number of duplicates.

Expectation maximisation starts from seeds. In each round a pair is a match only if two models agree, and its
cluster does too. That of Fellegi and Sunter knows how rare each value is, but takes look-alikes, whose fields
agree together, for matches. The other sees that such pairs are far more than matches would be.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from snapstream import progress
from snapstream.resolver.agreement import FEATURES, PATTERNS
from snapstream.resolver.evidence import Evidence, field_features
from snapstream.resolver.fellegi_sunter import FellegiSunter, partners
from snapstream.resolver.frequencies import FieldFrequencies
from snapstream.resolver.linkage import average_linkage
from snapstream.resolver.regression import fit_logistic, sample_by
from snapstream.resolver.scorer import Scorer
from snapstream.resolver.seeds import seed_pairs
from snapstream.resolver.series import Series

_ROUNDS = 6
_SIMULATED = 4_000
_GROWTH = 3
"""A kind of pair is taken to match while it is not this many times as common as earlier matches predict."""
_LINKED = 0.45
_LEEWAY = 0.5
_SEVERAL_WORDS = 30  # One field of this length holds more evidence than its rarest part shows.
_FEW_MATCHES = 30  # Fewer count for more, or the prior would outweigh them.


def learn_duplicates(
    evidence: Evidence,
    random: Evidence,
    copies: Evidence,
    fields: Sequence[FieldFrequencies],
    crowd: np.ndarray,
    seed_ratio: float,
) -> Scorer:
    """`random` are pairs drawn at random, and `copies` pair each record that has exact copies with itself."""
    generator = np.random.default_rng(0)
    members = partners(evidence, np.ones(len(evidence)), len(crowd)) > 0
    seeds = seed_pairs(evidence, fields, crowd, seed_ratio)
    series = Series(evidence, fields, len(crowd))
    matched = series.sift(seeds)
    if fields and matched.any():
        independent = FellegiSunter(evidence, random, fields, members)
        # Where most seeds turned out to be of a series, other look-alikes probably are too.
        growth = _GROWTH if 2 * matched.sum() > seeds.sum() else _GROWTH / 2
        look_alikes = _LookAlikes(evidence, random, growth, generator)
        for _ in progress.track(range(_ROUNDS), "Learning"):
            if not len(matches := np.flatnonzero(matched)):
                break
            # Records of a series share their values, but the numbers leave only one of them.
            leeway = _LEEWAY
            if series.names:
                siblings = np.log1p(partners(evidence, series.barred & (evidence.cosine > 0.5), len(crowd)))
                leeway += np.minimum(siblings[evidence.a], siblings[evidence.b])
            log_odds = look_alikes.log_odds(matched)
            if len(fields) > 1 or fields[0].length < _SEVERAL_WORDS:
                log_odds = np.minimum(log_odds, independent.log_odds(matches, crowd) + leeway)
            matched = series.sift(_clustered(evidence, expit(log_odds) * ~series.barred, len(crowd)))
    named = sorted(series.names) if (seeds & series.barred).sum() > seeds.sum() / 10 else []
    return Scorer(False, _as_one_sum(evidence, matched, copies, crowd, generator), named)


def _as_one_sum(
    evidence: Evidence,
    matched: np.ndarray,
    copies: Evidence,
    crowd: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """The coefficients of a scorer, which can be stored and explained, that decides as those models did."""
    default = Scorer.default(False, len(evidence.patterns))
    drawn, weights = sample_by(evidence.cosine**4 + matched, 40_000, generator)
    copies = copies[generator.permutation(len(copies))[:2_000]]
    examples = evidence[drawn] + copies
    leads = crowd[np.array([examples.a, examples.b])]
    targets = np.append(matched[drawn], default.log_odds(copies, leads[:, len(drawn) :]) > 0)
    weights[matched[drawn]] *= np.clip(_FEW_MATCHES / max(matched.sum(), 1), 1, 10)
    weights = np.append(weights, np.ones(len(copies)))
    strength = np.append([0.3, 0.3], np.full(len(default.coefficients) - 2, 1.5))
    features = default.features(examples, leads)
    return fit_logistic(features, targets, weights, prior=default.coefficients, strength=strength)


def _clustered(evidence: Evidence, probability: np.ndarray, records: int) -> np.ndarray:
    likely = np.flatnonzero(probability > 0.02)
    a, b, unmarked = evidence.a[likely], evidence.b[likely], np.full(records, -1)
    groups = average_linkage(np.arange(records), a, b, probability[likely], _LINKED, unmarked)
    return groups[evidence.a] == groups[evidence.b]


class _LookAlikes:
    """Tells simulated matches from the candidates that are left over.

    A simulated match takes each field's agreement from a different match. So it shows what else matches may
    look like, whereas the left-over candidates keep whatever ties their fields have.
    """

    def __init__(
        self, evidence: Evidence, random: Evidence, growth: float, generator: np.random.Generator
    ) -> None:
        self._evidence, self._growth, self._generator = evidence, growth, generator
        self._random = random.patterns[:, random.cosine < 0.3][:, :3_000]
        self._coefficients = np.zeros(2 + len(evidence.patterns) * FEATURES.shape[1])
        self._interest = evidence.cosine**4

    def log_odds(self, matched: np.ndarray) -> np.ndarray:
        simulated = self._simulated(self._evidence[np.flatnonzero(matched)])
        others = np.flatnonzero(~matched)
        drawn, weights = sample_by(self._interest[others], 10_000, self._generator)
        patterns = np.hstack([simulated, self._evidence.patterns[:, others[drawn]], self._random])
        at_random = np.full(self._random.shape[1], 3 * len(matched) / max(self._random.shape[1], 1))
        signs = np.tile(np.array([1, -1], np.float32), (patterns.shape[1], 1))
        fitted = self._coefficients = fit_logistic(
            np.hstack([signs, field_features(patterns)]),
            np.arange(patterns.shape[1]) < _SIMULATED,
            np.concatenate(
                [np.full(_SIMULATED, self._growth * matched.sum() / _SIMULATED), weights, at_random]
            ),
            prior=np.zeros(len(self._coefficients)),
            strength=np.append([0.01, 0.01], np.full(len(self._coefficients) - 2, 0.3)),
            start=self._coefficients,
            steps=4 if self._coefficients.any() else 12,
        )
        total = np.full(len(matched), fitted[0] - fitted[1], np.float32)
        terms = fitted[2:].reshape(-1, FEATURES.shape[1]).astype(np.float32) @ FEATURES.T
        for field_terms, patterns in zip(terms, self._evidence.patterns, strict=True):
            total += field_terms[patterns]
        self._interest = expit(total + 2)
        return total

    def _simulated(self, matches: Evidence) -> np.ndarray:
        degrees = np.bincount(np.concatenate([matches.a, matches.b]))
        shares = (degrees[matches.a] + degrees[matches.b]) ** -0.5
        drawn = matches.patterns[
            :, self._generator.choice(len(matches), 3 * _SIMULATED, p=shares / shares.sum())
        ]
        simulated = drawn[:, :_SIMULATED].copy()
        for row, patterns in zip(simulated, drawn, strict=True):
            if (present := PATTERNS.present[row]).any():
                row[present] = self._generator.choice(patterns[patterns > 0], present.sum())
        return simulated
