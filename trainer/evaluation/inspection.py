"""The report of `snapstream inspect`."""

from typing import Any

import numpy as np

from trainer.evaluation.text import text_table
from trainer.graph.graph import Graph
from trainer.graph.homophily import RelationProfile, profile_relations
from trainer.graph.labels import class_count
from trainer.graph.verdict import judge

SHOWN_RELATIONS = 30


def inspection(graph: Graph, labels: np.ndarray | None) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    profiles = profile_relations(graph, labels)
    return {
        "entities": len(graph),
        "features": graph.features.shape[1],
        "labelled": 0 if labels is None else int((labels >= 0).sum()),
        "classes": class_count(labels) or 0,
        "relations": list(map(_relation, profiles)),
        "rank_correlation": rank_correlation(profiles),
        "verdict": judge(profiles),
    }


def rank_correlation(profiles: list[RelationProfile]) -> float | None:
    """Spearman's, between the label-free estimate and homophily above chance. None where it means nothing."""
    pairs = np.array(
        [
            (profile.estimate, profile.homophily.adjusted(profile.homophily.share))
            for profile in profiles
            if profile.homophily and profile.estimate is not None
        ]
    )
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return None
    from scipy.stats import spearmanr  # Takes longer to import than a small graph takes to inspect.

    return float(spearmanr(pairs).statistic)


def inspection_text(report: dict[str, Any]) -> str:
    relations = report["relations"]
    lines = [
        f"{report['entities']:,} entities, {report['features']:,} features, {len(relations):,} relations, "
        + (
            f"{report['labelled']:,} labelled in {report['classes']} classes"
            if report["labelled"]
            else "no labels"
        )
    ]
    if relations:
        largest = sorted(relations, key=lambda relation: -relation["edges"])[:SHOWN_RELATIONS]
        lines += ["", relation_table(largest, bool(report["labelled"])), ""]
        if len(relations) > len(largest):
            lines.append(f"These are the {len(largest)} largest; --json lists all.")
        if report["labelled"]:
            lines.append("homophily: the share of linked pairs whose ends have the same label.")
        lines.append("estimate: from features alone; 0 is chance, 1 is alike, and below 0 is opposite.")
    if report["rank_correlation"] is not None:
        lines.append(f"Rank correlation of the estimate with the labels: {report['rank_correlation']:.2f}.")
    return "\n".join([*lines, "", *(f"{teacher}: {words}" for teacher, words in report["verdict"].items())])


def relation_table(relations: list[dict[str, Any]], labelled: bool) -> str:
    header = ["relation", "edges", "entities reached", "estimate"]
    rows = [
        [row["name"], f"{row['edges']:,}", f"{row['coverage']:.0%}", _figure(row["estimate"])]
        for row in relations
    ]
    if labelled:
        header += ["homophily", "95% interval", "chance"]
        for cells, row in zip(rows, relations, strict=True):
            interval = " to ".join(map(_figure, row["interval"] or [None]))
            cells += [_figure(row["homophily"]), interval, _figure(row["chance"])]
    return text_table(header, rows)


def _relation(profile: RelationProfile) -> dict[str, Any]:
    measured = profile.homophily
    return {
        "name": profile.name,
        "edges": profile.edges,
        "coverage": profile.coverage,
        "estimate": profile.estimate,
        "dependence": profile.dependence,
        "homophily": measured and measured.share,
        "interval": measured and [measured.low, measured.high],
        "chance": measured and measured.chance,
        "labelled_pairs": measured.pairs if measured else 0,
    }


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
