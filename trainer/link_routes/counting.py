"""Counting where the link partners of each community live."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from snapstream.model import Model
from snapstream.model.links import Links
from snapstream.model.ranking import Costs
from snapstream.progress import track

MAX_ENTRIES = 2_000_000
BACKGROUND = 0.15
"""The weight of an average entity's partners, beside those of the arrival's own communities."""


def recounted(model: Model, relations: Mapping[str, sparse.coo_array], homes: np.ndarray) -> Model:
    """The model with the sizes and link tables of entities that live in those homes."""
    links = count_links(relations, homes, model.communities)
    sizes = np.bincount(homes, minlength=model.communities)
    ranker = model.ranker if tuple(relations) == model.relations else None  # It numbers the relations.
    return replace(model, links=links, sizes=sizes, relations=tuple(relations), ranker=ranker)


def count_links(relations: Mapping[str, sparse.coo_array], homes: np.ndarray, count: int) -> Links:
    """The tables for entities that live in those homes, among `count` communities."""
    sizes = np.bincount(homes, minlength=count)
    shares = Costs(sizes).shares
    kinds = 2 * len(relations)
    rates, background = np.zeros((count, kinds), np.float32), np.zeros((kinds, count), np.float32)
    tables = [sparse.csr_array((0, count), dtype=np.float32)]
    quota = _entries_for_each_kind([min(edges.nnz, count**2) for edges in relations.values()])
    for index, edges in enumerate(track(relations.values(), "Counting links", len(relations))):
        counts = _count_pairs(homes[edges.row], homes[edges.col], count)
        for kind, pairs in enumerate((counts, counts.T), start=2 * index):
            # One more member in each community, who has the links of an average entity.
            rates[:, kind] = (pairs.sum(axis=1) + edges.nnz / len(homes)) / (sizes + 1)
            background[kind] = BACKGROUND * (pairs.sum(axis=0) / shares + 1) / len(homes)
            density = pairs.data / (sizes[pairs.row] + 1) / shares[pairs.col]
            kept = np.argsort(-pairs.data, kind="stable")[:quota]
            places = pairs.row[kept], pairs.col[kept]
            tables.append(sparse.csr_array((density[kept].astype(np.float32), places), (count, count)))
    return Links(rates, sparse.vstack(tables, format="csr"), background)


def _count_pairs(sources: np.ndarray, targets: np.ndarray, count: int) -> sparse.coo_array:
    pairs, counts = np.unique(sources.astype(np.int32) * count + targets, return_counts=True)
    return sparse.coo_array((counts, np.divmod(pairs, count)), (count, count))


def _entries_for_each_kind(needs: list[int]) -> int:
    """The largest quota under which both directions of all relations fit into the table."""
    return bisect_right(
        range(1, MAX_ENTRIES), MAX_ENTRIES, key=lambda most: 2 * np.minimum(needs, most).sum()
    )
