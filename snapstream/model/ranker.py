"""The link ranker's weights: from the evidence for a link to the probability that it exists."""

from dataclasses import dataclass

import numpy as np
from scipy import special

# What `snapstream.linking.evidence` measures, in its order, and each one's weight before any learning.
# A change of name, order or meaning needs a new model format.
DEFAULT_WEIGHTS = {
    "constant": -4.0,
    "near_vote": 0.3,
    "far_vote": 0.3,
    "any_relation_vote": 0.3,
    "cosine": 3.0,
    "context_cosine": 3.0,
    "popularity": 0.45,
    "has_relation": 0.0,
    "degree": 0.0,
    "has_edges": 0.0,
    "community_affinity": 0.15,
    "community_rate": 0.1,
    "role_rate": 0.1,
    "support": 0.0,
    "expected_links": 0.0,
}
EVIDENCE = tuple(DEFAULT_WEIGHTS)
VOTE_SCALE = 100
"""As evidence, a vote is log(1 + this x its share of the voters)."""
_VOTE_PARTS = np.array([0.15, 0.6], np.float32)  # For a kind that the weights were learnt on, and another.


@dataclass(frozen=True, eq=False)
class Ranker:
    """A linear blend of the evidence for each kind of link, plus one small hidden layer for all kinds."""

    blends: np.ndarray
    """(Kinds + 1) x evidence. The last row serves relations that the model has not seen."""
    hidden: np.ndarray
    """Units x evidence."""
    output: np.ndarray
    """A weight for each unit."""
    unlinked: np.ndarray
    """One number: how many entities had no edges in training, for each that had some."""

    @classmethod
    def default(cls) -> "Ranker":
        """For a model that has learnt no ranker."""
        blend = np.array([list(DEFAULT_WEIGHTS.values())], np.float32)
        return cls(blend, blend[:0], np.empty(0, np.float32), np.zeros(1, np.float32))

    def probabilities(self, evidence: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """`evidence` has a column for each link. `kinds` are the model's, or -1.

        The plain vote keeps a part, since it holds where the weights never saw such evidence.
        """
        if len(self.blends) == 1:
            kinds = np.full_like(kinds, -1)
        units = self.hidden @ evidence
        log_odds = np.einsum("ij,ji->i", self.blends.take(kinds, axis=0), evidence)
        log_odds += self.output @ np.maximum(units, 0, out=units)
        vote = np.expm1(evidence[EVIDENCE.index("far_vote")]) / VOTE_SCALE
        part = _VOTE_PARTS.take((kinds < 0).view(np.int8))
        return (1 - part) * special.expit(log_odds) + part * vote
