"""What routes find, against the share of the known entities that they compare an arrival with.

Every share is measured. Recalls and shares run from 0 to 1.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from snapstream.model import Model
from snapstream.model.rows import Rows, chunks
from trainer.graph.graph import Graph
from trainer.link_routes.held_links import HeldLinks, link_outcomes
from trainer.numerics.rows import CHUNK, shares_of

BUDGETS = (0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2, 0.3)


class Point(NamedTuple):
    """One setting of a router: a budget of ours, or the number of cells that FAISS probes."""

    setting: float
    share: float
    recall: float


def duplicate_curve(
    model: Model, known: Rows, arrivals: Rows, matches: np.ndarray, budgets: Sequence[float] = BUDGETS
) -> list[Point]:
    """`matches` pairs an arrival's row with a known one's. The share is a mean over all arrivals."""
    homes = model.assign(known)
    shares, points = shares_of(homes, model.communities), []
    for budget in budgets:
        routes = model.er_routes(arrivals, budget)
        found = routes[matches[:, 0], homes[matches[:, 1]]]
        points.append(Point(budget, float(routes.mean(axis=0) @ shares), float(found.mean())))
    return points


def link_curve(
    model: Model, known: Rows, arrivals: Rows, links: HeldLinks, budgets: Sequence[float] = BUDGETS
) -> list[Point]:
    """Each link is looked for in `lp_routes` of its own kind. The share is a mean over links."""
    homes = model.assign(known)
    outcomes = (link_outcomes(model, model.relations, homes, arrivals, links, budget) for budget in budgets)
    return [
        Point(budget, float(spent.mean()), float(found.mean()))
        for budget, (found, spent) in zip(budgets, outcomes, strict=True)
    ]


def target_recall(
    model: Model, known: Rows, arrivals: Rows, links: HeldLinks, budget: float | None = None
) -> float:
    """The share of links found in the `lp` topic, which carries an arrival's eight likeliest kinds only."""
    homes = model.assign(known)
    budget = model.lp_budget if budget is None else budget
    found, _ = link_outcomes(model, model.relations, homes, arrivals, links, budget)
    kinds = np.concatenate([model.place(part, 0, 0).target_kinds for _, part in chunks(arrivals, CHUNK)])
    return float(np.mean(found & (kinds[links.arrivals] == links.kinds[:, None]).any(axis=1)))


def most_linked_recall(graph: Graph, links: HeldLinks, share: float, seed: int = 0) -> float:
    """With no model: each link is looked for among that share of the known entities with most of its kind."""
    found, ties = np.int64(0), np.random.default_rng(seed).random(len(graph))
    ends = (far for edges in graph.relations.values() for far in (edges.col, edges.row))
    for kind, far in enumerate(ends):
        degrees = np.bincount(far, minlength=len(graph)) + ties
        found += np.count_nonzero(
            degrees[links.partners[links.kinds == kind]] > np.quantile(degrees, 1 - share)
        )
    return float(found / len(links.kinds))


def faiss_curve(
    known: Rows, arrivals: Rows, pairs: np.ndarray, cells: int, seed: int = 0, per_pair: bool = False
) -> list[Point] | None:
    """The same for a FAISS inverted file, or None where faiss is not installed.

    `pairs` are as `matches`. The share is a mean over arrivals or, as for links, over pairs.
    """
    if find_spec("faiss") is None:
        return None
    from trainer.evaluation.routes_faiss import nearest_cells

    most = min(cells, 32)
    homes, probed = nearest_cells(known, arrivals, cells, most, seed)
    spent = shares_of(homes, cells)[probed].cumsum(axis=1)
    found = (probed[pairs[:, 0]] == homes[pairs[:, 1], None]).cumsum(axis=1)
    shares = (spent[pairs[:, 0]] if per_pair else spent).mean(axis=0)
    return list(map(Point, range(1, most + 1), shares.tolist(), found.mean(axis=0).tolist()))


def recall_at(curve: Sequence[Point], share: float) -> float:
    """Read off straight lines between the points, the first of them from no recall for no share."""
    return float(
        np.interp(share, [0, *(point.share for point in curve)], [0, *(point.recall for point in curve)])
    )
