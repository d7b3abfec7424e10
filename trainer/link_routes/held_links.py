"""Links that a model has not seen, and whether its routes find them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from snapstream.model import Model
from snapstream.model.rows import Rows
from trainer.graph.graph import Graph
from trainer.numerics.rows import shares_of


class HeldLinks(NamedTuple):
    """Edges between arrivals and known entities."""

    arrivals: np.ndarray
    kinds: np.ndarray
    """2 x the relation's index in the graph, plus 1 where the arrival is the edge's target."""
    partners: np.ndarray


def held_links(graph: Graph, known: np.ndarray, held: np.ndarray) -> HeldLinks:
    """The edges, in either direction, from the `held` rows to the `known` rows, numbered within each."""
    arrival, partner = np.full((2, len(graph)), -1)
    arrival[held], partner[known] = np.arange(len(held)), np.arange(len(known))
    found = [np.empty((3, 0), int)]
    for index, edges in enumerate(graph.relations.values()):
        for kind, (near, far) in enumerate((edges.coords, edges.coords[::-1]), start=2 * index):
            crossing = (arrival[near] >= 0) & (partner[far] >= 0)
            found.append(
                np.stack([arrival[near[crossing]], np.full(crossing.sum(), kind), partner[far[crossing]]])
            )
    return HeldLinks(*np.concatenate(found, axis=1))


def from_both_ends(relations: Iterable[sparse.coo_array]) -> HeldLinks:
    """Each edge twice, with either end as the arrival."""
    ends = [
        np.stack([near, np.full(len(near), kind), far])
        for index, edges in enumerate(relations)
        for kind, (near, far) in enumerate((edges.coords, edges.coords[::-1]), start=2 * index)
    ]
    return HeldLinks(*np.concatenate(ends, axis=1))


def link_outcomes(
    model: Model, relations: Sequence[str], homes: np.ndarray, arrivals: Rows, links: HeldLinks, budget: float
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each link is found, and for what share. One of a relation that the model lacks is missed."""
    shares = shares_of(homes, model.communities)
    found, spent = np.zeros(len(links.kinds), bool), np.zeros(len(links.kinds))
    for kind, chosen in _by_kind(links):
        if relations[kind // 2] in model.relations:
            rows, places = np.unique(links.arrivals[chosen], return_inverse=True)
            routes = model.lp_routes(arrivals[rows], relations[kind // 2], bool(kind % 2), budget)
            found[chosen] = routes[places, homes[links.partners[chosen]]]
            spent[chosen] = (routes @ shares)[places]
    return found, spent


def _by_kind(links: HeldLinks) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(links.kinds, kind="stable")
    kinds, starts = np.unique(links.kinds[order], return_index=True)
    return zip(kinds.tolist(), np.split(order, starts[1:]), strict=False)
