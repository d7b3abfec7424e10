"""The gate: without labels, is a candidate model worse than the live one?

kept, held = set_aside(graph)
candidate = train(kept, previous=live).model
rejection = judge(candidate, live, kept, held)
"""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from snapstream.model import Model
from trainer.communities.balance import LIMIT
from trainer.graph.graph import Graph, edge_matrix
from trainer.link_routes.counting import count_links
from trainer.link_routes.held_links import HeldLinks, link_outcomes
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
    reason: Literal["width", "balance", "copies", "links"]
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
    return Graph(graph.features, kept, ids=graph.ids, attrs=graph.attrs, columns=graph.columns), held


def judge(
    candidate: Model, live: Model, graph: Graph, held: Edges | None = None, seed: int = 0
) -> Rejection | None:
    """Why the candidate must not replace the live model, or None. `graph` and `held` are from `set_aside`."""
    if candidate.width != live.width:
        return Rejection("width", f"It takes {candidate.width} features, and the live model {live.width}.")
    new, old = _Contender(candidate, graph), _Contender(live, graph)
    if new.largest > max(LIMIT, 1.1 * old.largest) or new.usual > 2 * old.usual:
        return Rejection(
            "balance",
            f"The largest community is {new.largest:.1f} times the mean and a usual home {new.usual:.1f}, "
            f"against {old.largest:.1f} and {old.usual:.1f}.",
        )
    rng = np.random.default_rng(seed)
    originals = sample_rows(len(graph), COPIES, rng)
    copies = trial_copies(graph.features[originals], rng)
    if shortfall := _shortfall(*(each.copies(copies, originals, live.er_budget) for each in (new, old))):
        return Rejection("copies", f"Of noisy copies it finds {shortfall}.")
    if held and any(edges.nnz for edges in held.values()):
        found = new.links(held, live.lp_budget)
        # A live model that was trained on the held edges knows the answers, until its tables are recounted.
        if (shortfall := _shortfall(found, old.links(held, live.lp_budget))) and _shortfall(
            found, old.recounted().links(held, live.lp_budget)
        ):
            return Rejection("links", f"Of held-out links it finds {shortfall}.")
    return None


class _Contender:
    def __init__(self, model: Model, graph: Graph) -> None:
        self._model, self._graph = model, graph
        self._homes = model.assign(graph.features)
        self._shares = shares_of(self._homes, model.communities)
        self.largest = self._shares.max() * model.communities
        self.usual = np.square(self._shares).sum() * model.communities

    def copies(self, copies: np.ndarray, originals: np.ndarray, budget: float) -> Outcomes:
        routes = self._model.er_routes(copies, budget)
        return routes[np.arange(len(originals)), self._homes[originals]], routes @ self._shares

    def links(self, held: Edges, budget: float) -> Outcomes:
        both_ways = [
            np.stack([near, np.full(len(near), kind), far])
            for index, edges in enumerate(held.values())
            for kind, (near, far) in enumerate((edges.coords, edges.coords[::-1]), start=2 * index)
        ]
        links = HeldLinks(*np.concatenate(both_ways, axis=1))
        return link_outcomes(self._model, list(held), self._homes, self._graph.features, links, budget)

    def recounted(self) -> "_Contender":
        relations, count = self._graph.relations, self._model.communities
        links, sizes = count_links(relations, self._homes, count), np.bincount(self._homes, minlength=count)
        return _Contender(
            replace(self._model, links=links, sizes=sizes, relations=tuple(relations)), self._graph
        )


def _shortfall(new: Outcomes, old: Outcomes) -> str | None:
    """Words for how much worse `new` is, if clearly so. Each is scored by its recall above chance."""
    gains = (new[0] - new[1]) - (old[0] - old[1])
    if gains.mean() >= -TOLERANCE - 3 * gains.std() / np.sqrt(len(gains)):
        return None
    return " against ".join(
        f"{found.mean():.1%} for a share of {spent.mean():.1%}" for found, spent in (new, old)
    )
