"""Choosing and grouping rows."""

import numpy as np
from scipy import sparse

CHUNK = 4096
"""Rows at a time, where all at once would take too much memory."""


def spans(total: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, total, size)]


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def sample_rows(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """All row numbers, or that many of them, in order."""
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))


def membership(communities: np.ndarray, count: int) -> sparse.csr_array:
    """Entities x communities, with a 1 in each row."""
    starts = np.arange(len(communities) + 1)
    return sparse.csr_array(
        (np.ones(len(communities), np.float32), communities, starts), (len(communities), count)
    )


def shares_of(homes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(homes, minlength=count) / len(homes)
