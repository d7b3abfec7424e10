"""The links worth scoring: what neighbours vote for, the neighbours, the link routes' members, and hubs."""

import numpy as np

from snapstream.linking.evidence import LinkEvidence, Triples
from snapstream.linking.index import LinkIndex
from snapstream.model.ranking import best_first
from snapstream.ragged import among, best_of_each, cells, owners, places

LIKELIEST_KINDS = 8
_MOST_ROUTES = 64
_NEAREST = 3
# Times the last hub's links. A community's lift promises more than it keeps.
_VOTED_BAR, _ROUTED_BAR = 0.6, 2
_PRIOR_LINKS = 0.5


def candidates_by_kind(
    evidence: LinkEvidence, arrivals: np.ndarray, kinds: np.ndarray, depth: int
) -> Triples:
    """For each pair of an arrival and a kind: `depth` hubs, and up to as many from each other source.

    Those must promise about as many links as the last hub has, or more hubs would be the better search.
    No candidate is known already, or leads to the arrival itself.
    """
    index, depth = evidence.index, min(depth, evidence.index.size)
    hubs = _hubs(index, kinds, depth)
    bars = index.degree_in(hubs[:, -1], kinds ^ 1) + _PRIOR_LINKS

    numbers = np.full((evidence.count, index.kinds), -1, np.int32)
    numbers[arrivals, kinds] = np.arange(len(kinds))
    voted, ends, weights = _votes(evidence)
    pairs = numbers[voted.arrivals, voted.kinds]
    chosen = np.flatnonzero(pairs >= 0)
    pairs = pairs[chosen]
    # The geometric mean of the links that it has, and those it would have if all were like the voters.
    scales = (index.holders[kinds] / 2 / (evidence.kind_chances[arrivals, kinds] + 1e-9))[pairs]
    promise = np.sqrt(weights[chosen] * scales * index.degrees.data[ends[chosen]])
    good = np.flatnonzero(promise > _VOTED_BAR * bars[pairs])
    chosen = chosen[good[best_of_each(pairs[good], promise[good], depth)]]

    affinities = evidence.affinities(arrivals, kinds)
    lifts = (affinities + 0.1) / (evidence.usual_affinities(kinds) + 0.1)
    pairs, members = _route_members(index, affinities, 2 * depth)
    alike = np.hstack([evidence.voters.rows, evidence.unlinked.rows])[arrivals]
    pairs = np.append(pairs, np.arange(len(kinds)).repeat(alike.shape[1]))
    members = np.append(members, alike)
    promise = (index.degree_in(members, kinds[pairs] ^ 1) + _PRIOR_LINKS) * lifts[pairs, index.homes[members]]
    good = promise > _ROUTED_BAR * bars[pairs]
    routed = Triples(arrivals[pairs[good]], kinds[pairs[good]], members[good])
    sure = np.hstack([hubs, _nearest(evidence, _NEAREST)[arrivals]])
    return _new_links(evidence, [voted.take(chosen), routed, _each_of(arrivals, kinds, sure)])


def candidates_across_kinds(evidence: LinkEvidence, kinds: np.ndarray, depth: int) -> Triples:
    """The same where many kinds compete for the best places. Votes then find nearly all that can win."""
    index = evidence.index
    voted, _, weights = _votes(evidence)
    if len(kinds) < np.count_nonzero(index.holders):
        wanted = np.flatnonzero(np.isin(voted.kinds, kinds, kind="table"))
        voted, weights = voted.take(wanted), weights[wanted]
    voted = voted.take(best_of_each(voted.arrivals, weights, depth))
    kinds = kinds[best_first(evidence.kind_chances.take(kinds, axis=1), LIKELIEST_KINDS)].ravel()
    arrivals = np.arange(evidence.count).repeat(LIKELIEST_KINDS)
    each = min(max(1, depth // (3 * LIKELIEST_KINDS)), index.size)
    sure = np.hstack([_hubs(index, kinds, each), _nearest(evidence, each)[arrivals]])
    pairs, members = _route_members(index, evidence.affinities(arrivals, kinds), each)
    routed = Triples(arrivals[pairs], kinds[pairs], members)
    return _new_links(evidence, [voted, routed, _each_of(arrivals, kinds, sure)])


def _votes(evidence: LinkEvidence) -> tuple[Triples, np.ndarray, np.ndarray]:
    """Each link that has a vote, its far end, and the sum of its near and far votes."""
    index, votes, own = evidence.index, evidence.votes, evidence.own_rows
    arrivals, ends, weights = owners(votes.indptr), votes.indices, votes.data.real + votes.data.imag
    if len(linked := np.flatnonzero((own >= 0) & (own < index.linked))):
        # Or a well-linked entity's own links would fill its list.
        known, width = index.far_ends[own[linked]], np.int64(votes.shape[1])
        new = ~among(arrivals * width + ends, linked[owners(known.indptr)] * width + known.indices)
        arrivals, ends, weights = arrivals[new], ends[new], weights[new]
    return Triples(arrivals, index.end_kinds.take(ends) ^ 1, index.end_rows.take(ends)), ends, weights


def _hubs(index: LinkIndex, kinds: np.ndarray, count: int) -> np.ndarray:
    asked, numbers = np.unique(kinds, return_inverse=True)
    return np.stack([index.hubs(kind ^ 1, count) for kind in asked.tolist()])[numbers]


def _nearest(evidence: LinkEvidence, count: int) -> np.ndarray:
    return np.hstack([evidence.voters.rows[:, :count], evidence.unlinked.rows[:, : (count + 1) // 2]])


def _each_of(arrivals: np.ndarray, kinds: np.ndarray, partners: np.ndarray) -> Triples:
    return Triples(arrivals.repeat(partners.shape[1]), kinds.repeat(partners.shape[1]), partners.ravel())


def _route_members(index: LinkIndex, affinities: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of arrival and kind, the first `count` linked members of its best communities."""
    starts = index.starts
    routes = best_first(affinities.copy(), min(_MOST_ROUTES, affinities.shape[1], count))
    sizes = np.diff(starts)[routes]
    taken = np.clip(count - sizes.cumsum(axis=1) + sizes, 0, sizes)
    members = starts[routes].repeat(taken.ravel()) + places(taken.ravel())
    return np.arange(len(routes)).repeat(taken.sum(axis=1)), members


def _new_links(evidence: LinkEvidence, found: list[Triples]) -> Triples:
    index, links = evidence.index, Triples(*map(np.concatenate, zip(*found, strict=True)))
    links = links.take((links.partners >= 0) & (links.partners != evidence.own_rows[links.arrivals]))
    keys = np.sort(links.keys(index))
    links = Triples.of_keys(keys[np.diff(keys, prepend=-1) > 0], index)
    own = evidence.own_rows[links.arrivals]
    doubtful = np.flatnonzero((own >= 0) & (own < index.linked))
    ends = index.ends(links.partners[doubtful], links.kinds[doubtful] ^ 1)
    doubtful, ends = doubtful[ends >= 0], ends[ends >= 0]
    new = np.ones(len(own), bool)
    new[doubtful] = cells(index.far_ends, own[doubtful], ends) == 0
    return links.take(new)
