"""Regenerates the tables of docs/routes.md: `python -m benchmarks.routes [SECTION...]`."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.pages import replace_section
from snapstream import Model
from snapstream.files.records import read_records
from tests.support.needs import ROOT, SHARED_DATA
from trainer import Graph, train
from trainer.communities.count import count_due
from trainer.evaluation.holdout import hold_out
from trainer.evaluation.routes import (
    Point,
    duplicate_curve,
    faiss_curve,
    link_curve,
    most_linked_recall,
    recall_at,
    target_recall,
)
from trainer.evaluation.text import text_table
from trainer.graph.folder import load_arrivals, load_matches
from trainer.link_routes.held_links import held_links
from trainer.projector.gate import judge

DUPLICATES = {"dblp-acm": 64, "amazon-google": 64, "amazon-google-minilm": 64}
LINKS = {"fb15k-237": 64, "cora": 64, "chameleon": 64, "texas": 12, "wisconsin": 12}
RECORDS = dict.fromkeys(["abt-buy", "amazon-google", "dblp-acm", "imdb-tmdb", "imdb-tvdb"])
GROWN_TO = 200_000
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
        "on `lp`": 100 * target_recall(model, graph.features, arrivals, edges, LP_SHARE),
        "most linked, no model": 100 * most_linked_recall(graph, edges, LP_SHARE, seed),
        "FAISS IVF": 100 * recall_at(baseline, LP_SHARE),
        "`lp_routes`, told the kind": 100 * recall_at(curve, LP_SHARE),
        "share at budget 0.1": 100 * next(point.share for point in curve if point.setting == LP_SHARE),
    }


def paired_records(folder: Path) -> tuple[Graph, np.ndarray]:
    """Both sources as one graph, and for each true pair its row in the second source, then in the first."""
    truth = read_records(folder / "truth.csv.gz", id_column="").fields
    entity = {(row["source"], row["id"]): row["cluster"] for row in truth}
    records, sources, pairs, first = [], [], [], {}
    for source in sorted({row["source"] for row in truth}):
        read = read_records(folder / f"{source}.csv.gz")
        for row, id in enumerate(read.ids, len(records)):
            if (partner := first.setdefault(entity[source, id], row)) < len(records):
                pairs.append((row, partner))
        records += read.fields
        sources += [source] * len(read)
    return Graph.from_records(records, sources=sources), np.array(pairs)


def pairs_met(model: Model, graph: Graph, pairs: np.ndarray, budget: float | None = None) -> Point:
    rows = graph.as_seen_by(model).features
    return duplicate_curve(model, rows, rows, pairs, [budget or model.er_budget])[0]


def records(folder: Path, communities: None, seed: int) -> Figures:
    graph, pairs = paired_records(folder)
    model = train(graph, communities, seed).model
    together = pairs_met(model, graph, pairs)
    # FAISS needs dense rows, and at this width takes longer than all the rest.
    baseline = None if seed else faiss_curve(graph.features, graph.features, pairs, model.communities)

    first = train(graph.subgraph(np.array(graph.sources) == graph.sources[0]), communities, seed).model
    refreshed = train(graph, communities, seed, previous=first).model
    late = pairs_met(first if judge(refreshed, first, graph) else refreshed, graph, pairs)

    half, _, unseen = hold_out(graph, seed, 0.5)
    new = np.isin(pairs, unseen)
    new_pairs = np.where(new[:, :1], pairs, pairs[:, ::-1])[new.any(axis=1)]
    before = pairs_met(train(half, communities, seed).model, graph, new_pairs, model.er_budget)
    return {
        "pairs that meet": 100 * together.recall,
        "share compared": 100 * together.share,
        "FAISS IVF at that share": 100 * recall_at(baseline, together.share) if baseline else np.nan,
        "second source late": 100 * late.recall,
        "its share": 100 * late.share,
        "before any training on them": 100 * before.recall,
    }


def growth(data: Path) -> str:
    """A model that is trained again only when its count is due. Each row is its worst moment, just before."""
    people = read_records(data / "records/historical/people.csv.gz").fields
    rng = np.random.default_rng(0)
    # Beyond the real records, each is the first name of one real record with the other fields of another.
    mixed = rng.integers(len(people), size=(GROWN_TO - len(people), 2)).tolist()
    people += [people[a] | {"first_name": people[b].get("first_name")} for a, b in mixed]

    def share(model: Model, graph: Graph) -> float:
        rows = graph.as_seen_by(model).features
        return duplicate_curve(model, rows, rows[:5000], np.zeros((1, 2), int), [model.er_budget])[0].share

    rows, live = [], train(Graph.from_records(people[:1])).model
    for size in range(2, GROWN_TO + 1):
        if count_due(live, size) or size == GROWN_TO:
            graph = Graph.from_records(people[:size])
            grown, fresh = train(graph, previous=live).model, train(graph).model
            old, new = (model.assign(people[: live.sizes.sum()]) for model in (live, grown))
            shares = [share(model, graph) for model in (live, grown, fresh)]
            counts = [f"{size:,}", f"{live.communities} to {grown.communities}"]
            rows.append([*counts, *(f"{100 * each:.1f}" for each in [*shares, np.mean(old != new)])])
            print(*rows[-1], file=sys.stderr)
            live = live if judge(grown, live, graph) else grown
    return text_table(
        ["records", "communities", "share before", "share after", "trained afresh", "moved"], rows
    )


def _cell(runs: np.ndarray) -> str:
    return f"{runs[0]:.1f}" if np.isnan(runs).any() else f"{runs.mean():.1f} ± {runs.std():.1f}"


def table(measure: Callable[..., Figures], data: Path, sets: dict, seeds: int) -> str:
    rows = []
    for name, communities in sets.items():
        runs = [measure(data / name, communities, seed) for seed in range(seeds)]
        columns = np.array([list(run.values()) for run in runs]).T
        rows.append([name, *map(_cell, columns)])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    return text_table(["data", *runs[0]], rows)


def main(
    sections: Annotated[
        list[str] | None, typer.Argument(help="Of records, duplicates, links, growth; all by default.")
    ] = None,
    data: Annotated[Path, typer.Option(help="Holds records/, graphs/ and duplicates/.")] = SHARED_DATA,
    docs: Annotated[Path, typer.Option(help="Holds routes.md.")] = ROOT / "docs",
    seeds: Annotated[int, typer.Option(min=1, help="The page's text says three.")] = 3,
) -> None:
    if find_spec("faiss") is None:
        sys.exit("The baseline needs FAISS; install faiss-cpu.")
    if not (data / "duplicates").is_dir():
        sys.exit(f"{data} has no duplicates folder; give --data.")
    tables = {
        "records": lambda: table(records, data / "records", RECORDS, seeds),
        "duplicates": lambda: table(duplicates, data / "duplicates", DUPLICATES, seeds),
        "links": lambda: table(links, data / "graphs", LINKS, seeds),
        "growth": lambda: growth(data),
    }
    if unknown := set(sections or []) - set(tables):
        sys.exit(f"There is no section {min(unknown)!r}; choose among {', '.join(tables)}.")
    for section in sections or tables:
        text = tables[section]()
        replace_section(docs / "routes.md", section, text)
        print(text, end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
