"""Choosing and grouping rows, for teachers and the projector alike."""

import numpy as np
from scipy import sparse


def sample_rows(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """All row numbers, or that many of them, in order."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def membership(communities: np.ndarray, count: int) -> sparse.csr_array:
    """Entities x communities, with a 1 in each row."""
    starts = np.arange(len(communities) + 1)
    return sparse.csr_array(
        (np.ones(len(communities), np.float32), communities, starts), (len(communities), count)
    )
