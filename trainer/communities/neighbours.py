"""Each entity's nearest neighbours by features.

A duplicate resembles its original's neighbours almost as much as the original. So routes find it more often
if neighbours share a community, and if the projector learns where an entity's neighbours live.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax

from snapstream.model.rows import Rows
from trainer.numerics.geometry import main_axis, squared_distances
from trainer.numerics.rows import sample_rows

NEIGHBOURS = 32
BLOCK = 3000
SHARPNESS = 5.0
"""How quickly a neighbour's weight falls with its squared distance, in units of the spacing."""


def community_spacing(scaled: Rows, communities: np.ndarray, rng: np.random.Generator) -> float:
    """The usual distance from an entity to the nearest one of another community, up to 1."""
    picked = sample_rows(len(communities), 1000, rng)
    distances = squared_distances(scaled[picked], scaled[picked])
    distances[communities[picked, None] == communities[picked]] = 1
    return float(np.sqrt(np.median(distances.min(axis=1)).clip(1e-4, 1)))


def find_neighbours(scaled: Rows, spacing: float, rng: np.random.Generator) -> sparse.csr_array:
    """Entities x entities: weights that fall with distance, and add up to 1 in each row.

    A large graph is cut into blocks that are searched apart, so that time grows no faster than the graph.
    """
    count = scaled.shape[0]
    most = min(NEIGHBOURS, count - 1)
    found, weights = np.empty((count, most), np.int32), np.empty((count, most), np.float32)
    for block in _blocks(scaled, np.arange(count), rng):
        distances = squared_distances(scaled[block], scaled[block])
        np.fill_diagonal(distances, np.inf)
        nearest, places = torch.from_numpy(distances).topk(most, largest=False, sorted=False)
        found[block] = block[places.numpy()]
        weights[block] = softmax(nearest.numpy() * (-SHARPNESS / spacing**2), axis=1)
    return sparse.csr_array((weights.ravel(), found.ravel(), np.arange(count + 1) * most), (count, count))


def _blocks(scaled: Rows, members: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(members) <= BLOCK:
        yield members
        return
    rows = scaled[members]
    for half in np.array_split(members[np.argsort(rows @ main_axis(rows, rng), kind="stable")], 2):
        yield from _blocks(scaled, half, rng)
