"""Carrying communities over from one model to the next, so that few entities move."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from snapstream.model.rows import chunks
from trainer.numerics.geometry import community_means, squared_distances
from trainer.numerics.rows import CHUNK, membership

KEEP_COARSE, KEEP_FINE = 0.95, 0.85
"""The old communities stay while they explain this much of what fresh ones do. Fine ones vary more."""
MOST_CORRECTED = 0.025
_LESS_EVEN = 1.5


def matching_ids(fresh: np.ndarray, count: int, old: np.ndarray) -> np.ndarray:
    """An id below `count` for each fresh community, such that the most entities keep their old one."""
    overlap = (membership(fresh, count).T @ membership(old, max(count, old.max() + 1))).toarray()
    return linear_sum_assignment(overlap[:, :count], maximize=True)[1]


def still_serve(old: np.ndarray, fresh: np.ndarray, count: int, embeddings: np.ndarray, fine: bool) -> bool:
    """Whether the old communities fit the teacher's new, centred embeddings about as well as fresh ones.

    Many partitions of a graph are equally good, so that two differ is no reason to move anyone.
    """

    def explained(communities: np.ndarray) -> float:
        means = community_means(embeddings, communities, count)
        return float(np.bincount(communities, minlength=count) @ np.square(means).sum(axis=1))

    return explained(old) >= (KEEP_FINE if fine else KEEP_COARSE) * explained(fresh)


def still_even(old: np.ndarray, fresh: np.ndarray) -> bool:
    """Whether an entity's usual home is not much larger in the old communities than in fresh ones."""
    return bool(np.square(np.bincount(old)).sum() <= _LESS_EVEN * np.square(np.bincount(fresh)).sum())


def corrected(old: np.ndarray, count: int, embeddings: np.ndarray) -> np.ndarray:
    """The old communities, but the few entities that fit theirs worst move to the nearest."""
    means = community_means(embeddings, old, count)
    nearest, gains = np.empty_like(old), np.empty(len(old))
    for span, part in chunks(embeddings, CHUNK):
        distances = squared_distances(part, means)
        nearest[span] = distances.argmin(axis=1)
        gains[span] = distances[np.arange(len(distances)), old[span]] - distances.min(axis=1)
    movers = np.argsort(-gains, kind="stable")[: int(MOST_CORRECTED * len(old))]
    movers = movers[gains[movers] > 0]
    communities = old.copy()
    communities[movers] = nearest[movers]
    return communities
