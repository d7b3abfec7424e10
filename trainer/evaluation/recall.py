"""The routes' recall over seeds, beside FAISS IVF with as many cells."""

from dataclasses import dataclass

import numpy as np

from snapstream.model.rows import Rows
from snapstream.progress import track
from trainer.evaluation import routes
from trainer.evaluation.quality import HeldOut
from trainer.graph.graph import Graph
from trainer.link_routes.held_links import HeldLinks, held_links
from trainer.training import train

DUPLICATE_BUDGET, LINK_BUDGET = 0.05, 0.1
SAMPLED_LINKS = 50_000
# A budget of 0 means home, which is no point on the way to the partners' communities.
_LINK_BUDGETS = [budget for budget in routes.BUDGETS if budget]

Curves = tuple[list[routes.Point], list[routes.Point] | None]
"""Ours and, where it is installed, FAISS's."""


@dataclass(frozen=True)
class Recall:
    """Means over the seeds. Shares and recalls are in percent."""

    communities: int
    budget: float
    share: float
    """What that budget really compared: more, where home alone is larger."""
    recall: float
    recall_std: float
    faiss_recall: float | None
    """At the same share."""
    curves: dict[str, dict[str, list[float]]]
    """The `shares` and `recalls` of each method."""


def duplicate_recall(
    graph: Graph, arrivals: Rows, matches: np.ndarray, communities: int | None, seeds: int, teacher: str
) -> Recall:
    runs = []
    for seed in track(range(seeds), "Routing duplicates", seeds):
        model = train(graph, communities, seed, teacher).model
        ours = routes.duplicate_curve(model, graph.features, arrivals, matches)
        runs.append((ours, routes.faiss_curve(graph.features, arrivals, matches, model.communities, seed)))
    return _summary(runs, model.communities, DUPLICATE_BUDGET)


def link_recall(graph: Graph, models: list[HeldOut]) -> Recall | None:
    """Of the links between held-out and known entities. None where there are none."""
    runs = []
    for seed, (model, known, held) in enumerate(track(models, "Routing links", len(models))):
        links = held_links(graph, known, held)
        if count := len(links.kinds):
            sample = np.random.default_rng(seed).choice(count, min(count, SAMPLED_LINKS), replace=False)
            links = HeldLinks(*(column[sample] for column in links))
            rows = graph.as_seen_by(model).features
            features = rows[known], rows[held]
            pairs = np.column_stack([links.arrivals, links.partners])
            baseline = routes.faiss_curve(*features, pairs, model.communities, seed, per_pair=True)
            runs.append((routes.link_curve(model, *features, links, _LINK_BUDGETS), baseline))
    return _summary(runs, models[0].model.communities, LINK_BUDGET) if runs else None


def _summary(runs: list[Curves], communities: int, budget: float) -> Recall:
    ours = [curve for curve, _ in runs]
    theirs = [curve for _, curve in runs if curve]
    _, shares, recalls = np.array([point for curve in ours for point in curve if point.setting == budget]).T
    curves = {}
    for method, by_seed in (("snapstream", ours), ("FAISS IVF", theirs)):
        if by_seed:
            _, mean_shares, mean_recalls = (100 * np.mean(by_seed, axis=0)).T.tolist()
            curves[method] = {"shares": mean_shares, "recalls": mean_recalls}
    return Recall(
        communities,
        budget,
        100 * float(shares.mean()),
        100 * float(recalls.mean()),
        100 * float(recalls.std()),
        100 * float(np.mean(list(map(routes.recall_at, theirs, shares)))) if theirs else None,
        curves,
    )
