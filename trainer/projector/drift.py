"""Whether recent arrivals still look like the entities that the model was trained on."""

from typing import Any

import numpy as np

from snapstream.model import Model
from snapstream.model.rows import chunks

DRIFT_THRESHOLD = 0.25
"""A new class among the arrivals goes over this, and more of the same stays near 0."""
LEAST_ARRIVALS = 50
"""Fewer rows say too little, and their drift is 0."""
_DOUBT = 4  # Standard deviations of sampling noise that are put down to chance.


def drift(model: Model, recent_features: Any) -> float:
    """How far the mean of the scaled features has moved, beyond what chance explains in so few rows.

    The unit is the training rows' standard deviation along their main axis. The projector has no say,
    since it is surer of the rows that it was trained on than of any others.
    """
    rows = model.as_rows(recent_features)
    count = rows.shape[0]
    if count < LEAST_ARRIVALS:
        return 0.0
    total = sum(model.scaling.apply(chunk).sum(axis=0, dtype=np.float64) for _, chunk in chunks(rows, 1024))
    trace, norm, largest = map(float, model.profile.spread)
    chance = (trace + _DOUBT * np.sqrt(2) * norm) * (1 / count + 1 / model.profile.sampled)
    shift = np.square(total / count - model.profile.mean).sum()
    return float(np.sqrt(max(shift - chance, 0) / max(largest, 1e-9)))
