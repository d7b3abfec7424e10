"""Keeping every community small enough to bound a consumer's work."""

from dataclasses import replace

import numpy as np

from snapstream.model.projector import Projector
from snapstream.model.rows import Rows, chunks
from snapstream.model.scaling import Scaling
from trainer.numerics.geometry import community_means, main_axis, squared_distances
from trainer.numerics.rows import CHUNK, sample_rows
from trainer.numerics.scaling import scale

LIMIT = 5
"""No community holds over this many times the mean, short of identical rows."""
_AIM = 4.5  # Under the limit, since some of the work is done on a sample.


def split_crowds(
    communities: np.ndarray, count: int, features: Rows, scaling: Scaling, rng: np.random.Generator
) -> np.ndarray:
    """Halves each oversized community. The smallest gives up its id, and joins the one most like it."""
    communities = communities.copy()
    indivisible = np.zeros(count, bool)
    for _ in range(count):
        sizes = np.bincount(communities, minlength=count)
        crowd, smallest = np.where(indivisible, 0, sizes).argmax(), sizes.argmin()
        if indivisible[crowd] or sizes[crowd] <= _AIM * sizes.mean():
            break
        members = np.flatnonzero(communities == crowd)
        leaving = _far_half(features, members, scaling, rng)
        if not leaving.any():
            indivisible[crowd] = True
            continue
        if sizes[smallest]:
            displaced = np.flatnonzero(communities == smallest)
            communities[displaced] = _most_alike(displaced, communities, features, scaling, rng)
        communities[members[leaving]] = smallest
    return communities


def hold_balance(projector: Projector, embeddings: np.ndarray) -> Projector:
    """Lowers the offset of each community that draws too many of these entities, until enough have left."""
    count = len(projector.offsets)
    room = max(1, int(_AIM * len(embeddings) / count))
    projector = replace(projector, offsets=projector.offsets.copy())
    homes = homes_of(projector, embeddings)
    for _ in range(50):
        before = homes.copy()
        for crowd in np.flatnonzero(np.bincount(homes) > room):
            members = np.flatnonzero(homes == crowd)
            leads = np.sort(
                np.concatenate([_leads(projector, part) for _, part in chunks(embeddings[members], CHUNK)])
            )
            # Identical rows can only leave together, so those level with the last to stay all stay.
            last = leads[-int(0.95 * room) or -1]
            leaving = leads[leads < last - 1e-5]
            if len(leaving):
                projector.offsets[crowd] -= (leaving[-1] + last) / 2
                homes[members] = homes_of(projector, embeddings[members])
        if (homes == before).all():
            break
    return projector


def homes_of(projector: Projector, embeddings: np.ndarray) -> np.ndarray:
    return np.concatenate([projector.score(part).argmax(axis=1) for _, part in chunks(embeddings, CHUNK)])


def _leads(projector: Projector, embeddings: np.ndarray) -> np.ndarray:
    """How far each entity's best score is ahead of its second."""
    second, best = np.partition(projector.score(embeddings), -2, axis=1)[:, -2:].T
    return best - second


def _far_half(features: Rows, members: np.ndarray, scaling: Scaling, rng: np.random.Generator) -> np.ndarray:
    axis = main_axis(scale(scaling, features[members[sample_rows(len(members), CHUNK, rng)]]), rng)
    along = np.concatenate([scale(scaling, features[part]) @ axis for _, part in chunks(members, CHUNK)])
    middle = np.median(along)
    return max(along > middle + 1e-6, along < middle - 1e-6, key=np.count_nonzero)


def _most_alike(
    displaced: np.ndarray, communities: np.ndarray, features: Rows, scaling: Scaling, rng: np.random.Generator
) -> int:
    others = sample_rows(len(communities), CHUNK, rng)
    others = others[communities[others] != communities[displaced[0]]]
    hosts, places = np.unique(communities[others], return_inverse=True)
    means = community_means(scale(scaling, features[others]), places, len(hosts))
    return int(hosts[squared_distances(scale(scaling, features[displaced]), means).sum(axis=0).argmin()])
