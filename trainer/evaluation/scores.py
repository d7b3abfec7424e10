"""How well communities agree with labels, from 0 to 1. Entities whose label is -1 are left out."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from snapstream.errors import InputError


def accuracy(labels: np.ndarray, communities: np.ndarray) -> float:
    """The share of entities placed right, under the best one-to-one pairing of communities with classes."""
    counts = contingency_matrix(*_labelled(labels, communities))
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())


def nmi(labels: np.ndarray, communities: np.ndarray) -> float:
    """Mutual information over the arithmetic mean of the two entropies."""
    return float(normalized_mutual_info_score(*_labelled(labels, communities)))


def _labelled(labels: np.ndarray, communities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels, communities = np.asarray(labels), np.asarray(communities)
    if labels.shape != communities.shape:
        raise InputError(
            f"There are {len(labels)} labels for {len(communities)} entities; give one for each."
        )
    known = labels >= 0
    if not known.any():
        raise InputError("None of the entities to score has a label; label more of them.")
    return labels[known], communities[known]
