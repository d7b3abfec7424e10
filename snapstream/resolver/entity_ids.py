"""Entity ids that last through merges and splits."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np


def stable_ids(
    clusters: np.ndarray,
    entities: Sequence[str | None],
    oldest_first: Sequence[int],
    new_ids: Callable[[list[int]], list[str]],
) -> list[str]:
    """Each record's entity id, given its cluster and the entity that it had, if any.

    The larger entity keeps its id in a merge, the largest part in a split, and the older on a tie. All live
    records of those entities must be given. `new_ids` makes an id from each further cluster's oldest record;
    it must not return one that is in use.
    """
    cluster_of = clusters.tolist()
    oldest: dict[int, int] = {}
    shares: dict[tuple[int, str], int] = defaultdict(int)
    for place in oldest_first:
        oldest.setdefault(cluster_of[place], place)
        if entity := entities[place]:
            shares[cluster_of[place], entity] -= 1

    kept: dict[int, str] = {}
    taken = set()
    for cluster, entity in sorted(shares, key=shares.__getitem__):
        if cluster not in kept and entity not in taken:
            kept[cluster] = entity
            taken.add(entity)
    further = [cluster for cluster in oldest if cluster not in kept]
    kept.update(zip(further, new_ids([oldest[cluster] for cluster in further]), strict=True))
    return [kept[cluster] for cluster in cluster_of]
