"""A graph, arranged for ranking links to its entities.

A kind of link is a relation and a direction: 2 x the relation's index, plus 1 if inverse. So a link of kind k
from an arrival is one of kind k ^ 1 from its partner. An end is an entity and a kind of link that it has.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from snapstream.linking.neighbours import NeighbourSearch, unit_rows
from snapstream.model import Model
from snapstream.model.rows import Rows, dense
from snapstream.ragged import best_of_each, cells, numbered, owners, places

_CONTEXT_PARTNERS = 6
_DENSE_UP_TO = 1 << 22  # Cells. A dense table is several times quicker to look up.


class LinkIndex:
    """Entities are numbered afresh: those with edges first, by community, then the others, by community.

    Within a community the order is by degree and then by `ties`, so that no answer depends on row order.
    """

    def __init__(
        self,
        model: Model,
        features: Rows,
        homes: np.ndarray,
        relations: Mapping[str, sparse.coo_array],
        ties: np.ndarray,
    ) -> None:
        self.size, self.relations = len(homes), tuple(sorted(relations))
        self.kinds = 2 * len(self.relations)
        near, kinds, far = _both_ways([relations[name] for name in self.relations])
        degree = np.bincount(near, minlength=self.size)
        groups = homes + model.communities * (degree == 0)
        self.given_rows = np.lexsort((ties, -degree, groups))
        self.rows = np.empty(self.size, np.int32)
        self.rows[self.given_rows] = np.arange(self.size)
        near, far = self.rows[near], self.rows[far]
        self.homes, self.degree = homes[self.given_rows], degree[self.given_rows].astype(np.float32)
        self.linked = int(np.count_nonzero(degree))
        self.starts = np.append(0, np.bincount(groups, minlength=2 * model.communities).cumsum())
        """Where each community's entities with edges start, and then each one's others."""

        self.features = unit_rows(model, features[self.given_rows])
        self.linked_search = NeighbourSearch(self.features, self.starts[: model.communities + 1])
        self.unlinked_search = NeighbourSearch(self.features, self.starts[model.communities :])

        self.degrees = _counted(near, kinds, (self.size, self.kinds))
        """Entities x kinds. Its entries, in order, are the ends."""
        self.end_rows, self.end_kinds = owners(self.degrees.indptr), self.degrees.indices
        self.has_kind = _with_values(self.degrees, np.ones(self.degrees.nnz, np.complex64))
        self._end_numbers = _with_values(self.degrees, np.arange(1, self.degrees.nnz + 1, dtype=np.int32))
        self.far_ends = _counted(near, self.ends(far, kinds ^ 1), (self.size, self.degrees.nnz))
        """Entities x ends: where each entity's links lead."""
        # Like `has_kind`, in the type of the votes, or scipy would convert all of it for each product.
        self.far_ends.data = self.far_ends.data.astype(np.complex64)
        self.partners = _counted(near, far, (self.size, self.size))
        self.partners.data[:] = 1
        self.holders = np.bincount(self.end_kinds, minlength=self.kinds).astype(np.float32)
        """How many entities have each kind of link."""
        self.edges = np.bincount(kinds, minlength=self.kinds).astype(np.float32)

        known = {name: index for index, name in enumerate(model.relations)}
        firsts = np.array([2 * known.get(name, -1) for name in self.relations], np.int32)
        self.model_kinds = np.maximum(firsts[:, None] + np.arange(2, dtype=np.int32), -1).ravel()
        """The model's number for each kind, or -1."""
        self._hubs: dict[tuple[int, int], np.ndarray] = {}

    def ends(self, rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """Each pair's number as an end, or -1."""
        return cells(self._end_numbers, rows, kinds) - 1

    def degree_in(self, rows: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        return cells(self.degrees, rows, kinds)

    def cosines(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows x columns: with these entities, and with their contexts."""
        if isinstance(self.features, np.ndarray):
            return self.features[rows] @ columns, self._context_features[rows] @ columns
        # Summed beforehand, sparse contexts would take several times the memory of the features.
        contexts = self._contexts[rows]
        needed, numbers = numbered(np.append(rows, contexts.indices), self.size)
        cosines, shape = self.features[needed] @ columns, (len(rows), len(needed))
        contexts = sparse.csr_array((contexts.data, numbers[len(rows) :], contexts.indptr), shape)
        return cosines[numbers[: len(rows)]], contexts @ cosines

    @cached_property
    def _context_features(self) -> np.ndarray:
        return self._contexts @ self.features

    @cached_property
    def _contexts(self) -> sparse.csr_array:
        """Entities x entities: weights on a few of each one's partners, whose features stand for it."""
        lengths = np.diff(self.partners.indptr)
        taken = np.minimum(lengths, _CONTEXT_PARTNERS)
        counts = taken.repeat(taken)
        spread = places(taken) * lengths.repeat(taken) // counts
        chosen = self.partners.indices[self.partners.indptr[:-1].repeat(taken) + spread]
        starts = np.append(0, taken.cumsum()).astype(np.int32)
        return sparse.csr_array((counts.astype(np.float32) ** -0.6, chosen, starts), self.partners.shape)

    def rates(self, rows: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How usual that kind of link is in each entity's community, and among entities of its role."""
        by_community, by_role = self._rate_tables
        return cells(by_community, self.homes[rows], kinds), cells(by_role, self._roles[rows], kinds)

    def hubs(self, kind: int, count: int) -> np.ndarray:
        """The entities with most links of that kind; after those, the ones likeliest to get their first."""
        if (kind, count) not in self._hubs:
            start, end = self._by_kind.indptr[kind : kind + 2]
            rows, merit = self._by_kind.indices[start:end], self._by_kind.data[start:end]
            if len(rows) < count:
                by_community, by_role = (dense(table[:, [kind]]).ravel() for table in self._rate_tables)
                prior = (by_community[self.homes] + 1e-3) * (by_role[self._roles] + 1e-3)
                prior *= 1 - 0.5 / (1 + self.degree)
                prior[rows] = 2 + merit
                rows, merit = np.arange(self.size, dtype=np.int32), prior
            self._hubs[kind, count] = rows[best_of_each(np.zeros(len(rows), int), merit, count)]
        return self._hubs[kind, count]

    @cached_property
    def _by_kind(self) -> sparse.csc_array:
        return self.degrees.tocsc()

    @cached_property
    def _roles(self) -> np.ndarray:
        """Each entity's most telling kind of link, by tf-idf. One more role is to have no edges."""
        rarity = np.log1p(self.linked / (self.holders + 1))
        best = best_of_each(self.end_rows, np.log1p(self.degrees.data) * rarity[self.end_kinds], 1)
        return np.append(self.end_kinds[best], np.full(self.size - self.linked, self.kinds, np.int32))

    @cached_property
    def _rate_tables(self) -> tuple[Rows, Rows]:
        """Of the entities with edges in each community and each role, the share that has each kind."""

        def shares(groups: np.ndarray, count: int) -> Rows:
            table = _counted(groups[self.end_rows], self.end_kinds, (count, self.kinds))
            table.data /= 1 + np.bincount(groups[: self.linked], minlength=count)[owners(table.indptr)]
            return table.toarray() if count * self.kinds <= _DENSE_UP_TO else table

        return shares(self.homes, len(self.starts) // 2), shares(self._roles, self.kinds + 1)


def _both_ways(relations: list[sparse.coo_array]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge from either end: that end, the kind and the other end. A loop tells nothing of partners."""
    none = [np.empty(0, np.int32)]
    near = np.concatenate(none + [end for edges in relations for end in edges.coords], dtype=np.int32)
    far = np.concatenate(none + [end for edges in relations for end in edges.coords[::-1]], dtype=np.int32)
    kinds = np.arange(2 * len(relations), dtype=np.int32).repeat(
        np.array([edges.nnz for edges in relations], int).repeat(2)
    )
    apart = near != far
    return near[apart], kinds[apart], far[apart]


def _counted(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _with_values(pattern: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)
