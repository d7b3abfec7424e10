"""Regenerates the tables of docs/routes.md: `python -m benchmarks.routes`."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.pages import replace_section
from tests.support.needs import ROOT, SHARED_DATA
from trainer import Graph, train
from trainer.evaluation.holdout import hold_out
from trainer.evaluation.routes import duplicate_curve, faiss_curve, link_curve, recall_at, target_recall
from trainer.evaluation.text import text_table
from trainer.graph.folder import load_arrivals, load_matches
from trainer.link_routes.held_links import held_links

DUPLICATES = {"dblp-acm": 64, "amazon-google": 64, "amazon-google-minilm": 64}
LINKS = {"fb15k-237": 64, "cora": 64, "chameleon": 64, "texas": 12, "wisconsin": 12}
ER_SHARE, LP_SHARE = 0.05, 0.1

Figures = dict[str, float]


def duplicates(folder: Path, communities: int, seed: int) -> Figures:
    graph = Graph.load(folder)
    arrivals = load_arrivals(folder)
    matches = load_matches(folder, graph, arrivals)
    model = train(graph, communities, seed).model
    curve = duplicate_curve(model, graph.features, arrivals.features, matches)
    baseline = faiss_curve(graph.features, arrivals.features, matches, communities, seed)
    return {
        "recall at a 5% share": 100 * recall_at(curve, ER_SHARE),
        "FAISS IVF": 100 * recall_at(baseline, ER_SHARE),
        "home alone": 100 * curve[0].recall,
        "share at budget 0.05": 100 * next(point.share for point in curve if point.setting == ER_SHARE),
        "largest over mean": model.sizes.max() / model.sizes.mean(),
    }


def links(folder: Path, communities: int, seed: int) -> Figures:
    whole = Graph.load(folder)
    graph, known, held = hold_out(whole, seed)
    arrivals, edges = whole.features[held], held_links(whole, known, held)
    model = train(graph, communities, seed).model
    curve = link_curve(model, graph.features, arrivals, edges, (0.05, 0.08, 0.09, LP_SHARE, 0.11, 0.12, 0.15))
    pairs = np.column_stack([edges.arrivals, edges.partners])
    baseline = faiss_curve(graph.features, arrivals, pairs, communities, seed, per_pair=True)
    return {
        "recall at a 10% share": 100 * recall_at(curve, LP_SHARE),
        "FAISS IVF": 100 * recall_at(baseline, LP_SHARE),
        "in the eight targets": 100 * target_recall(model, graph.features, arrivals, edges, LP_SHARE),
        "share at budget 0.1": 100 * next(point.share for point in curve if point.setting == LP_SHARE),
        "largest over mean": model.sizes.max() / model.sizes.mean(),
    }


def table(measure: Callable[[Path, int, int], Figures], data: Path, sets: dict[str, int], seeds: int) -> str:
    rows = []
    for name, communities in sets.items():
        runs = [measure(data / name, communities, seed) for seed in range(seeds)]
        columns = np.array([list(run.values()) for run in runs]).T
        rows.append([name, *(f"{column.mean():.1f} ± {column.std():.1f}" for column in columns)])
        print(f"Measured {name}.", file=sys.stderr)
    return text_table(["data", *runs[0]], rows)


def main(
    data: Annotated[Path, typer.Option(help="Holds graphs/ and duplicates/.")] = SHARED_DATA,
    docs: Annotated[Path, typer.Option(help="Holds routes.md.")] = ROOT / "docs",
    seeds: Annotated[int, typer.Option(min=1, help="The page's text says three.")] = 3,
) -> None:
    if find_spec("faiss") is None:
        sys.exit("The baseline needs FAISS; install faiss-cpu.")
    if not (data / "duplicates").is_dir():
        sys.exit(f"{data} has no duplicates folder; give --data.")
    for measure, folder, sets in ((duplicates, "duplicates", DUPLICATES), (links, "graphs", LINKS)):
        text = table(measure, data / folder, sets, seeds)
        replace_section(docs / "routes.md", measure.__name__, text)
        print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
