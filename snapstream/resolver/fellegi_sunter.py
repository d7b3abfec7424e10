"""The model of Fellegi and Sunter: fields agree independently, among matches and among all other pairs."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.frequencies import FieldFrequencies

# 0 is missing, 1 to 5 are ever more alike, and 6 is equal.
_LEVELS = np.where(PATTERNS.equal, 6, 1 + np.digitize(PATTERNS.similarity, [0.19, 0.39, 0.59, 0.78]))
_LEVELS = (_LEVELS * PATTERNS.present).astype(np.uint8)
_PRIOR_MATCHES = np.array([0.3, 0.2, 0.2, 0.3, 0.5, 1.5])
_LEAST_ALONE = 0.03


def partners(evidence: Evidence, matched: np.ndarray, records: int) -> np.ndarray:
    return np.bincount(evidence.a, matched, records) + np.bincount(evidence.b, matched, records)


class FellegiSunter:
    """`random` pairs show how often fields agree by chance. `members` marks the records that take part."""

    def __init__(
        self, evidence: Evidence, random: Evidence, fields: Sequence[FieldFrequencies], members: np.ndarray
    ) -> None:
        self._evidence, self._fields, self._members = evidence, fields, members
        self._pairs = max(members.sum() * (members.sum() - 1.0) / 2, 1)
        self._near = [np.bincount(_LEVELS[patterns], minlength=7)[1:] for patterns in evidence.patterns]
        self._random = [np.bincount(_LEVELS[patterns], minlength=7) for patterns in random.patterns]

    def log_odds(self, matches: np.ndarray, crowd: np.ndarray) -> np.ndarray:
        """Of every pair, if those at the places `matches` are the matches."""
        evidence, matched = self._evidence, self._evidence[matches]
        degrees = partners(matched, np.ones(len(matches)), len(crowd))
        # Each record counts once, or a few large groups of look-alikes would outweigh all else.
        shares = 2 / (degrees[matched.a] + degrees[matched.b])
        total = np.full(len(evidence), np.log((len(matches) + 1) / self._pairs), np.float32)
        for place, (patterns, among) in enumerate(zip(evidence.patterns, matched.patterns, strict=True)):
            total += self._weights(place, _LEVELS[among], shares, degrees[self._members].mean())[patterns]

        # Where nearly every record has partners, one that seems to have too few has probably been missed.
        alone = max(np.mean(degrees[self._members] == 0), _LEAST_ALONE)
        usual = np.median(degrees[degrees > 0]) if len(matches) else 1
        found = np.minimum(partners(evidence, expit(total), len(crowd)) / usual, 1)
        lift = -np.log(alone + (1 - alone) * found).astype(np.float32)
        ends = (
            lift[end] * np.clip((evidence.cosine - crowd[end]) * 4, 0, 1) for end in (evidence.a, evidence.b)
        )
        return total + np.maximum(*ends)

    def _weights(self, place: int, levels: np.ndarray, shares: np.ndarray, duplicates: float) -> np.ndarray:
        """The field's match weight for each agreement pattern."""
        m = np.bincount(levels, shares, 7)[1:] + _PRIOR_MATCHES
        m /= m.sum()
        random, drawn = self._random[place][1:], max(self._random[place][1:].sum(), 1)
        comparable = self._pairs * drawn / max(self._random[place].sum(), 1)
        # Random pairs are too few to show close agreement, which the candidates hold nearly all of.
        others = (self._near[place] - np.bincount(levels, minlength=7)[1:] + 1) / comparable
        u = np.where(random > 3, np.maximum(random / drawn, others), others + 0.1 / drawn)
        weights = np.append(0, np.log(m / np.minimum(u, 1)))[_LEVELS]

        # Of the records that share a value, some are the record's own duplicates.
        filled = self._fields[place].filled
        sharing = np.maximum((filled + 1) * np.exp(-PATTERNS.rarity) - 1, 0.7)
        rarity = np.log(filled * (sharing + duplicates) / sharing**2)
        rarity += 2 * np.log(np.maximum(PATTERNS.length / 10, 1))
        weights = np.where(_LEVELS >= 3, np.minimum(weights, np.log(m[2:].sum()) + rarity + 0.5), weights)
        return np.where(PATTERNS.equal, np.log(m[5]) + rarity, weights).astype(np.float32)
