"""Regenerates the tables and the plot of docs/quality.md: `python -m benchmarks.paper [SECTION...]`."""

import re
import sys
import time
from functools import cache, partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import spearmanr

from benchmarks.copies import copied
from benchmarks.pages import replace_section
from tests.support.needs import ROOT, SHARED_DATA
from trainer import train
from trainer.evaluation.plots import accuracy_against_homophily, save_panels
from trainer.evaluation.quality import Score, Trial, held_out_models
from trainer.evaluation.scores import accuracy
from trainer.evaluation.text import text_table
from trainer.graph.folder import load_labels
from trainer.graph.generator import Relation, generate
from trainer.graph.graph import Graph
from trainer.graph.homophily import RelationProfile, profile_relations

GRAPHS = (
    *("acm", "dblp", "yelp", "imdb", "cora", "flickr"),
    *("texas", "wisconsin", "chameleon", "chameleon-logbins", "squirrel"),
)

# Quoted from arXiv 2609.12356, tables 1 to 3. A name after the colon is the one relation that was used.
PAPER_HOMOPHILY = {
    "acm": "0.82 / 0.73",
    "dblp": "0.80 / 0.60",
    "yelp": "0.64 / 0.49",
    "imdb": "0.62 / 0.55",
    "texas": "0.06 / 0.06",
    "wisconsin": "0.18 / 0.18",
    "chameleon-logbins": "0.32 / 0.32",
}
PAPER_SNAPKG = {
    "acm": (91.50, 71.08),
    "dblp": (91.82, 74.03),
    "yelp": (91.20, 69.65),
    "imdb": (46.67, 3.42),
    "texas": (36.61, 8.08),
    "wisconsin": (35.14, 9.72),
    "chameleon-logbins": (31.07, 8.80),
    "dblp:APVPA": (90.07, 71.12),
    "dblp:APTPA": (56.42, 21.51),
    "yelp:BSB": (90.05, 66.58),
    "yelp:BUB": (37.18, 0.57),
}
# The highest ACC reported by SMHGC, DEMM+, SGLA+, MCGC, Dink-Net or DGAC.
BEST_PUBLISHED = {
    "acm": 93.9,
    "dblp": 93.7,
    "yelp": 93.0,
    "imdb": 61.8,
    "cora": 78.1,
    "texas": 75.1,
    "wisconsin": 80.9,
    "chameleon": 42.1,
    "squirrel": 34.4,
}


