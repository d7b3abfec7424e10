"""The gate: without labels, is a candidate model worse than the live one?

kept, held = set_aside(graph)
candidate = train(kept, previous=live).model
rejection = judge(candidate, live, kept, held)
"""

import zlib
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from snapstream.model import Model
from trainer.communities.balance import LIMIT
from trainer.communities.count import count_due
from trainer.graph.graph import Graph, edge_matrix
from trainer.link_routes.counting import recounted
from trainer.link_routes.held_links import from_both_ends, link_outcomes
from trainer.linking.judging import ranker_shortfall
from trainer.numerics.rows import sample_rows, shares_of
from trainer.projector.noise import trial_copies

HELD_SHARE = 0.05
MOST_HELD = 10_000
COPIES = 2_000
TOLERANCE = 0.04
"""How far two equally good models may differ in recall, besides three standard errors."""

Edges = Mapping[str, sparse.coo_array]
Outcomes = tuple[np.ndarray, np.ndarray]
"""For each trial, whether it was found and what share was compared."""


class Rejection(NamedTuple):
    reason: Literal["width", "balance", "copies", "links", "ranker"]
    detail: str


def set_aside(graph: Graph) -> tuple[Graph, Edges]:
    """The graph without a few of its edges, and those edges.

    A hash of the two ids picks them. So a pair goes in both directions and all relations, and one that was
    kept from the live model is kept from the candidate too.
    """
    total = sum(edges.nnz for edges in graph.relations.values())
    if not total:
        return graph, {}
    codes = np.fromiter((zlib.crc32(name.encode()) for name in graph.ids), np.uint32, len(graph))
    below = int(min(HELD_SHARE, MOST_HELD / total) * 2**32)
    kept, held = {}, {}
    for name, edges in graph.relations.items():
        aside = (codes[edges.row] + codes[edges.col]) * np.uint32(0x9E3779B1) < below
        kept[name] = edge_matrix(edges.row[~aside], edges.col[~aside], len(graph))
        held[name] = edge_matrix(edges.row[aside], edges.col[aside], len(graph))
    return graph.with_edges(kept), held


def judge(
    candidate: Model, live: Model, graph: Graph, held: Edges | None = None, seed: int = 0
) -> Rejection | None:
    """Why the candidate must not replace the live model, or None. `graph` and `held` are from `set_aside`."""
    if candidate.takes_records != live.takes_records:
        return Rejection("width", "One of it and the live model takes records, and the other vectors.")
    if candidate.width != live.width and not live.takes_records:
        return Rejection("width", f"It takes {candidate.width} features, and the live model {live.width}.")
    new, old = _Contender(candidate, graph), _Contender(live, graph)
    # With more communities the mean is smaller, so sizes are compared as shares of the graph.
    more = max(candidate.communities / live.communities, 1)
    if new.largest > max(LIMIT, 1.1 * more * old.largest) or new.usual > 2 * more * old.usual:
        return Rejection(
            "balance",
            f"The largest community is {new.largest:.1f} times the mean and a usual home {new.usual:.1f}, "
            f"against {old.largest:.1f} and {old.usual:.1f}.",
        )
    if candidate.communities == count_due(live, len(graph), len(graph.relations)):
        return None  # The live model no longer fits the graph's size, and its recall is at another cost.
    # Copies cannot show whether records of two sources meet, which is what a new source is learnt for.
    if set(candidate.sources) <= set(live.sources) and (
        shortfall := _shortfall(*(each.copies(live.er_budget, seed) for each in (new, old)))
    ):
        return Rejection("copies", f"Of noisy copies it finds {shortfall}.")
    if held and any(edges.nnz for edges in held.values()):
        found = new.links(held, live.lp_budget)
        # A live model that was trained on the held edges knows the answers, until its tables are recounted.
        if (shortfall := _shortfall(found, old.links(held, live.lp_budget))) and _shortfall(
            found, old.recounted().links(held, live.lp_budget)
        ):
            return Rejection("links", f"Of held-out links it finds {shortfall}.")
        if shortfall := ranker_shortfall(candidate, live, graph, held, seed):
            return Rejection("ranker", shortfall)
    return None


class _Contender:
    def __init__(self, model: Model, graph: Graph) -> None:
        self._model, self._graph = model, graph.as_seen_by(model)
        self._homes = model.assign(self._graph.features)
        self._shares = shares_of(self._homes, model.communities)
        self.largest = self._shares.max() * model.communities
        self.usual = np.square(self._shares).sum() * model.communities

    def copies(self, budget: float, seed: int) -> Outcomes:
        """The same seed gives each contender the same noise."""
        rng = np.random.default_rng(seed)
        originals = sample_rows(len(self._graph), COPIES, rng)
        routes = self._model.er_routes(trial_copies(self._graph.features[originals], rng), budget)
        return routes[np.arange(len(originals)), self._homes[originals]], routes @ self._shares

    def links(self, held: Edges, budget: float) -> Outcomes:
        links = from_both_ends(held.values())
        return link_outcomes(self._model, list(held), self._homes, self._graph.features, links, budget)

    def recounted(self) -> "_Contender":
        return _Contender(recounted(self._model, self._graph.relations, self._homes), self._graph)


def _shortfall(new: Outcomes, old: Outcomes) -> str | None:
    """Words for how much worse `new` is, if clearly so. Each is scored by its recall above chance."""
    gains = (new[0] - new[1]) - (old[0] - old[1])
    if gains.mean() >= -TOLERANCE - 3 * gains.std() / np.sqrt(len(gains)):
        return None
    return " against ".join(
        f"{found.mean():.1%} for a share of {spent.mean():.1%}" for found, spent in (new, old)
    )
