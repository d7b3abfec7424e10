"""Reshaping fine communities for routing: like features together, and sought-after entities in small ones."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from snapstream.progress import track
from trainer.numerics.rows import membership

# Votes. All of an entity's neighbours have one between them.
CROWDING = 0.25
"""Against a community, for each mean size that it holds."""
LINKING = 2.0
"""For each nat by which a community's members are linked to as the entity is, over the mean degree."""
LOYALTY = 0.25
"""For the teacher's choice, if it saw edges and so knew more than the features say."""
INERTIA = 0.3
"""For the community that an entity has under the live model, since each move is a write."""

_ROUNDS = 6
_TURNS = 16  # A few entities move at a time: all at once, neighbours would swap places for ever.
_PRIOR_MEMBERS = 4


def settle(
    taught: np.ndarray,
    count: int,
    neighbours: sparse.csr_array,
    relations: Mapping[str, sparse.coo_array],
    rng: np.random.Generator,
    carried_over: bool = False,
) -> np.ndarray:
    """Moves each entity, again and again, to the community with the most votes. None is left empty."""
    mutual = ((neighbours + neighbours.T) / 2).tocsr()
    suitors = _suitors(taught, count, relations)
    settled, loyalty = taught.copy(), LOYALTY * bool(suitors.nnz) + INERTIA * carried_over
    for _ in track(range(_ROUNDS), "Settling communities", _ROUNDS):
        for movers in np.array_split(rng.permutation(len(settled)), _TURNS):
            others = membership(settled, count)
            votes = (mutual[movers] @ others).toarray()
            others.data[movers] = 0  # No entity vouches for its own place.
            sizes = others.sum(axis=0)
            votes -= CROWDING * count / len(settled) * sizes
            if suitors.nnz:
                votes += LINKING * _link_fit(suitors, movers, others)
            votes[np.arange(len(movers)), taught[movers]] += loyalty
            settled[movers] = np.where(sizes[settled[movers]] > 0, votes.argmax(axis=1), settled[movers])
    return settled


def _suitors(taught: np.ndarray, count: int, relations: Mapping[str, sparse.coo_array]) -> sparse.csr_array:
    """Entities x (kinds of link x communities): how many links of that kind come to it from there."""
    blocks = [sparse.coo_array((len(taught), 0), dtype=np.float32)]
    for edges in relations.values():
        for near, far in (edges.coords, edges.coords[::-1]):
            links = sparse.csr_array((edges.data, (far, taught[near])), (len(taught), count))
            blocks.append(links.tocoo())
    return sparse.hstack(blocks, format="csr")


def _link_fit(suitors: sparse.csr_array, movers: np.ndarray, others: sparse.csr_array) -> np.ndarray:
    """The Poisson log-likelihood of each mover's suitors, at the rates of each community's other members.

    It is not corrected for degree, on purpose: a link route to a few hubs finds much and costs little.
    """
    usual = suitors.sum(axis=0) / suitors.shape[0]
    seen = (suitors.T @ others).tocsr()
    weights = others.sum(axis=0) + _PRIOR_MEMBERS
    expected = (seen.sum(axis=0) + _PRIOR_MEMBERS * usual.sum()) / weights
    seen.data = np.log1p(seen.data / (_PRIOR_MEMBERS * usual.repeat(np.diff(seen.indptr))))
    own = suitors[movers]
    return ((own @ seen).toarray() - np.outer(own.sum(axis=1), np.log(weights)) - expected) / usual.sum()
