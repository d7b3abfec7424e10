"""The pairs that learning starts from."""

from collections.abc import Sequence

import numpy as np

from snapstream.resolver.agreement import PATTERNS
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.frequencies import FieldFrequencies

TELLING = (PATTERNS.similarity > 0.7) & (PATTERNS.rarity > 2)
"""Marks the patterns of agreement on something that few records have."""


def seed_pairs(
    evidence: Evidence, fields: Sequence[FieldFrequencies], crowd: np.ndarray, ratio: float = 0.5
) -> np.ndarray:
    """Marks the pairs that stand out from their look-alikes, or agree in all that tells records apart.

    Standing out means a distance of at most `ratio` times that of the crowd.
    """
    seeds = np.zeros(len(evidence), bool)
    close = np.flatnonzero((evidence.cosine > 0.6) & (evidence.information > 8))
    pairs = evidence[close]
    ahead = 1 - pairs.cosine < ratio * (1 - np.maximum(crowd[pairs.a], crowd[pairs.b]))
    if not fields:
        # In a large entity the crowd is the entity itself, so other records' crowds must do.
        seeds[close] = ahead | (1 - pairs.cosine < ratio / 10 * (1 - np.quantile(crowd, 0.25)))
        return seeds
    stakes = stakes_of(fields)[:, None] * PATTERNS.present[pairs.patterns]
    similarity = PATTERNS.similarity[pairs.patterns]
    against = (stakes * (similarity < 0.4)).sum(axis=0) / np.maximum(stakes.sum(axis=0), 1e-9)
    telling = TELLING[pairs.patterns].sum(axis=0) >= min(2, len(fields))
    seeds[close] = (ahead & (against < 0.4)) | ((pairs.cosine > 0.7) & (against < 0.1) & telling)
    return seeds


def stakes_of(fields: Sequence[FieldFrequencies]) -> np.ndarray:
    """Roughly how much of a record's identity each field carries."""
    return np.array([np.log(field.different + 1) * min(field.length, 40) ** 0.5 for field in fields])
