"""Small array operations that the steps share."""

import numpy as np

TINY = 1e-9


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows of unit length. One that is zero but for rounding stays so."""
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + TINY)[:, None]


def principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances and their axes (as columns), largest first."""
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(rows))
    return variances[::-1].clip(0).astype(np.float32), axes[:, ::-1].astype(np.float32)


def leading(rows: np.ndarray, count: int) -> np.ndarray:
    """The rows' first principal components."""
    return (rows - rows.mean(axis=0)) @ principal_axes(rows)[1][:, :count]


def softmax(scores: np.ndarray) -> np.ndarray:
    # Column order: numpy reduces along short rows many times more slowly.
    odds = np.array(scores, dtype=np.float32, order="F")
    odds -= odds.max(axis=1, keepdims=True)
    # The floor keeps subnormal numbers, which are slow, out of later products.
    np.exp(np.maximum(odds, -30, out=odds), out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
