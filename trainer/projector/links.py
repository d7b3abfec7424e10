"""Counting where the link partners of each community live."""

import numpy as np
from scipy import sparse

from snapstream.model.links import Links
from trainer.graph.graph import Graph


def count_links(graph: Graph, homes: np.ndarray, count: int) -> Links:
    tables = [sparse.csr_array((0, count), dtype=np.float32)]
    for edges in graph.relations.values():
        table = sparse.coo_array(
            (np.ones(edges.nnz, np.float32), (homes[edges.row], homes[edges.col])), (count, count)
        )
        tables += [table.tocsr(), table.T.tocsr()]
    rates = np.array([table.sum(axis=1) for table in tables[1:]], np.float32).reshape(-1, count).T
    background = np.array(
        [table.sum(axis=0) / (1 + table.sum()) for table in tables[1:]], np.float32
    ).reshape(-1, count)
    return Links(rates, sparse.vstack(tables, format="csr"), background)
