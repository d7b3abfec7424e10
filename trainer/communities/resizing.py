"""Changing the number of communities so that ids last: large ones split, or the last ones dissolve."""

import heapq

import numpy as np

from snapstream.model.rows import Rows, chunks, dense
from trainer.numerics.geometry import community_means, main_axis, squared_distances
from trainer.numerics.rows import CHUNK

_ROUNDS = 3


def resized(old: np.ndarray, count: int, points: Rows, rng: np.random.Generator) -> np.ndarray:
    """Communities below `count` for entities that lie at these points and live in the `old` ones."""
    communities = old.copy()
    homeless, staying = np.flatnonzero(old >= count), np.flatnonzero(old < count)
    if len(homeless):
        hosts, places = np.unique(old[staying], return_inverse=True)
        communities[homeless] = 0
        if len(hosts):
            means = community_means(points[staying], places, len(hosts))
            for _, part in chunks(homeless, CHUNK):
                communities[part] = hosts[squared_distances(points[part], means).argmin(axis=1)]
    sizes = np.bincount(communities, minlength=count)
    members = np.split(np.argsort(communities, kind="stable"), np.cumsum(sizes)[:-1])
    largest = sorted((-size, community) for community, size in enumerate(sizes.tolist()) if size > 1)
    free = np.flatnonzero(sizes == 0).tolist()
    while free and largest:
        _, parent = heapq.heappop(largest)
        rows = members[parent]
        leaving = _smaller_half(points[rows], rng)
        if leaving.any():
            child = free.pop(0)
            members[parent], members[child] = rows[~leaving], rows[leaving]
            communities[members[child]] = child
            for community in (parent, child):
                heapq.heappush(largest, (-len(members[community]), community))
    return communities


def _smaller_half(points: Rows, rng: np.random.Generator) -> np.ndarray:
    """By 2-means, from a cut across the main axis. Identical points give no half."""
    along = points @ main_axis(points, rng)
    side = along > along.mean() + 1e-6
    for _ in range(_ROUNDS):
        if side.all() or not side.any():
            break
        means = dense(community_means(points, side.astype(np.int32), 2))
        side = points @ (means[1] - means[0]) > np.diff(np.square(means).sum(axis=1)) / 2
    return side if 2 * side.sum() <= len(side) else ~side
