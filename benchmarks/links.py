"""Regenerates the tables of docs/links.md: `python -m benchmarks.links [SECTION...]`."""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from threadpoolctl import threadpool_limits

from benchmarks.harness import cpu_seconds, fresh_system, load_graph, peak_megabytes, real_kafka
from benchmarks.pages import rounded, show_table
from snapstream import Model
from snapstream.linking.evidence import Triples
from snapstream.linking.linker import RankedLinks, named_links
from snapstream.linking.neighbours import as_columns, unit_rows
from snapstream.linking.reading import read_links
from snapstream.ragged import best_of_each
from tests.support.needs import ROOT, SHARED_DATA
from tests.support.samples import names
from trainer import Graph, train
from trainer.evaluation.holdout import hold_out
from trainer.graph.generator import generate, skewed_relations
from trainer.link_routes.held_links import HeldLinks
from trainer.linking.quality import LinkTrial, RankingScore, link_trial, ranks_by_method
from trainer.linking.ranks import linker_ranks, popularity_places, ranks_at_depth, ranks_by

PAGE = ROOT / "docs/links.md"
GRAPHS = [
    *("fb15k-237", "cora", "acm", "dblp", "yelp", "imdb", "flickr"),
    *("chameleon", "chameleon-logbins", "squirrel", "texas", "wisconsin"),
]
STREAMED = ["fb15k-237", "cora"]
HELD, SHARE, TOP = 0.1, 0.1, 10
GENERATED = 500_000
LOAD = 12
"""For the rate, each held-out entity is sent under so many ids."""

Table = list[list[str]]


class Trials:
    """Models are trained once, and kept in `folder`."""

    def __init__(self, data: Path, folder: Path) -> None:
        self._data, self._folder = data, folder

    def of(self, name: str, seed: int = 0) -> tuple[Graph, LinkTrial]:
        if name == "generated":
            whole, _ = generate(GENERATED, 200, skewed_relations(20, 10 * GENERATED), separation=6)
        else:
            whole = Graph.load(self._data / "graphs" / name)
        graph, known, held = hold_out(whole, seed, 2_000 / GENERATED if name == "generated" else HELD)
        path = self._folder / f"{name}-{seed}.model"
        if not path.exists():
            train(graph, seed=seed).model.save(path)
        return graph, link_trial(whole, Model.load(path), known, held)


def keys(trial: LinkTrial, links: HeldLinks | RankedLinks) -> np.ndarray:
    return Triples(*links[:3]).keys(trial.linker.index)


def search(trial: LinkTrial) -> list[float]:
    """The deepest search that stays within the share, found on a sample of the arrivals."""
    linker, arrivals, links = trial
    sample = HeldLinks(*(column[links.arrivals < 60] for column in links))
    allowed = SHARE * linker.index.size
    depth = allowed / 2
    for _ in range(3):
        depth *= 0.98 * allowed / ranks_at_depth(linker, arrivals[:60], sample, int(depth)).searched.mean()
    while (found := ranks_at_depth(*trial, int(depth))).searched.mean() > allowed and depth >= 2:
        depth *= 0.99 * allowed / found.searched.mean()
    by_popularity = popularity_places(linker, links) <= found.searched
    shares = found.searched.mean() / linker.index.size, np.isfinite(found.ranks).mean(), by_popularity.mean()
    return [100 * each for each in shares]


def ten_links(trial: LinkTrial) -> list[float]:
    linker, arrivals, links = trial
    index, count = linker.index, arrivals.shape[0]
    ends = np.argsort(-index.degrees.data, kind="stable")[:TOP]
    commonest = (index.end_kinds[ends] ^ 1, index.given_rows[index.end_rows[ends]])
    baseline = HeldLinks(np.arange(count).repeat(TOP), *(np.tile(each, count) for each in commonest))
    found = linker.links(arrivals)
    right = [np.isin(keys(trial, each), keys(trial, links)).sum() for each in (found, baseline)]
    shares = (each / total for each in right for total in (TOP * count, len(links.kinds)))
    return [100 * each for each in (found.scores.mean(), *shares)]


def quality(trials: Trials, graphs: list[str], seeds: int) -> dict[str, Table]:
    tables = {
        "ranking": [["graph", "MRR", "popularity", "cosine", "hits@10", "popularity", "cosine"]],
        "search": [["graph", "share searched", "true partners in it", "in as many of the most linked"]],
        "ten": [["graph", "mean score", "precision", "recall", "commonest: precision", "recall"]],
    }
    for name in graphs:
        runs = defaultdict(list)
        for seed in range(seeds):
            _, trial = trials.of(name, seed)
            runs["ranking"].append(ranks_by_method(trial))
            runs["search"].append(search(trial))
            runs["ten"].append(ten_links(trial))
        ours, *others = (
            RankingScore.of(run[method] for run in runs["ranking"]) for method in runs["ranking"][0]
        )
        mrr = [ours.cells()[0], *(f"{each.mrr:.3f}" for each in others)]
        tables["ranking"].append([name, *mrr, *(f"{each.hits_at_10:.1f}" for each in (ours, *others))])
        for section in ("search", "ten"):
            tables[section].append([name, *(f"{each:.1f}" for each in np.mean(runs[section], axis=0))])
        print(*(table[-1] for table in tables.values()), sep="\n", file=sys.stderr, flush=True)
    return tables


