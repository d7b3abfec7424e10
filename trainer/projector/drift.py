"""Whether recent arrivals still look like the entities that the model was trained on."""

from typing import Any

import numpy as np

from snapstream.model import Model
from snapstream.model.parts import Profile
from snapstream.model.rows import Rows, as_rows, chunks, dense
from trainer.projector.geometry import main_axis
from trainer.rows import sample_rows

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
    rows = as_rows(recent_features, model.width)
    count = rows.shape[0]
    if count < LEAST_ARRIVALS:
        return 0.0
    total = sum(model.scaling.apply(chunk).sum(axis=0, dtype=np.float64) for _, chunk in chunks(rows, 1024))
    trace, norm, largest = map(float, model.profile.spread)
    chance = (trace + _DOUBT * np.sqrt(2) * norm) * (1 / count + 1 / model.profile.sampled)
    shift = np.square(total / count - model.profile.mean).sum()
    return float(np.sqrt(max(shift - chance, 0) / max(largest, 1e-9)))


def profile_of(scaled: Rows, rng: np.random.Generator) -> Profile:
    rows = scaled[sample_rows(scaled.shape[0], 1000, rng)]
    products = dense(rows @ rows.T).astype(np.float64)
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    trace = max(products.diagonal().mean(), 0)
    np.fill_diagonal(products, 0)
    spread = trace, np.sqrt(np.square(products).mean()), np.var(rows @ main_axis(rows, rng))
    mean = scaled.sum(axis=0, dtype=np.float64) / scaled.shape[0]
    return Profile(mean.astype(np.float32), np.array(spread, np.float32), scaled.shape[0])