class Study:
    """A method for each section. It returns the section's text, and no graph is scored twice."""

    def __init__(self, data: Path, docs: Path, seeds: int, graphs: list[str]) -> None:
        self._data, self._docs, self._seeds, self._graphs = data, docs, seeds, graphs
        self._trial = cache(self._load)
        self._profiles = cache(
            lambda name: profile_relations(self._trial(name).graph, self._trial(name).labels)
        )
        self._taught = cache(lambda name, teacher: self._trial(name).taught(teacher))
        self._k_means = cache(lambda name: self._trial(name).k_means())

    def homophily(self) -> str:
        rows = []
        for name in self._graphs:
            profiles = self._profiles(name)
            shares = [profile.homophily.share for profile in profiles]
            each = ", ".join(f"{p.name} {p.homophily.share:.2f} ({p.estimate:.2f})" for p in profiles)
            rows.append(
                [name, each, f"{max(shares):.2f} / {np.mean(shares):.2f}", PAPER_HOMOPHILY.get(name, "-")]
            )
        header = ["graph", "measured, with the label-free estimate", "highest / mean, measured", "quoted"]
        return f"{text_table(header, rows)}\n\n{self._ranking()}"

    def snapkg(self) -> str:
        rows = []
        for name, (acc, nmi) in PAPER_SNAPKG.items():
            if name.partition(":")[0] in self._graphs:
                score = self._taught(name, "snapkg")
                title = re.sub(":(.*)", r", \1 alone", name)
                rows.append([title, *score.cells(), f"{acc:.2f}", f"{nmi:.2f}", f"{score.acc - acc:+.1f}"])
        header = ["graph", "ACC, measured", "NMI, measured", "ACC, quoted", "NMI, quoted", "ACC difference"]
        return text_table(header, rows)

    def auto(self) -> str:
        rows = [
            [
                name,
                *self._taught(name, "auto").cells(),
                *self._k_means(name).cells(),
                str(BEST_PUBLISHED.get(name, "-")),
            ]
            for name in self._graphs
        ]
        return text_table(["graph", *_measured("auto", "k-means"), "best published ACC, quoted"], rows)

    def arrivals(self) -> str:
        rows = []
        for name in self._graphs:
            trial = self._trial(name)
            models = held_out_models(trial.graph, trial.communities, self._seeds, "auto")
            rows.append([name, *trial.arrivals(models).cells(), *trial.k_means_arrivals().cells()])
        return text_table(["graph", *_measured("auto", "k-means")], rows)

    def guide(self) -> str:
        rows = [[name, *self._trial(name).guided().cells()] for name in self._graphs]
        return text_table(["graph", *_measured("guided")], rows)

    def generated(self) -> str:
        three = {
            name: Relation(6_000, homophily) for name, homophily in (("a", 0.0), ("b", 0.05), ("c", 0.1))
        }
        cases = {
            "one heterophilous": {"a": three["a"]},
            "three heterophilous": three,
            "three heterophilous, one of noise": three | {"noise": Relation(6_000, None)},
        }
        rows = []
        for title, relations in cases.items():
            trial = Trial(*generate(3_000, 5, relations, separation=2.0), 5, self._seeds)
            scores: list[Score] = [trial.k_means(), trial.taught("snapkg"), trial.taught("auto")]
            rows.append([title, *(score.cells()[0] for score in scores)])
        return text_table(["relations", *(f"{m} ACC, measured" for m in ("k-means", "snapkg", "auto"))], rows)

    def sizes(self) -> str:
        """One seed, since each cell takes a minute."""
        rows = []
        for name in ("cora", "wisconsin", "texas"):
            trial, cells = self._trial(name), [name]
            for size in (0, 320_000, 1_280_000):
                graph, labels = (
                    copied(trial.graph, trial.labels, size, 0) if size else (trial.graph, trial.labels)
                )
                fit = train(graph, trial.communities)
                found = fit.communities, fit.model.assign(graph.features)
                cells.append(" / ".join(f"{100 * accuracy(labels, each):.1f}" for each in found))
                print(*cells, file=sys.stderr, flush=True)
            rows.append(cells)
        return text_table(["graph", "as published", "320,000 entities", "1,280,000"], rows)

    def plot(self) -> str:
        graphs = [(name, max(p.homophily.share for p in self._profiles(name))) for name in self._graphs]
        accuracy = {
            teacher: [self._taught(name, teacher).acc for name in self._graphs]
            for teacher in ("auto", "snapkg")
        } | {"k-means": [self._k_means(name).acc for name in self._graphs]}
        panel = partial(accuracy_against_homophily, graphs=graphs, accuracy=accuracy)
        save_panels(self._docs / "homophily.png", [panel])
        return "![Measured ACC of graph entities against homophily](homophily.png)"

    def _load(self, name: str) -> Trial:
        folder, _, relation = name.partition(":")
        graph = Graph.load(self._data / "graphs" / folder)
        labels = load_labels(self._data / "graphs" / folder, graph)
        graph = graph.with_relations([relation]) if relation else graph
        return Trial(graph, labels, len(np.unique(labels)), self._seeds)

    def _ranking(self) -> str:
        def figures(profile: RelationProfile) -> tuple[float, float, float]:
            return (
                profile.estimate,
                profile.homophily.share,
                profile.homophily.adjusted(profile.homophily.share),
            )

        by_graph = [np.array(list(map(figures, self._profiles(name)))) for name in self._graphs]
        everything = np.concatenate(by_graph)
        raw, adjusted = (spearmanr(everything[:, 0], everything[:, column]).statistic for column in (1, 2))
        # The signs of each pair of one graph's relations: above zero where the two orders agree.
        orders = np.concatenate(
            [
                (rows[:, None, :2] - rows[:, :2]).prod(axis=2)[np.triu_indices(len(rows), 1)]
                for rows in by_graph
            ]
        )
        return (
            f"Measured: within a graph, the estimate puts {(orders > 0).sum()} of {len(orders)} pairs of "
            f"relations in the right order. Across all {len(everything)} relations,\nits rank correlation is "
            f"{raw:.2f} with homophily, and {adjusted:.2f} with homophily above chance."
        )


SECTIONS = [name for name in vars(Study) if not name.startswith("_")]


def _measured(*methods: str) -> list[str]:
    return [f"{method} {score}, measured" for method in methods for score in ("ACC", "NMI")]


def main(
    sections: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(SECTIONS)}; all by default.")
    ] = None,
    data: Annotated[Path, typer.Option(help="Holds graphs/NAME for each graph.")] = SHARED_DATA,
    docs: Annotated[Path, typer.Option(help="Holds quality.md.")] = ROOT / "docs",
    seeds: Annotated[int, typer.Option(min=1, help="The page's text says five.")] = 5,
    graphs: Annotated[str, typer.Option(help="The graphs to score, between commas.")] = ",".join(GRAPHS),
) -> None:
    if unknown := set(sections or []) - set(SECTIONS):
        sys.exit(f"There is no section {min(unknown)!r}; choose among {', '.join(SECTIONS)}.")
    names = graphs.split(",")
    if missing := [name for name in names if not (data / "graphs" / name).is_dir()]:
        sys.exit(f"{data / 'graphs'} lacks {', '.join(missing)}; give --data, or fewer --graphs.")
    study = Study(data, docs, seeds, names)
    for section in sections or SECTIONS:
        started = time.process_time()
        text = getattr(study, section)()
        replace_section(docs / "quality.md", section, text)
        print(text, end="\n\n", flush=True)
        print(f"{section} took {time.process_time() - started:.0f} CPU seconds.", file=sys.stderr)


if __name__ == "__main__":
    typer.run(main)
