"""Adaptive preprocessing: each relation becomes a view that keeps an entity's most similar neighbours."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize

from trainer.graph.graph import Graph

# Attention is quadratic in an entity's views, and a knowledge graph has hundreds of relations.
MAX_VIEWS_AN_ENTITY = 6


@dataclass(frozen=True)
class Views:
    """Each entity has a few slots, one for each view in which it has neighbours."""

    own: np.ndarray
    """Entities x features, at unit length."""
    relation: np.ndarray
    """Entities x slots: the index of the slot's relation, or -1 for an empty slot."""
    hops: np.ndarray
    """Entities x slots x features: the view's graph convolutions of the features, side by side."""
    neighbours: sparse.csr_array
    """A row for each slot of each entity, with the neighbours that were kept."""

    def sample_pairs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Entities above, and a kept neighbour of each below. With no edges at all, each is its own."""
        if not len(self._filled_slots):
            return np.tile(rng.choice(len(self.own), min(count, len(self.own)), replace=False), (2, 1))
        slots = rng.choice(self._filled_slots, min(count, len(self._filled_slots)), replace=False)
        places = rng.integers(self.neighbours.indptr[slots], self.neighbours.indptr[slots + 1])
        return np.stack([slots // self.relation.shape[1], self.neighbours.indices[places]])

    @cached_property
    def _filled_slots(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.neighbours.indptr))


def build_views(graph: Graph, vectors: np.ndarray, keep: int, hops: int) -> Views:
    entities, width = vectors.shape
    relation = _busiest_relations(graph)
    slots = relation.shape[1]
    convolved = np.zeros((entities, slots, hops, width), dtype=np.float32)
    rows, columns = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for index, edges in enumerate(graph.relations.values()):
        members, links = _undirected(edges)
        if not len(members):
            continue
        signal = vectors[members]
        kept = most_similar(links, signal, keep)
        inside, slot = np.nonzero(relation[members] == index)
        mean = normalize(kept + sparse.eye_array(len(members), dtype=np.float32), "l1")
        for hop in range(hops):
            signal = mean @ signal
            convolved[members[inside], slot, hop] = signal[inside]
        pairs = kept[inside].tocoo()
        rows.append((members[inside] * slots + slot)[pairs.row])
        columns.append(members[pairs.col])
    alone = (relation < 0).all(axis=1)
    if not alone.all():  # As in any GCN, an isolated entity has its self-loop: here in the commonest view.
        relation[alone, 0] = np.bincount(relation[relation >= 0]).argmax()
        convolved[alone, 0] = vectors[alone, None]
    ends = np.concatenate(rows), np.concatenate(columns)
    neighbours = sparse.csr_array((np.ones(len(ends[0]), bool), ends), (entities * slots, entities))
    return Views(vectors, relation, convolved.reshape(entities, slots, -1), neighbours)


def most_similar(links: sparse.csr_array, vectors: np.ndarray, keep: int) -> sparse.csr_array:
    """In each row, the `keep` links whose unit vectors have the highest cosine."""
    dense = torch.from_numpy(vectors)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Sparse tensors are "in beta".
        pattern = torch.sparse_csr_tensor(
            torch.from_numpy(links.indptr).long(),
            torch.from_numpy(links.indices).long(),
            torch.zeros(links.nnz),
            links.shape,
        )
        cosines = torch.sparse.sampled_addmm(pattern, dense, dense.T).values().numpy()
    rows = np.repeat(np.arange(links.shape[0]), np.diff(links.indptr))
    best_first = np.argsort(4.0 * rows - cosines)  # Cosines span less than 4, so rows stay apart.
    kept = best_first[np.arange(links.nnz) - links.indptr[rows] < keep]
    return sparse.csr_array((np.ones(len(kept), np.float32), (rows[kept], links.indices[kept])), links.shape)


def _undirected(edges: sparse.coo_array) -> tuple[np.ndarray, sparse.csr_array]:
    """The entities that have neighbours, and the links among them, both ways and without loops."""
    proper = edges.row != edges.col
    sources, targets = edges.row[proper], edges.col[proper]
    linked = np.zeros(edges.shape[0], dtype=bool)
    linked[sources] = linked[targets] = True
    members, places = np.flatnonzero(linked), np.cumsum(linked, dtype=np.int32) - 1
    links = sparse.csr_array(
        (np.ones(len(sources), bool), (places[sources], places[targets])), (len(members), len(members))
    )
    return members, links + links.T


def _busiest_relations(graph: Graph) -> np.ndarray:
    """For each entity, the relations in which it has the most edges."""
    shape = len(graph), min(max(len(graph.relations), 1), MAX_VIEWS_AN_ENTITY)
    relation, busy = np.full(shape, -1), np.zeros(shape, dtype=np.int64)
    for index, edges in enumerate(graph.relations.values()):
        proper = edges.row != edges.col
        degrees = np.bincount(np.concatenate([edges.row[proper], edges.col[proper]]), minlength=len(graph))
        members = np.flatnonzero(degrees)
        slots = busy[members].argmin(axis=1)
        busier = degrees[members] > busy[members, slots]
        members, slots = members[busier], slots[busier]
        relation[members, slots], busy[members, slots] = index, degrees[members]
    return relation
