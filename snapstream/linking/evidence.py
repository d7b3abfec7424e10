"""What speaks for a link: the votes of an arrival's neighbours, cosines, popularity and communities."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from snapstream.linking.index import LinkIndex
from snapstream.linking.neighbours import Neighbours, as_columns, unit_rows
from snapstream.model import Model
from snapstream.model.batch import MAX_ER_ROUTES
from snapstream.model.links import Blend
from snapstream.model.ranker import EVIDENCE, VOTE_SCALE
from snapstream.model.rows import Rows, chunks
from snapstream.ragged import cells, numbered

VOTERS = 64
_UNLINKED_NEIGHBOURS = 8
_NEIGHBOURS_SEARCHED = 1_000  # At least so many: in a small graph, the usual routes hold too few voters.
_SHARPNESS = 6  # The near vote weighs a neighbour by this power of its cosine, and the far vote by the first.
_BLENDED = 8
_SMOOTHING = 0.02
_SEARCH_CELLS = 1 << 23
_CHUNK_ENTRIES = 1 << 19  # Votes and candidates in hand at once.
_PRODUCT_ROWS = 32


class Triples(NamedTuple):
    """Possible links."""

    arrivals: np.ndarray
    kinds: np.ndarray
    partners: np.ndarray

    def take(self, chosen: np.ndarray) -> "Triples":
        return Triples(*(column[chosen] for column in self))

    def keys(self, index: LinkIndex) -> np.ndarray:
        """A number for each link, which sorts by arrival, kind and partner."""
        return (self.arrivals.astype(np.int64) * index.kinds + self.kinds) * index.size + self.partners

    @classmethod
    def of_keys(cls, keys: np.ndarray, index: LinkIndex) -> "Triples":
        pairs = keys // index.size
        arrivals = pairs // index.kinds
        parts = arrivals, pairs - arrivals * index.kinds, keys - pairs * index.size
        return cls(*(part.astype(np.int32) for part in parts))


class LinkEvidence:
    """For a chunk of arrivals. `own_rows` has the index's row of each that is in it, or -1."""

    def __init__(
        self,
        model: Model,
        index: LinkIndex,
        features: Rows,
        own_rows: np.ndarray,
        voters: Neighbours,
        unlinked: Neighbours,
    ) -> None:
        self._model, self.index, self._features = model, index, features
        self.own_rows, self.voters, self.unlinked = own_rows, voters, unlinked
        self.count = len(own_rows)
        far = np.where(voters.rows >= 0, np.maximum(voters.cosines, 0) + 1e-3, 0)
        far /= far[:, :1] + 1e-9
        near, far = (each / (each.sum(axis=1, keepdims=True) + 1e-9) for each in (far**_SHARPNESS, far))
        # Not the arrival's own likely homes, which the projector knows by heart for the ranker's examples.
        self._blend = Blend(index.homes[voters.rows[:, :_BLENDED]], far[:, :_BLENDED])
        self._weights = self._over_voters(near + far) / 2
        # As one complex number, both votes take a single pass over the voters' links.
        self._both_weights = self._over_voters(near + 1j * far)
        self.votes = self._both_weights @ index.far_ends
        """Arrivals x ends: the weight of the voters that link there, near + 1j x far."""
        self._support = (self._both_weights @ index.has_kind).toarray()

    @cached_property
    def kind_chances(self) -> np.ndarray:
        """Arrivals x kinds: the probability of having any link of that kind."""
        usual = self.index.holders / max(self.index.linked, 1)
        return (self._support.real + self._support.imag + 0.1 * usual) / 2.1

    def affinities(self, arrivals: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """For each pair, by the model's link routes: how many times the mean each community's members get."""
        blend = Blend(*(part[arrivals] for part in self._blend))
        return self._over_mean(kinds, lambda known: self._model.links.partner_scores(blend, known[:, None]))

    def usual_affinities(self, kinds: np.ndarray) -> np.ndarray:
        """The same for an average arrival."""
        return self._over_mean(kinds, self._model.links.background.__getitem__)

    def _over_mean(self, kinds: np.ndarray, scores_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        known = self.index.model_kinds[kinds]
        if not (known >= 0).any():
            return np.ones((len(known), self._model.communities), np.float32)
        scores = scores_of(np.maximum(known, 0)) + np.float32(1e-20)
        scores[known < 0] = 1
        sizes = self._model.sizes + 0.5
        return scores / (scores @ (sizes / sizes.sum()).astype(np.float32))[:, None]

    def measure(self, links: Triples) -> np.ndarray:
        """A row for each name in `EVIDENCE`, and a column for each link. Links are in order of arrival."""
        index, (arrivals, kinds, partners) = self.index, links
        ends = index.ends(partners, kinds ^ 1)
        is_end = ends >= 0
        votes = cells(self._votes_by_end, arrivals, np.maximum(ends, 0)) * is_end
        pairs = arrivals.astype(np.int64) * index.kinds + kinds
        support = self._support.take(pairs) + np.complex64(_SMOOTHING + 1j * _SMOOTHING)
        holders = index.holders[kinds] + 1
        expected = self._expected_links.take(pairs) + _SMOOTHING * (index.edges[kinds] + 1) / holders
        cosine, context_cosine, affinity = self._from_products(links)
        community_rate, role_rate = index.rates(partners, kinds ^ 1)
        degree = index.degree[partners]
        measured = {
            "constant": np.ones_like(degree),
            "near_vote": np.log1p(VOTE_SCALE * votes.real / support.real),
            "far_vote": np.log1p(VOTE_SCALE * votes.imag / support.imag),
            "any_relation_vote": np.log1p(VOTE_SCALE * cells(self._votes_by_partner, arrivals, partners)),
            "cosine": cosine,
            "context_cosine": context_cosine,
            "popularity": np.log((index.degrees.data[ends] * is_end + 0.1) / holders),
            "has_relation": is_end,
            "degree": np.log1p(degree),
            "has_edges": degree > 0,
            "community_affinity": np.log(affinity + 0.01),
            "community_rate": np.log(community_rate + 1e-3),
            "role_rate": np.log(role_rate + 1e-3),
            "support": np.log(support.imag),
            "expected_links": np.log(expected / (support.real + support.imag) * 2),
        }
        return np.stack([measured[name] for name in EVIDENCE], dtype=np.float32)

    def _over_voters(self, weights: np.ndarray) -> sparse.csr_array:
        rows = np.maximum(self.voters.rows, 0)
        starts = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
        return sparse.csr_array((weights.ravel(), rows.ravel(), starts), (self.count, self.index.size))

    @cached_property
    def _votes_by_end(self) -> sparse.csc_array:
        """A column has few entries, so a cell is found sooner than in the long, unsorted rows."""
        return self.votes.tocsc()

    @cached_property
    def _votes_by_partner(self) -> sparse.csc_array:
        return (self._weights @ self.index.partners).tocsc()

    @cached_property
    def _expected_links(self) -> np.ndarray:
        return (self._weights @ self.index.degrees).toarray()

    def _from_products(self, links: Triples) -> np.ndarray:
        """The cosines with each partner and with its context, and the affinity for its community.

        Whole products beat one pair at a time, for so few arrivals that they stay in the processor's cache.
        """
        index, found = self.index, np.empty((3, len(links.kinds)), np.float32)
        for first in range(0, self.count, _PRODUCT_ROWS):
            part = slice(*links.arrivals.searchsorted([first, first + _PRODUCT_ROWS]))
            own, partners = links.arrivals[part] - first, links.partners[part]
            rows, numbers = numbered(partners, index.size)
            columns = as_columns(self._features[first : first + _PRODUCT_ROWS])
            found[:2, part] = [cosines[numbers, own] for cosines in index.cosines(rows, columns)]
            pairs, numbers = numbered(own * index.kinds + links.kinds[part], _PRODUCT_ROWS * index.kinds)
            affinities = self.affinities(first + pairs // index.kinds, pairs % index.kinds)
            found[2, part] = affinities[numbers, index.homes[partners]]
        return found


def gather_evidence(
    model: Model, index: LinkIndex, features: Rows, own_rows: np.ndarray, candidates: int, everywhere: bool
) -> Iterator[tuple[slice, LinkEvidence]]:
    """In chunks whose votes, with so many `candidates` for each arrival, take bounded memory.

    Neighbours are looked for in the arrival's ER routes, or `everywhere`.
    """
    budget = min(1.0, max(model.er_budget, _NEIGHBOURS_SEARCHED / max(int(model.sizes.sum()), 1)))
    most_routes = model.communities if everywhere else MAX_ER_ROUTES
    dense_width = model.width if isinstance(index.features, np.ndarray) else 0
    widest = max(dense_width, model.communities, most_routes * VOTERS)
    for span, rows in chunks(features, max(1, _SEARCH_CELLS // widest)):
        unit, own = unit_rows(model, rows), own_rows[span]
        routes = np.ones((len(own), model.communities), bool) if everywhere else model.er_routes(rows, budget)
        voters = index.linked_search.nearest(unit, routes, own, VOTERS)
        unlinked = index.unlinked_search.nearest(unit, routes, own, _UNLINKED_NEIGHBOURS)
        costs = index.degree[voters.rows].sum(axis=1, dtype=float) + candidates + index.kinds
        # scipy's products also take time for each column, which a larger chunk spreads.
        numbers = costs.cumsum() // max(_CHUNK_ENTRIES, 2 * index.degrees.nnz)
        starts = np.flatnonzero(np.diff(numbers, prepend=-1, append=np.inf)).tolist()
        for part in map(slice, starts, starts[1:]):
            found = (Neighbours(each.rows[part], each.cosines[part]) for each in (voters, unlinked))
            yield (
                slice(span.start + part.start, span.start + part.stop),
                LinkEvidence(model, index, unit[part], own[part], *found),
            )
