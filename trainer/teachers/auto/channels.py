"""Relations as channels: one for each direction, holding each entity's neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from trainer.graph.graph import Graph

# A sample of this many neighbours says nearly as much as all of a hub's.
_MOST_NEIGHBOURS = 128
# Neighbours are not independent witnesses: any number of them counts for at most this many.
_MOST_VOTES = 8
_MOST_GROUPS = 4


@dataclass(frozen=True)
class Channel:
    relation: str
    inverse: bool
    rows: np.ndarray
    """The entities that have a neighbour here. The other fields have a row for each of these."""
    degrees: np.ndarray
    votes: sparse.csr_array
    """The weight of each neighbour."""


def read_channels(graph: Graph, rng: np.random.Generator) -> list[Channel]:
    """Two channels for a directed relation, one for a symmetric one. Loops are left out."""
    channels = []
    for name, edges in graph.relations.items():
        forward = sparse.csr_array((edges.row != edges.col, edges.coords), shape=edges.shape)
        forward.eliminate_zeros()
        if forward.nnz == 0:
            continue
        channels.append(_channel(name, False, forward, rng))
        backward = forward.T.tocsr()
        if not (
            np.array_equal(forward.indices, backward.indices)
            and np.array_equal(forward.indptr, backward.indptr)
        ):
            channels.append(_channel(name, True, backward, rng))
    return channels


def group_channels(channels: list[Channel]) -> list[list[list[Channel]]]:
    """A few groups, each a list of directions: the largest relations alone, and all others pooled."""
    by_relation: dict[str, list[Channel]] = {}
    for channel in channels:
        by_relation.setdefault(channel.relation, []).append(channel)
    ranked = sorted(by_relation.values(), key=lambda sides: -sum(len(side.rows) for side in sides))
    alone = len(ranked) if len(ranked) <= _MOST_GROUPS else _MOST_GROUPS - 1
    groups = [[[side] for side in sides] for sides in ranked[:alone]]
    if pooled := [side for sides in ranked[alone:] for side in sides]:
        groups.append([pooled])
    return groups


def _channel(name: str, inverse: bool, links: sparse.csr_array, rng: np.random.Generator) -> Channel:
    rows = np.flatnonzero(links.indptr[1:] > links.indptr[:-1]).astype(np.int32)
    starts = links.indptr[rows]
    degrees = links.indptr[rows + 1] - starts
    kept = np.minimum(degrees, _MOST_NEIGHBOURS)
    bounds = np.concatenate([[0], np.cumsum(kept)])
    # One neighbour at random from each of `kept` equal runs of the row.
    ranks, stride = np.arange(bounds[-1]) - np.repeat(bounds[:-1], kept), np.repeat(degrees / kept, kept)
    picks = np.repeat(starts, kept) + rng.integers(
        (ranks * stride).astype(int), ((ranks + 1) * stride).astype(int)
    )
    weights = np.repeat((1 / (1 + (kept - 1) / _MOST_VOTES)).astype(np.float32), kept)
    votes = sparse.csr_array(
        (weights, links.indices[picks], bounds.astype(np.int32)), shape=(len(rows), links.shape[1])
    )
    return Channel(name, inverse, rows, degrees, votes)
