"""Trains on a generated graph the size of OGB-WikiKG2: `make scale`."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Annotated

import numpy as np
import typer
from sklearn.cluster import MiniBatchKMeans

from benchmarks.pages import PAGE, show_table
from trainer import Graph, train
from trainer.evaluation.routes import duplicate_curve, faiss_curve, recall_at
from trainer.evaluation.scores import accuracy
from trainer.graph.generator import generate, skewed_relations
from trainer.graph.sampling import MOST_ENTITIES

ENTITIES, EDGES, RELATIONS, FEATURES, COMMUNITIES = 2_500_000, 16_000_000, 535, 128, 1024
SEPARATION = 8.0
"""Between community centres. Each feature has noise of 1 around its centre."""
COPIES = 20_000
COPY_NOISE = 0.5


def measure(fraction: float, seed: int) -> dict[str, str]:
    relations = skewed_relations(RELATIONS, round(fraction * EDGES), seed)
    graph, planted = generate(
        round(fraction * ENTITIES),
        COMMUNITIES,
        relations,
        features=FEATURES,
        separation=SEPARATION,
        seed=seed,
    )
    started, cpu_started = time.perf_counter(), time.process_time()
    fit = train(graph, COMMUNITIES, seed)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    model = fit.model
    method = MiniBatchKMeans(COMMUNITIES, batch_size=8192, random_state=seed)
    k_means = method.fit(graph.features[:MOST_ENTITIES]).predict(graph.features)
    copies, matches = planted_duplicates(graph, seed)
    (ours,) = duplicate_curve(model, graph.features, copies, matches, [model.er_budget])
    baseline = faiss_curve(graph.features, copies, matches, COMMUNITIES, seed)
    return {
        "entities": f"{len(graph):,}",
        "edges": f"{sum(edges.nnz for edges in graph.relations.values()):,}",
        "training, seconds": f"{seconds:.0f}",
        "training, CPU seconds": f"{cpu_seconds:.0f}",
        "peak memory with the graph, GB": f"{peak / 1e9:.1f}",
        "model file, MB": f"{len(model.to_bytes()) / 1e6:.0f}",
        "ACC from features alone": f"{100 * accuracy(planted, model.assign(graph.features)):.1f}",
        "ACC of mini-batch k-means": f"{100 * accuracy(planted, k_means):.1f}",
        "share at the default budget, %": f"{100 * ours.share:.2f}",
        "duplicates found, %": f"{100 * ours.recall:.1f}",
        "by FAISS IVF at that share, %": f"{100 * recall_at(baseline, ours.share):.1f}",
    }


def planted_duplicates(graph: Graph, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Copies with Gaussian noise, which is not the noise that the projector is trained on."""
    rng = np.random.default_rng([seed, COPIES])
    originals = rng.integers(len(graph), size=COPIES)
    copies = graph.features[originals] + COPY_NOISE * rng.standard_normal((COPIES, FEATURES), np.float32)
    return copies, np.column_stack([np.arange(COPIES), originals])


def main(
    fractions: Annotated[list[float] | None, typer.Argument(help="Of the full size; 1 by default.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the graph and of training.")] = 0,
    write: Annotated[bool, typer.Option("--write", help="Put the table in the docs.")] = False,
) -> None:
    runs = {}
    for fraction in fractions or [1]:
        # A process of its own, so that the peak of its memory is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            runs[f"{fraction:g} of the size"] = figures = pool.submit(measure, fraction, seed).result()
        print(f"Measured {figures['entities']} entities.", file=sys.stderr)
    table = [["", *runs], *([name, *(run[name] for run in runs.values())] for name in figures)]
    show_table(table, PAGE if write else None, "scale")


if __name__ == "__main__":
    typer.run(main)
