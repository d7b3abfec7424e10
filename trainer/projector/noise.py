"""Noisy copies of entities, as stand-ins for their duplicates."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from snapstream.model.rows import Rows, dense
from snapstream.model.scaling import LARGEST
from trainer.numerics.scaling import mostly_zero

STRANGERS = 3


def noisy_copies(
    rows: Rows, originals: np.ndarray, masking: float, mixing: float, rng: np.random.Generator
) -> Rows:
    """Copies of those rows with some of a few other rows mixed in, and some features left out.

    Each copy draws its own strengths, up to `mixing` and `masking`, and keeps its original's length.
    """
    count = len(originals)
    picks = np.column_stack([originals, rng.integers(rows.shape[0], size=(count, STRANGERS))])
    shares = np.ones(picks.shape, np.float32)
    shares[:, 1:] = rng.random((count, 1), np.float32) * (mixing / STRANGERS**0.5)
    starts = np.arange(count + 1, dtype=np.int32) * picks.shape[1]
    copies = (
        sparse.csr_array((shares.ravel(), picks.ravel().astype(np.int32), starts), (count, rows.shape[0]))
        @ rows
    )
    rates = rng.random(count, np.float32) * masking
    lengths = row_norms(rows[originals])
    if isinstance(copies, np.ndarray):
        copies *= rng.random(copies.shape, np.float32) >= rates[:, None]
        copies *= (lengths / row_norms(copies).clip(min=1e-12))[:, None]
    else:
        copies.data *= rng.random(copies.nnz, np.float32) >= rates.repeat(np.diff(copies.indptr))
        copies.eliminate_zeros()
        copies.data *= (lengths / row_norms(copies).clip(min=1e-12)).repeat(np.diff(copies.indptr))
    return copies


def trial_copies(features: Rows, rng: np.random.Generator) -> Rows:
    """A noisy copy of each row, in the features' own units, so that any model can be tried on them."""
    originals, masking, mixing = np.arange(features.shape[0]), 0.5, 1.0
    if mostly_zero(features):
        counts: sparse.csr_array = noisy_copies(
            sparse.csr_array(features, dtype=np.float64), originals, masking, mixing, rng
        )
        counts.data.clip(-LARGEST, LARGEST, out=counts.data)
        return counts
    values = dense(features).astype(np.float64)
    centre, spread = values.mean(axis=0), values.std(axis=0)
    standard = (values - centre) / np.where(spread > 0, spread, 1)
    return (noisy_copies(standard, originals, masking, mixing, rng) * spread + centre).clip(-LARGEST, LARGEST)
