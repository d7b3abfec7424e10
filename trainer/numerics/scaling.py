"""Choosing the feature scaling from a sample of the known entities."""

import numpy as np
from scipy import sparse

from snapstream.model.rows import Rows, dense
from snapstream.model.scaling import LARGEST, Scaling, damp

_HEAVY_TAIL = 20  # A column's kurtosis; a normal one has 3.


def mostly_zero(rows: Rows) -> bool:
    return bool((rows != 0).sum() < 0.5 * rows.shape[0] * rows.shape[1])


def fit_scaling(rows: Rows) -> Scaling:
    """Mostly zero features get log and idf, and others are standardised, however they are stored."""
    if mostly_zero(rows):
        return _count_scaling(sparse.csr_array(rows))
    values = dense(rows).astype(np.float64)
    squares = np.square(values - values.mean(axis=0))
    log = bool((np.square(squares).mean(axis=0) > _HEAVY_TAIL * np.square(squares.mean(axis=0))).any())
    if log:
        values = damp(values)
    centre, spread = values.mean(axis=0), values.std(axis=0)
    varied = spread > 1e-6 * np.abs(centre)  # Less is rounding, and a constant column says nothing.
    weight = np.divide(1, spread * np.sqrt(varied.sum()), out=np.zeros_like(spread), where=varied)
    return Scaling(log, centre.astype(np.float32), weight.clip(max=LARGEST).astype(np.float32))


def scale(scaling: Scaling, rows: Rows) -> Rows:
    """Scaled rows to learn from: sparse if the scaling keeps zeros, so that storage changes no result."""
    if scaling.centred or not scaling.log:
        return scaling.apply(dense(rows))
    return scaling.apply(sparse.csr_array(rows))


def _count_scaling(rows: sparse.csr_array) -> Scaling:
    count, width = rows.shape
    users = np.bincount(rows.indices[rows.data != 0], minlength=width)
    weight = 1 + np.log((1 + count) / (1 + users))
    typical_length = np.sqrt(np.square(damp(rows.data) * weight[rows.indices]).sum() / count)
    weight = (weight / (typical_length or 1)).clip(max=LARGEST)
    return Scaling(True, np.zeros(width, np.float32), weight.astype(np.float32))
