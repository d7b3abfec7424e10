"""Features cut down to their leading principal components."""

from typing import Any

import numpy as np

from snapstream.files.tables import rows_a_chunk
from trainer.numerics.scaling import fit_scaling

SAMPLED_ENTITIES = 10_000


def sketch(features: Any, components: int, rng: np.random.Generator) -> np.ndarray:
    """Each row as a unit vector in at most that many components of the scaled features."""
    count = features.shape[0]
    sample = features[np.sort(rng.choice(count, min(count, SAMPLED_ENTITIES), replace=False))]
    scaling = fit_scaling(sample)
    centre, axes = _principal_axes(scaling.apply(sample), components, rng)
    step = rows_a_chunk(features.size / count)  # A sparse matrix's size counts only what it stores.
    parts = [scaling.apply(features[start : start + step]) @ axes for start in range(0, count, step)]
    vectors = np.concatenate(parts) - centre @ axes
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-5)


def _principal_axes(rows: Any, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration, since scikit-learn's PCA of sparse rows fails on few or constant ones."""
    centre = np.asarray(rows.mean(axis=0), dtype=np.float32)
    basis = rng.standard_normal((rows.shape[1], count + 8), dtype=np.float32)
    for _ in range(6):
        basis = np.linalg.qr(rows.T @ (rows @ basis - centre @ basis))[0]
    turn = np.linalg.svd(rows @ basis - centre @ basis, full_matrices=False)[2]
    return centre, basis @ turn[:count].T
