"""A part of a large graph that is still a graph: random entities, and their neighbourhoods ring by ring."""

import numpy as np

from trainer.graph.graph import Graph

MOST_ENTITIES = 400_000
"""Nothing is learnt from more, which bounds the memory that training needs besides the graph."""
_SEED_SHARE = 1 / 16


def part_to_learn_from(
    graph: Graph, rng: np.random.Generator, wanted: np.ndarray | None = None
) -> tuple[np.ndarray, Graph]:
    """Its rows, and the part itself, which weighs the fields of records as the whole does."""
    if len(graph) <= MOST_ENTITIES:
        return np.arange(len(graph)), graph
    rows = sample_with_neighbours(graph, MOST_ENTITIES, rng, wanted)
    part = graph.subgraph(rows)
    part.featuriser = graph.featuriser
    return rows, part


def sample_with_neighbours(
    graph: Graph, most: int, rng: np.random.Generator, wanted: np.ndarray | None = None
) -> np.ndarray:
    """So many rows, in order. The `wanted` ones come first, and fill half of the room at most.

    A uniform sample of a tenth of the entities would keep only a hundredth of the edges.
    """
    order = rng.permutation(len(graph)).astype(np.int32)
    linked, taken = np.zeros((2, len(graph)), bool)
    for edges in graph.relations.values():
        linked[edges.row] = linked[edges.col] = True
    # No ring reaches an entity without edges, so those get their share at once.
    ring = order[:0] if wanted is None else rng.permutation(wanted)[: most // 2]
    taken[order[: most - len(ring)]] = True
    taken &= ~linked
    while room := most - np.count_nonzero(taken):
        if not len(ring):
            left = order[~taken[order]]
            ring = (left[linked[left]] if linked[left].any() else left)[: int(_SEED_SHARE * most) + 1]
        ring = ring[~taken[ring]][:room]
        taken[ring] = True
        ring = _next_ring(graph, ring, taken) if len(ring) < room else ring[:0]
    return np.flatnonzero(taken)


def _next_ring(graph: Graph, ring: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """In the order of those that they neighbour, so that its first part holds whole neighbourhoods."""
    places = np.full(len(graph), len(ring), np.int32)
    places[ring] = np.arange(len(ring))
    reached_from = np.full(len(graph), len(ring), np.int32)
    for edges in graph.relations.values():
        for near, far in (edges.coords, edges.coords[::-1]):
            leaving = np.flatnonzero(places[near] < len(ring))
            np.minimum.at(reached_from, far[leaving], places[near[leaving]])
    found = np.flatnonzero((reached_from < len(ring)) & ~taken)
    # A ring that hardly grows, as along a chain, would take a pass over all edges for each few entities.
    return found[np.argsort(reached_from[found], kind="stable")] if 4 * len(found) > len(ring) else found[:0]
