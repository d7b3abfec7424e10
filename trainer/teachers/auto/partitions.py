"""Starting, combining and mending partitions."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from trainer.numerics.geometry import community_means
from trainer.numerics.rows import new_seed, sample_rows
from trainer.teachers.auto.arrays import leading, unit

_LANDMARKS = 4_000
_NEAREST = 20


def spectral_points(points: np.ndarray, count: int, copies: float, rng: np.random.Generator) -> np.ndarray:
    """Coordinates in which points that share nearest neighbours lie together, whatever shape they form."""
    # With more landmarks than different entities, a point's nearest would all be its own copies.
    landmarks = points[
        sample_rows(len(points), min(_LANDMARKS, max(round(len(points) / copies), 40 * count)), rng)
    ]
    nearest = int(np.clip(len(landmarks) // (2 * count), 1, _NEAREST))
    near = sparse.csr_array(
        NearestNeighbors(n_neighbors=nearest, algorithm="brute").fit(landmarks).kneighbors_graph(points),
        dtype=np.float32,
    )
    near = near @ sparse.diags_array(near.sum(axis=0).clip(1) ** -0.5)
    return unit(
        randomized_svd(near, count, n_oversamples=10 + count, n_iter=20, random_state=new_seed(rng))[0]
    )


def consensus(runs: list[np.ndarray]) -> np.ndarray:
    """The mean of several runs' beliefs, with communities paired up so that the mean is most decided."""

    def mean_around(reference: np.ndarray) -> np.ndarray:
        pairings = (linear_sum_assignment(reference.T @ run, maximize=True)[1] for run in runs)
        return np.mean([run[:, pairing] for run, pairing in zip(runs, pairings, strict=True)], axis=0)

    return max((mean_around(mean_around(run)) for run in runs), key=lambda mean: np.square(mean).sum())


def merge_and_split(communities: np.ndarray, points: np.ndarray, count: int) -> None:
    """In place, merges two like communities and halves a mixed one, wherever the squared error falls."""
    sizes = np.bincount(communities, minlength=count)
    members = np.split(np.argsort(communities, kind="stable"), np.cumsum(sizes)[:-1])
    costs = euclidean_distances(community_means(points, communities, count), squared=True)
    costs *= np.outer(sizes, sizes) / np.add.outer(sizes, sizes).clip(1)
    np.fill_diagonal(costs, np.inf)
    along = [leading(points[rows], 1)[:, 0] if len(rows) else np.zeros(0) for rows in members]
    gains = np.array([np.abs(offsets).sum() ** 2 / max(1, len(offsets)) for offsets in along])
    for retired in np.argsort(costs.min(axis=1), kind="stable"):
        host, mixed = costs[retired].argmin(), gains.argmax()
        if gains[mixed] > costs[retired, host] and mixed not in (retired, host):
            communities[members[retired]] = host
            communities[members[mixed][along[mixed] > 0]] = retired
            touched = [retired, host, mixed]
            gains[touched], costs[touched], costs[:, touched] = 0, np.inf, np.inf


def fill_empty(communities: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Gives each empty community the outermost member of the largest one."""
    communities = communities.astype(np.int64)
    for empty in np.flatnonzero(np.bincount(communities, minlength=count) == 0):
        members = np.flatnonzero(communities == np.bincount(communities).argmax())
        offsets = points[members] - points[members].mean(axis=0)
        communities[members[np.square(offsets).sum(axis=1).argmax()]] = empty
    return communities