def vote_ranks(trial: LinkTrial, cosine_weight: float) -> np.ndarray:
    """The 50 most alike known entities vote for their own partners, and cosine is added."""
    linker, arrivals, links = trial
    index, unit = linker.index, unit_rows(linker.model, arrivals)

    @lru_cache(1)
    def votes_of(arrival: int) -> tuple[np.ndarray, np.ndarray]:
        cosines = (index.features @ as_columns(unit[[arrival]])).ravel()
        voters = np.argsort(-cosines)[:50]
        return cosines, (cosines[voters] / (cosines[voters].sum() + 1e-9)) @ index.far_ends[voters].real

    def scores_of(query: int) -> np.ndarray:
        cosines, votes = votes_of(query // index.kinds)
        ends = index.end_kinds == (query % index.kinds) ^ 1
        return cosine_weight * cosines + np.bincount(index.end_rows[ends], votes[ends], index.size)

    return ranks_by(linker, links, links.arrivals * index.kinds + links.kinds, scores_of)


def splits(trials: Trials, graphs: list[str], seeds: int) -> dict[str, Table]:
    table = [["MRR", "ours, in each split", "the vote, in each split"]]
    for name in STREAMED:
        each_split = [trials.of(name, seed)[1] for seed in range(seeds)]
        ours = [np.mean(1 / linker_ranks(*trial).ranks) for trial in each_split]
        votes = ([np.mean(1 / vote_ranks(trial, weight)) for trial in each_split] for weight in (0.01, 0.5))
        table.append([name, *(", ".join(map("{:.3f}".format, each)) for each in (ours, max(votes, key=sum)))])
    return {"splits": table}


def stream(trials: Trials, graphs: list[str], seeds: int) -> dict[str, Table]:
    table = [
        [
            "graph",
            "agree with the offline ten",
            "lead to another arrival",
            "arrivals a CPU-second",
            "peak memory, MB",
        ]
    ]
    with real_kafka() as kafka:
        for name in STREAMED:
            graph, (linker, arrivals, _) = trials.of(name)
            ids = names(arrivals.shape[0], "new")
            with fresh_system(kafka) as system:
                load_graph(system, graph, linker.model)
                system.start("worker")
                process = system.start("link").says("Ranking the links")
                spent = []
                for copies in (range(1), range(1, 1 + LOAD)):
                    sent = [f"{each}-{copy}" for copy in copies for each in ids]
                    system.send(sent, arrivals[np.arange(len(sent)) % len(ids)])
                    system.drained()
                    system.drained("lp", system.connection.linker_group)
                    spent.append(cpu_seconds(process))
                memory = peak_megabytes(process)
                streamed = read_links(system.cluster, [f"{each}-0" for each in ids])
            offline = named_links(linker, linker.links(arrivals), graph.ids, len(ids))
            pairs = ((streamed[f"{each}-0"], links) for each, links in zip(ids, offline, strict=True))
            shared = [
                set.intersection(
                    *({(each.relation, each.inverse, each.id) for each in links} for links in pair)
                )
                for pair in pairs
            ]
            newcomers = sum(link.id.startswith("new") for links in streamed.values() for link in links)
            shares = [f"{count / TOP / len(ids):.1%}" for count in (sum(map(len, shared)), newcomers)]
            table.append([name, *shares, rounded(len(sent) / np.diff(spent)[0]), f"{memory:,.0f}"])
    return {"stream": table}


def exhaustive(trial: LinkTrial, count: int) -> np.ndarray:
    """The keys of the ten best links of so many arrivals, with every entity scored for every kind."""
    linker, index, found = trial.linker, trial.linker.index, []
    for arrival in range(count):
        [(_, evidence)] = linker.evidence(trial.arrivals[[arrival]], 0)
        partners, best = np.arange(index.size, dtype=np.int32), []
        for kind in np.flatnonzero(index.holders):
            scores = linker.score(evidence, Triples(0 * partners, np.full_like(partners, kind), partners))
            best += [
                (scores[row], kind, index.given_rows[row]) for row in best_of_each(0 * partners, scores, TOP)
            ]
        found += [(arrival, kind, row) for _, kind, row in sorted(best, reverse=True)[:TOP]]
    return keys(trial, HeldLinks(*np.array(found).T))


def speed(trials: Trials, graphs: list[str], seeds: int) -> dict[str, Table]:
    table = [
        ["graph", "arrivals a CPU-second", "exhaustive, all kinds", "exhaustive, one kind", "times one kind"]
    ]
    for name in ("fb15k-237", "generated"):
        _, trial = trials.of(name)
        linker, arrivals, _ = trial
        ours, whole = [], []
        for _ in range(3):
            ours.append(arrivals.shape[0] / cpu_time(lambda: linker.links(arrivals)))  # noqa: B023
            whole.append(1 / cpu_time(lambda: exhaustive(trial, 1)))  # noqa: B023
        rate, slow = np.median(ours), np.median(whole)
        one_kind = slow * np.count_nonzero(linker.index.holders)
        table.append([name, rounded(rate), f"{slow:.2f}", rounded(one_kind), rounded(rate / one_kind)])
    return {"speed": table}


def cpu_time(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def main(
    sections: Annotated[
        list[str] | None, typer.Argument(help="Of quality, splits, stream, speed; all by default.")
    ] = None,
    data: Annotated[Path, typer.Option(help="Holds graphs/.")] = SHARED_DATA,
    graph: Annotated[
        list[str] | None, typer.Option(help="For quality: only these, and no page is written.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="The page's text says three.")] = 3,
    models: Annotated[Path | None, typer.Option(help="A folder that keeps the models between runs.")] = None,
) -> None:
    measures = {"quality": quality, "splits": splits, "stream": stream, "speed": speed}
    if unknown := set(sections or []) - set(measures):
        sys.exit(f"There is no section {min(unknown)!r}; choose among {', '.join(measures)}.")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        trials = Trials(data, models or Path(folder))
        for measure in sections or measures:
            for section, table in measures[measure](trials, graph or GRAPHS, seeds).items():
                show_table(table, None if graph else PAGE, section)


if __name__ == "__main__":
    typer.run(main)
