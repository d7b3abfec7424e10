"""Ridge regression that knows how much it explains. scikit-learn's RidgeCV takes several times as long."""

from dataclasses import dataclass

import numpy as np

from trainer.teachers.auto.arrays import TINY, principal_axes

_PENALTIES = np.array([0.3, 1, 3, 10, 30, 100], dtype=np.float32)


@dataclass(frozen=True)
class Ridge:
    slopes: np.ndarray
    intercept: np.ndarray
    explained: float
    """The share of the variance explained on new rows, by generalised cross-validation."""

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.slopes + self.intercept


def fit_ridge(inputs: np.ndarray, wanted: np.ndarray) -> Ridge:
    """Both are matrices, with two rows or more. The penalty is the one that explains most."""
    total, mean = len(inputs), wanted.mean(axis=0)
    variances, axes = principal_axes(inputs)
    covariances = axes.T @ (inputs.T @ (wanted - mean)) / total
    inverses = 1 / (variances + _PENALTIES[:, None] * variances.mean() + TINY)
    shrinkages = variances * inverses
    variance = wanted.var(axis=0).sum() + TINY
    errors = variance - (inverses * (2 - shrinkages)) @ np.square(covariances).sum(axis=1)
    errors /= np.square(1 - (shrinkages.sum(axis=1) + 1) / total) + TINY
    best = errors.argmin()
    slopes = axes @ (covariances * inverses[best, :, None])
    return Ridge(slopes, mean - inputs.mean(axis=0) @ slopes, max(0.0, float(1 - errors[best] / variance)))
