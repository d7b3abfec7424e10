"""Relations from a table of edges."""

from pathlib import Path

import numpy as np
from scipy import sparse

from snapstream.files.edges import EdgeTable
from snapstream.files.ids import Ids, rows_of_known


def edge_matrix(sources: np.ndarray, targets: np.ndarray, entities: int) -> sparse.coo_array:
    ones = np.broadcast_to(np.float32(1), len(sources))  # Written out, they would be a third of the memory.
    return sparse.coo_array((ones, (sources, targets)), (entities, entities))


def read_edges(path: Path, ids: Ids) -> dict[str, sparse.coo_array]:
    edges = EdgeTable(path)
    # Each look-up indexes all the ids, so it must serve several times as many edges.
    parts = [
        (*(rows_of_known(ids, edges.table, text, first_row) for text in ends), kinds)
        for first_row, ends, kinds in edges.groups(2 * len(ids))
    ]
    if not parts:
        return {}
    sources, targets, kinds = map(np.concatenate, zip(*parts, strict=True))
    # numpy sorts 16-bit keys in linear time.
    order = np.argsort(kinds.astype(np.min_scalar_type(len(edges.relations))), kind="stable")
    by_relation = np.split(order, np.cumsum(np.bincount(kinds))[:-1])
    return {
        name: edge_matrix(sources[rows], targets[rows], len(ids))
        for name, rows in zip(edges.relations, by_relation, strict=True)
    }
