"""Ridge regression that knows how much it explains."""

import numpy as np
from sklearn.linear_model import RidgeCV

from trainer.teachers.auto.arrays import TINY

_PENALTIES = np.array([0.3, 1, 3, 10, 30, 100])


def fit_ridge(inputs: np.ndarray, wanted: np.ndarray) -> tuple[RidgeCV, float]:
    """The regression, and the share of the variance that it explains on rows left out of its fit."""
    scale = float(inputs.var(axis=0).mean()) * len(inputs) + TINY
    ridge = RidgeCV(_PENALTIES * scale).fit(inputs, wanted)
    variance = float(wanted.var(axis=0).mean())
    return ridge, max(0.0, (variance + float(ridge.best_score_)) / (variance + TINY))
