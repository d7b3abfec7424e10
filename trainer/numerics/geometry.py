"""Small pieces of geometry on dense or sparse rows."""

import numpy as np
from sklearn.utils.extmath import row_norms

from snapstream.model.rows import Rows, dense
from trainer.numerics.rows import membership, sample_rows

_AXIS_SAMPLE = 1024


def community_means(rows: Rows, communities: np.ndarray, count: int) -> Rows:
    sizes = np.bincount(communities, minlength=count).clip(min=1)
    return (membership(communities, count).T * (1 / sizes).astype(np.float32)[:, None]).tocsr() @ rows


def squared_distances(rows: Rows, others: Rows) -> np.ndarray:
    distances = dense(rows @ others.T)
    distances *= -2
    distances += row_norms(rows, squared=True)[:, None]
    distances += row_norms(others, squared=True)
    return distances.clip(min=0, out=distances)


def main_axis(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """Roughly the unit direction in which the rows vary most, by power iteration on a sample."""
    rows = rows[sample_rows(rows.shape[0], _AXIS_SAMPLE, rng)]
    axis = rng.standard_normal(rows.shape[1], np.float32)
    for _ in range(15):
        along = rows @ axis
        axis = rows.T @ (along - along.mean())
        axis /= np.linalg.norm(axis) or 1
    return axis
