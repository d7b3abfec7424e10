"""k-means that scales to many points and many communities."""

import warnings

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from trainer.numerics.rows import new_seed, sample_rows

_SAMPLE = 20_000


def k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Fitted on a sample. Where few points differ, some communities stay empty."""
    seen = points[sample_rows(len(points), max(_SAMPLE, 128 * count), rng)]

    def seeding(rows: np.ndarray, count: int, random_state: np.random.RandomState) -> np.ndarray:
        # Slower than all the iterations together, so it reads fewer rows.
        some = rows[sample_rows(len(rows), max(_SAMPLE, 32 * count), rng)]
        return kmeans_plusplus(some, count, random_state=random_state)[0]

    method = KMeans(
        count, init=seeding, n_init=3 if count <= 16 else 1, max_iter=50, random_state=new_seed(rng)
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return method.fit(seen).predict(points)
