"""MRR and hits@10 of the links between held-out and known entities, beside popularity and cosine."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from snapstream.linking.linker import Linker
from snapstream.model import Model
from snapstream.model.rows import Rows
from trainer.graph.graph import Graph
from trainer.link_routes.held_links import HeldLinks, held_links
from trainer.linking.ranks import cosine_ranks, linker_ranks, popularity_ranks
from trainer.numerics.rows import sample_rows

_MOST_ARRIVALS = 2_000


class LinkTrial(NamedTuple):
    linker: Linker
    """Of the known entities."""
    arrivals: Rows
    links: HeldLinks


@dataclass(frozen=True)
class RankingScore:
    """Means and standard deviations over the seeds. Hits are in percent."""

    mrr: float
    mrr_std: float
    hits_at_10: float
    hits_at_10_std: float

    @classmethod
    def of(cls, runs: Iterable[np.ndarray]) -> "RankingScore":
        """From each run's ranks."""
        mrr, hits = np.array([(np.mean(1 / ranks), 100 * np.mean(ranks <= 10)) for ranks in runs]).T
        return cls(*map(float, (mrr.mean(), mrr.std(), hits.mean(), hits.std())))

    def cells(self) -> list[str]:
        return [f"{self.mrr:.3f} ± {self.mrr_std:.3f}", f"{self.hits_at_10:.1f} ± {self.hits_at_10_std:.1f}"]


def link_trial(graph: Graph, model: Model, known: np.ndarray, held: np.ndarray) -> LinkTrial:
    held = held[sample_rows(len(held), _MOST_ARRIVALS, np.random.default_rng(0))]
    features = graph.as_seen_by(model).features
    linker = Linker(model, features[known], graph.edges_among(known), graph.ids.take(known))
    return LinkTrial(linker, features[held], held_links(graph, known, held))


def ranks_by_method(trial: LinkTrial) -> dict[str, np.ndarray]:
    return {
        "ranker": linker_ranks(*trial).ranks,
        "popularity": popularity_ranks(trial.linker, trial.links),
        "cosine": cosine_ranks(*trial),
    }


def ranking_scores(
    graph: Graph, models: Iterable[tuple[Model, np.ndarray, np.ndarray]]
) -> dict[str, RankingScore]:
    """By method. Each model comes with the rows that it knows, and those held out."""
    trials = (link_trial(graph, *each) for each in models)
    runs = [ranks_by_method(trial) for trial in trials if len(trial.links.kinds)]
    return {method: RankingScore.of(run[method] for run in runs) for method in runs[0]} if runs else {}
