"""A real graph, copied up to a larger size."""

import numpy as np
from scipy import sparse

from trainer import Graph
from trainer.graph.edges import edge_matrix

DROPPED = 0.1


def copied(graph: Graph, labels: np.ndarray, entities: int, seed: int) -> tuple[Graph, np.ndarray]:
    """Each edge joins randomly paired copies of its ends, and each copy lacks a tenth of its words."""
    rng, size = np.random.default_rng(seed), len(graph)
    copies = -(-entities // size)
    originals = np.tile(np.arange(size), copies)
    features = sparse.csr_array(graph.features)[originals]
    features.data *= rng.random(features.nnz, np.float32) >= DROPPED
    features.eliminate_zeros()
    relations = {}
    for name, edges in graph.relations.items():
        # An edge that goes both ways still does.
        lesser, greater = np.sort(edges.coords, axis=0).astype(np.int64)
        pairs, pair = np.unique(lesser * size + greater, return_inverse=True)
        own = np.tile(np.arange(copies), (len(pairs), 1))
        ends = own[pair], rng.permuted(own, axis=1)[pair]
        sources, targets = (
            (np.where((end == lesser)[:, None], *ends) * size + end[:, None]).ravel() for end in edges.coords
        )
        relations[name] = edge_matrix(sources, targets, len(originals))
    return Graph(features, relations), labels[originals]
