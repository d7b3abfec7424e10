"""The linker: for entities that come with no edges, the known entities that they most likely link to."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.linking.candidates import LIKELIEST_KINDS, candidates_across_kinds, candidates_by_kind
from snapstream.linking.evidence import LinkEvidence, Triples, gather_evidence
from snapstream.linking.index import LinkIndex
from snapstream.model import Model
from snapstream.model.ranker import Ranker
from snapstream.model.rows import Rows
from snapstream.ragged import best_of_each
from snapstream.wire.links import Link

_DEPTHS = 200, 500  # For one kind of link, a twentieth of the graph, but within these bounds.
_SHARED_DEPTH = 10  # Among many kinds, so many times the links asked for.
_SCORED_AT_ONCE = 1 << 13


class RankedLinks(NamedTuple):
    """Arrival by arrival, and each one's best first."""

    arrivals: np.ndarray
    kinds: np.ndarray
    """2 x the index in `Linker.relations`, plus 1 where the arrival is the link's target."""
    rows: np.ndarray
    """The partners, as rows of the graph."""
    scores: np.ndarray


class Linker:
    """Ranks links to one graph, as it was when given. A score estimates the probability of the link."""

    def __init__(
        self,
        model: Model,
        features: Rows,
        relations: Mapping[str, sparse.coo_array],
        ids: Iterable[str],
        homes: np.ndarray | None = None,
    ) -> None:
        """Each relation lists an edge once. `homes` spares the work of `model.assign(features)`."""
        self.model = model
        self.ranker = model.ranker or Ranker.default()
        ties = np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.uint32, features.shape[0])
        homes = model.assign(features) if homes is None else homes
        self.index = LinkIndex(model, features, homes, relations, ties)
        self.relations = self.index.relations

    def rank(
        self, X: Any, relation: str, inverse: bool = False, top: int = 100
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each arrival's likeliest targets in a relation, or its sources if inverse, and their scores.

        `X` is what the model takes: rows of features, or records. Both answers are len(X) x top, best first,
        and narrower only if the graph has fewer than `top` entities.
        """
        rows, top = self.model.as_rows(X), min(_checked_top(top), self.index.size)
        found = self._best(rows, None, np.array([self.kind(relation, inverse)]), top)
        return found.rows.reshape(-1, top), found.scores.reshape(-1, top)

    def links(
        self, X: Any, top: int = 10, kinds: Iterable[int] | None = None, own_rows: np.ndarray | None = None
    ) -> RankedLinks:
        """Each arrival's likeliest links, of any kind or of these `kinds`.

        `own_rows` gives the graph's row of each arrival that is in it, or -1. Such an arrival is offered
        neither itself nor a link that it has.
        """
        top, index = _checked_top(top), self.index
        wanted = np.arange(index.kinds) if kinds is None else np.unique(np.fromiter(kinds, int))
        return self._best(self.model.as_rows(X), own_rows, wanted[index.holders[wanted] > 0], top)

    def kind(self, relation: str, inverse: bool = False) -> int:
        if relation not in self.relations:
            known = ", ".join(self.relations[:8]) or "none"
            raise InputError(f"The graph has no relation {relation!r}; choose among its own ({known}).")
        return 2 * self.relations.index(relation) + bool(inverse)

    def depth(self, top: int) -> int:
        """How many hubs are searched for the `top` links of one kind. Other sources add up to as many."""
        return max(2 * top, int(np.clip(self.index.linked // 20, *_DEPTHS)))

    def evidence(
        self, rows: Rows, candidates: int, own_rows: np.ndarray | None = None, everywhere: bool = False
    ) -> Iterator[tuple[slice, LinkEvidence]]:
        own = np.full(rows.shape[0], -1)
        if own_rows is not None:
            own = np.where(own_rows < 0, -1, self.index.rows[own_rows])
        return gather_evidence(self.model, self.index, rows, own, candidates, everywhere)

    def score(self, evidence: LinkEvidence, links: Triples) -> np.ndarray:
        """The chance of having that kind of link at all, times that of this partner if so."""
        index = self.index
        if not index.linked:
            return np.zeros(len(links.kinds), np.float32)
        measured, kinds = evidence.measure(links), index.model_kinds[links.kinds]
        chances = np.empty(len(kinds), np.float32)
        for start in range(0, len(chances), _SCORED_AT_ONCE):
            part = slice(start, start + _SCORED_AT_ONCE)
            chances[part] = self.ranker.probabilities(measured[:, part], kinds[part])
        # Arrivals pile up without edges. Together, such entities get the share of links that they did.
        growth = (index.size / index.linked - 0.99) / (self.ranker.unlinked[0] + 0.01)
        chances[links.partners >= index.linked] /= max(growth, 1)
        return chances * evidence.kind_chances[links.arrivals, links.kinds]

    def _best(self, rows: Rows, own_rows: np.ndarray | None, kinds: np.ndarray, top: int) -> RankedLinks:
        none = np.empty(0, np.int32)
        found = [RankedLinks(none, none, none, np.empty(0, np.float32))]
        if not len(kinds) or not rows.shape[0]:
            return found[0]
        many = len(kinds) > LIKELIEST_KINDS
        depth = _SHARED_DEPTH * max(top, 10) if many else self.depth(top)
        for span, evidence in self.evidence(rows, 3 * depth * (1 if many else len(kinds)), own_rows):
            if many:
                links = candidates_across_kinds(evidence, kinds, depth)
            else:
                arrivals = np.arange(evidence.count).repeat(len(kinds))
                links = candidates_by_kind(evidence, arrivals, np.tile(kinds, evidence.count), depth)
            scores = self.score(evidence, links)
            best = best_of_each(links.arrivals, scores, top)
            links = links.take(best)
            partners = self.index.given_rows[links.partners]
            found.append(RankedLinks(links.arrivals + span.start, links.kinds, partners, scores[best]))
        return RankedLinks(*map(np.concatenate, zip(*found, strict=True)))


def named_links(linker: Linker, found: RankedLinks, ids: Sequence[str], arrivals: int) -> list[list[Link]]:
    """A list for each of so many arrivals. `ids` are the graph's."""
    relations = map(linker.relations.__getitem__, (found.kinds // 2).tolist())
    partners, scores = map(ids.__getitem__, found.rows.tolist()), found.scores.astype(float).round(6).tolist()
    links = list(map(Link, relations, (found.kinds % 2 == 1).tolist(), partners, scores))
    starts = found.arrivals.searchsorted(np.arange(arrivals + 1)).tolist()
    return [links[start:end] for start, end in pairwise(starts)]


def _checked_top(top: int) -> int:
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"{top!r} is not a number of links; give a whole number, 1 or more.")
    return int(top)
