"""Where true partners rank, given the relation and direction, with the other true partners left out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from snapstream.linking.candidates import candidates_by_kind
from snapstream.linking.linker import Linker
from snapstream.linking.neighbours import as_columns, unit_rows
from snapstream.model.rows import Rows
from snapstream.ragged import among, best_of_each
from trainer.link_routes.held_links import HeldLinks

_OTHERS = 100


class Ranks(NamedTuple):
    """For each link."""

    ranks: np.ndarray
    """From 1; infinite where the partner was not among the candidates."""
    searched: np.ndarray
    """How many candidates there were."""


def linker_ranks(
    linker: Linker, arrivals: Rows, links: HeldLinks, own_rows: np.ndarray | None = None
) -> Ranks:
    """As `Linker.rank` orders them, if asked for enough to hold an arrival's true partners and 100 others."""
    _, query, partners = np.unique(_queries(linker, links), return_inverse=True, return_counts=True)
    # Queries of about one depth are searched together.
    doublings = np.ceil(np.log2(np.maximum(2 * (partners + _OTHERS - 1) / linker.depth(1), 1)))[query]
    found = Ranks(np.empty(len(query)), np.empty(len(query), int))
    for chosen in _grouped(doublings):
        rows, numbers = np.unique(links.arrivals[chosen], return_inverse=True)
        some = HeldLinks(numbers, links.kinds[chosen], links.partners[chosen])
        own, depth = (
            None if own_rows is None else own_rows[rows],
            linker.depth(1) << int(doublings[chosen[0]]),
        )
        found.ranks[chosen], found.searched[chosen] = ranks_at_depth(linker, arrivals[rows], some, depth, own)
    return found


def ranks_at_depth(
    linker: Linker, arrivals: Rows, links: HeldLinks, depth: int, own_rows: np.ndarray | None = None
) -> Ranks:
    """Each arrival's neighbours are found once, for all its kinds."""
    index = linker.index
    queries = _queries(linker, links)
    true, asked = queries * index.size + index.rows[links.partners], np.unique(queries)
    ranks, searched = np.full(len(true), np.inf), np.zeros(len(true), int)
    candidates = 2 * min(depth, index.size) * len(asked) // max(arrivals.shape[0], 1)
    for span, evidence in linker.evidence(arrivals, candidates, own_rows):
        first = span.start * index.kinds
        here = np.flatnonzero((first <= queries) & (queries < span.stop * index.kinds))
        if not len(here):
            continue
        rows, kinds = np.divmod(np.unique(queries[here]) - first, index.kinds)
        found = candidates_by_kind(evidence, rows, kinds, depth)
        keys = found.keys(index) + first * index.size
        lists = keys // index.size
        order = best_of_each(lists - first, linker.score(evidence, found), index.size)
        false_so_far = np.append(0, np.cumsum(~among(keys, np.sort(true[here]))[order]))
        rank = np.empty(len(keys))
        rank[order] = 1 + false_so_far[:-1] - false_so_far[lists.searchsorted(lists)]
        met = here[among(true[here], keys)]
        ranks[met] = rank[keys.searchsorted(true[met])]
        searched[here] = lists.searchsorted(queries[here], "right") - lists.searchsorted(queries[here])
    return Ranks(ranks, searched)


def popularity_ranks(linker: Linker, links: HeldLinks) -> np.ndarray:
    """Among all known entities, by their number of links of that kind."""
    by_kind = linker.index.degrees.tocsc()
    return ranks_by(linker, links, links.kinds, lambda kind: by_kind[:, [kind ^ 1]].toarray().ravel())


def popularity_places(linker: Linker, links: HeldLinks) -> np.ndarray:
    """Each partner's place among the most linked entities of its kind, from 1. Ties fall at random."""
    by_kind, places = linker.index.degrees.tocsc(), np.empty(len(links.kinds), int)
    luck = np.random.default_rng(0).random(linker.index.size)
    for chosen in _grouped(links.kinds):
        scores = by_kind[:, [links.kinds[chosen[0]] ^ 1]].toarray().ravel() + luck
        places[chosen] = 1 + _ahead(scores[linker.index.rows[links.partners[chosen]]], scores)
    return places


def cosine_ranks(linker: Linker, arrivals: Rows, links: HeldLinks) -> np.ndarray:
    """Among all known entities, on features as the model scales them."""
    known, unit = linker.index.features, unit_rows(linker.model, arrivals)
    return ranks_by(linker, links, links.arrivals, lambda row: (known @ as_columns(unit[[row]])).ravel())


def ranks_by(
    linker: Linker,
    links: HeldLinks,
    groups: np.ndarray,
    scores_of: Callable[[int], np.ndarray],
) -> np.ndarray:
    """The links of a group share their scores. A tie gets its middle rank."""
    partners, ranks = linker.index.rows[links.partners], np.empty(len(groups))
    queries = _queries(linker, links)
    for members in _grouped(groups):
        scores = scores_of(int(groups[members[0]]))
        own = scores[partners[members]]
        ranks[members] = 1 + _ahead(own, scores)
        for query in _grouped(queries[members]):
            ranks[members[query]] -= _ahead(own[query], own[query])
    return ranks


def _queries(linker: Linker, links: HeldLinks) -> np.ndarray:
    return links.arrivals.astype(np.int64) * linker.index.kinds + links.kinds


def _ahead(own: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each of `own`, which are among the scores: how many are higher, and half the equal others."""
    rising = np.sort(scores)
    return len(rising) - (rising.searchsorted(own) + rising.searchsorted(own, "right") + 1) / 2


def _grouped(values: np.ndarray) -> list[np.ndarray]:
    order = values.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(order) else []
