"""Choosing the feature scaling from the known entities."""

import numpy as np

from snapstream.model.rows import Rows, dense
from snapstream.model.scaling import Scaling


def fit_scaling(rows: Rows) -> Scaling:
    count, width = rows.shape
    used = np.asarray((rows != 0).sum(axis=0))
    if used.sum() < 0.5 * count * width:
        weight = np.log((1 + count) / (1 + used)) + 1
        return Scaling(True, np.zeros(width, np.float32), weight.astype(np.float32))
    values = dense(rows).astype(np.float64)
    spread = values.std(axis=0)
    weight = 1 / np.where(spread > 1e-30, spread, np.inf)
    return Scaling(False, values.mean(axis=0).astype(np.float32), weight.astype(np.float32))
