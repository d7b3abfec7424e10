"""Splits a graph into known entities and arrivals."""

import numpy as np

from snapstream.errors import InputError
from trainer.graph.graph import Graph


def hold_out(graph: Graph, seed: int, share: float = 0.2) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph without a random share of its entities and their edges, its rows, and the rows left out."""
    count = round(share * len(graph))
    if not 0 < count < len(graph):
        raise InputError(
            f"A share of {share} cannot be held out of {len(graph)} entities; use a larger graph."
        )
    shuffled = np.random.default_rng(seed).permutation(len(graph))
    known, held = np.sort(shuffled[count:]), np.sort(shuffled[:count])
    return graph.subgraph(known), known, held
