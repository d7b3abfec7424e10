"""The report of `snapstream evaluate`: whatever a folder's labels, matches and edges allow to be scored."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.model.rows import Rows
from trainer.evaluation.quality import Score, Trial, held_out_models
from trainer.evaluation.recall import Recall, duplicate_recall, link_recall
from trainer.evaluation.text import text_table
from trainer.graph.folder import load_arrivals, load_arriving_records, load_labels, load_matches
from trainer.graph.graph import Graph
from trainer.graph.homophily import edge_homophily
from trainer.graph.labels import class_count
from trainer.linking.quality import RankingScore, ranking_scores


@dataclass(frozen=True)
class Settings:
    teacher: str = "auto"
    relations: list[str] | None = None
    communities: int | None = None
    seeds: int = 5
    id_column: str | None = None
    features_column: str | None = None
    ignore: tuple[str, ...] = ()


@dataclass
class Report:
    name: str
    teacher: str
    seeds: int
    communities: int | None = None
    homophily: float | None = None
    """Of the most homophilous relation."""
    scores: dict[str, dict[str, Score]] = field(default_factory=dict)
    """For the `graph` and its held-out `arrivals`, by method."""
    routes: dict[str, Recall] = field(default_factory=dict)
    """For `duplicates` and `links`."""
    ranking: dict[str, RankingScore] = field(default_factory=dict)
    """Of held-out links, for the `ranker`, `popularity` and `cosine`."""


def evaluate_folder(folder: Path, settings: Settings) -> Report:
    columns = {"id_column": settings.id_column, "features_column": settings.features_column}
    graph = Graph.load(folder, **columns, ignore=settings.ignore)
    if settings.relations is not None:
        graph = graph.with_relations(settings.relations)
    labels = load_labels(folder, graph)
    duplicates = _known_duplicates(folder, graph, columns)
    teacher, seeds = settings.teacher, settings.seeds
    count = settings.communities or class_count(labels)
    report = Report(folder.resolve().name, teacher, seeds)

    if duplicates:
        report.routes["duplicates"] = duplicate_recall(graph, *duplicates, count, seeds, teacher)
        report.communities = report.routes["duplicates"].communities
    if labels is not None or graph.relations:
        models = held_out_models(graph, count or report.communities, seeds, teacher)
        report.communities = models[0].model.communities
        if links := link_recall(graph, models):
            report.routes["links"] = links
            report.ranking = ranking_scores(graph, models)
        if labels is not None:
            trial = Trial(graph, labels, report.communities, seeds)
            report.scores = {
                "graph": {teacher: trial.taught(teacher), "k-means": trial.k_means()},
                "arrivals": {teacher: trial.arrivals(models), "k-means": trial.k_means_arrivals()},
            }
            measured = (edge_homophily(edges, labels) for edges in graph.relations.values())
            report.homophily = max((each.share for each in measured if each), default=None)
    if not report.scores and not report.routes:
        raise InputError(
            f"{folder} has nothing to score against; add labels, edges, or arrivals and matches."
        )
    return report


def _known_duplicates(folder: Path, graph: Graph, columns: dict[str, Any]) -> tuple[Rows, np.ndarray] | None:
    """The arrivals' features and their true matches, if the folder has both."""
    if graph.featuriser:
        if records := load_arriving_records(folder, columns["id_column"]):
            matches = load_matches(folder, graph, records)
            return None if matches is None else (graph.featuriser.apply(records.fields), matches)
    elif arrivals := load_arrivals(folder, columns=graph.columns, **columns):
        matches = load_matches(folder, graph, arrivals)
        return None if matches is None else (arrivals.features, matches)
    return None


def report_text(reports: list[Report]) -> str:
    score_rows = [
        [
            report.name,
            str(report.communities),
            "-" if report.homophily is None else f"{report.homophily:.2f}",
            entities,
            *scores[report.teacher].cells(),
            *scores["k-means"].cells(),
        ]
        for report in reports
        for entities, scores in report.scores.items()
    ]
    route_rows = [
        [
            report.name,
            str(recall.communities),
            sought,
            str(recall.budget),
            f"{recall.share:.1f}",
            f"{recall.recall:.1f} ± {recall.recall_std:.1f}",
            "not installed" if recall.faiss_recall is None else f"{recall.faiss_recall:.1f}",
        ]
        for report in reports
        for sought, recall in report.routes.items()
    ]
    parts = [f"Teacher {reports[0].teacher}; percent, as mean ± deviation over {reports[0].seeds} seeds."]
    if score_rows:
        header = ["homophily", "entities", "ACC", "NMI", "k-means ACC", "k-means NMI"]
        parts.append(text_table(["folder", "communities", *header], score_rows))
    if route_rows:
        header = ["routes to", "budget", "share compared", "recall", "FAISS IVF at that share"]
        parts.append(text_table(["folder", "communities", *header], route_rows))
    ranking_rows = [
        [report.name, method, *score.cells()]
        for report in reports
        for method, score in report.ranking.items()
    ]
    if ranking_rows:
        parts.append(text_table(["folder", "links ranked by", "MRR, of 1", "hits@10"], ranking_rows))
    return "\n\n".join(parts)


def save_plot(reports: list[Report], path: Path) -> None:
    from trainer.evaluation import plots

    panels: list[plots.Panel] = []
    placed = [report for report in reports if report.homophily is not None]
    if placed:
        teacher = placed[0].teacher
        series = {
            teacher: [report.scores["graph"][teacher].acc for report in placed],
            f"{teacher}, arrivals": [report.scores["arrivals"][teacher].acc for report in placed],
            "k-means": [report.scores["graph"]["k-means"].acc for report in placed],
        }
        graphs = [(report.name, report.homophily or 0.0) for report in placed]
        panels.append(partial(plots.accuracy_against_homophily, graphs=graphs, accuracy=series))
    for report in reports:
        for sought, recall in report.routes.items():
            title = f"{report.name}: {sought}, {recall.communities} communities"
            panels.append(partial(plots.recall_against_share, title=title, curves=recall.curves))
    if not panels:
        raise InputError("There is nothing to plot without edges or matches; leave out --plot.")
    plots.save_panels(path, panels)
