"""Choosing each row's best communities until its budget is spent."""

import numpy as np


def best_first(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` highest finite float32 scores, best first. Overwrites `scores`.

    The column replaces each score's last bits, since numpy sorts several times faster than it argsorts.
    """
    columns = scores.shape[1]
    mask = (1 << (columns - 1).bit_length()) - 1
    bits = scores.view(np.int32)
    bits &= ~mask
    bits |= np.arange(columns, dtype=np.int32)
    scores.sort(axis=1)
    return bits[:, : -count - 1 : -1] & mask


def within_budget(
    scores: np.ndarray, shares: np.ndarray, budget: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's communities, best first, and which it takes: the first, then others while they fit."""
    ranked = best_first(scores, most)
    costs = shares.take(ranked)
    taken = costs.cumsum(axis=1) - costs / 2 <= budget
    taken[:, 0] = True
    return ranked, taken
