"""The link ranker's weights: from the evidence for a link to the log-odds that it exists."""

from dataclasses import dataclass

import numpy as np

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

    def log_odds(self, evidence: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """`evidence` has a column for each link. `kinds` are the model's, or -1."""
        blends = self.blends.take(kinds if len(self.blends) > 1 else np.zeros_like(kinds), axis=0)
        units = self.hidden @ evidence
        return np.einsum("ij,ji->i", blends, evidence) + self.output @ np.maximum(units, 0, out=units)
