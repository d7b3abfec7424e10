"""Every other interface, on a small and a large input."""

import argparse
import json
import os
import subprocess
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from scipy import sparse

import trainer
from benchmarks.harness import fresh_system, planted, real_kafka
from benchmarks.pages import PAGE, rounded, show_table
from snapstream import ErConsumer, Model, Producer, resolve
from snapstream.brokers.apache import ApacheKafka
from snapstream.files.csv_output import write_csv
from snapstream.matching.arrival import Arrival
from snapstream.resolver.accuracy import read_records_folder
from tests.support.needs import SHARED_DATA, SNAPSTREAM
from tests.support.samples import save_graph
from tests.support.system import wait_for
from trainer.graph.generator import generate, skewed_relations

MILLION = 1_000_000
Rows = Iterator[list[str]]


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def command(*arguments: object, repeats: int = 1) -> str:
    words = [SNAPSTREAM, *map(str, arguments)]
    return f"{seconds(lambda: subprocess.run(words, check=True, capture_output=True), repeats):.2f} s"


def model_calls(model: Model, many: np.ndarray) -> Rows:
    calls = {
        "`Model.assign`": model.assign,
        "`Model.er_routes`": model.er_routes,
        "`Model.lp_routes`": lambda rows: model.lp_routes(rows, model.relations[0]),
    }
    for name, call in calls.items():
        one, million = seconds(partial(call, many[:1]), 999), seconds(partial(call, many), 3)
        tracemalloc.start()
        result = call(many)
        scratch = tracemalloc.get_traced_memory()[1] - result.nbytes
        tracemalloc.stop()
        yield [
            f"{name}: one row, a million",
            f"{one * 1e6:.0f} µs",
            f"{million:.1f} s, {scratch / 1e6:.0f} MB of scratch",
        ]


def save_as(graph: trainer.Graph, folder: Path, suffix: str) -> Path:
    if suffix == "npy":
        return save_graph(graph, folder)
    folder.mkdir()
    edges = pa.concat_tables(
        pa.table({"source": each.row, "relation": pa.repeat(name, each.nnz), "target": each.col})
        for name, each in graph.relations.items()
    )
    ids = {"id": np.arange(len(graph))}
    if suffix == "csv":
        columns = {f"f{number}": column for number, column in enumerate(graph.features.T)}
        pyarrow.csv.write_csv(pa.table(ids | columns), folder / "features.csv")
        pyarrow.csv.write_csv(edges, folder / "edges.csv")
    else:
        lists = pa.FixedSizeListArray.from_arrays(graph.features.ravel(), graph.features.shape[1])
        pyarrow.parquet.write_table(pa.table(ids | {"embedding": lists}), folder / "features.parquet")
        pyarrow.parquet.write_table(edges, folder / "edges.parquet")
    return folder


def file_commands(scratch: Path) -> Rows:
    yield ["`snapstream --help`", command("--help", repeats=9), ""]
    folders: dict[str, list[Path]] = {suffix: [] for suffix in ("npy", "csv", "parquet")}
    for count in (1000, 200_000):
        graph, labels = generate(count, 20, skewed_relations(12, 8 * count), features=96, seed=7)
        for suffix, made in folders.items():
            made.append(save_as(graph, scratch / f"{suffix}{count}", suffix))
            np.save(made[-1] / "labels.npy", labels)
    sizes = "1,000 entities, 200,000"
    for suffix, made in folders.items():
        yield [
            f"`Graph.load`, {suffix}: {sizes}",
            *(f"{seconds(partial(trainer.Graph.load, each), 3):.3f} s" for each in made),
        ]
    made = folders["parquet"]
    yield [f"`inspect`: {sizes}", *(command("inspect", each) for each in made)]
    yield [f"`train`: {sizes}", *(command("train", each, "-o", each / "model") for each in made)]
    yield [
        f"`assign`: {sizes}",
        *(command("assign", each / "model", each / "features.parquet") for each in made),
    ]
    yield [f"`evaluate --seeds 1`: {sizes}", *(command("evaluate", each, "--seeds", 1) for each in made)]


def training_on_records(scratch: Path) -> Rows:
    people, times = read_records_folder(SHARED_DATA / "records/historical")[0], []
    for count in (5000, 40_000):
        path = scratch / f"people{count}.jsonl"
        path.write_text("".join(f"{json.dumps(each.fields)}\n" for each in people[:count]))
        before = sum(os.times()[2:4])
        command("train", path, "-o", scratch / "model")
        times.append(f"{sum(os.times()[2:4]) - before:.1f} CPU-seconds")
    yield ["`train` on records of people: 5,000, 40,000", *times]


def record_commands(kafka: ApacheKafka, count: int) -> dict[str, str]:
    """On so many people, each with an edge, under `snapstream run`."""
    records = read_records_folder(SHARED_DATA / "records/historical")[0][:count]
    names = sorted({name for each in records for name in each.fields})
    with fresh_system(kafka) as system:
        folder, state = system.folder, system.folder / "state"
        rows = ([row, *(each.fields.get(name, "") for name in names)] for row, each in enumerate(records))
        write_csv(folder / "people.csv", ["id", *names], rows)
        write_csv(
            folder / "edges.csv",
            ["source", "relation", "target"],
            ([row, "knows", row // 7] for row in range(count)),
        )
        times = {"`resolve`": command("resolve", folder / "people.csv", "-o", folder / "out.csv")}
        times["`snapstream.resolve` on dicts"] = (
            f"{seconds(lambda: resolve([each.fields for each in records])):.2f} s"
        )
        run = system.start("run", "--state", state).says("Every role has started")
        system.callback(run.stop)
        for label, *arguments in [
            ("`send` with `--edges`", "send", folder / "people.csv", "--edges", folder / "edges.csv"),
            ("`wait` after that, on empty topics", "wait"),
            ("`status`", "status"),
            ("`show`", "show", 1),
            ("`show --store`", "show", 1, "--store", state),
            ("`explain`", "explain", 1, 2),
            ("`explain --store`", "explain", 1, 2, "--store", state),
            *(
                (
                    f"`export {what}`",
                    "export",
                    what,
                    "-o",
                    folder / f"{what}{'.csv' * (what in ('resolved', 'links'))}",
                )
                for what in ("resolved", "links", "graph", "model")
            ),
            ("`delete`", "delete", 1),
        ]:
            times[label] = command(
                *arguments, "--broker", kafka.address, "--prefix", system.connection.prefix
            )
        ranking = "rank-links", folder / "graph", "--model", folder / "model", "-o", folder / "ranked.csv"
        times["`rank-links` of all, with that graph and model"] = command(*ranking)
    return times


def producing(kafka: ApacheKafka, many: np.ndarray) -> Rows:
    with fresh_system(kafka) as system, Producer(system.connection) as producer:

        def rate(count: int, send: Callable[[], object]) -> str:
            return f"{rounded(count / seconds(lambda: (send(), producer.flush())))} a second"

        thin = sparse.random_array((200_000, 4096), density=0.02, format="csr", dtype=np.float32, rng=0)
        yield [
            "`Producer.send` in a loop, `send_many`",
            rate(50_000, lambda: [producer.send(row, many[row]) for row in range(50_000)]),
            rate(MILLION, lambda: producer.send_many(range(MILLION), many)),
        ]
        yield [
            "`send_many`, sparse, 80 of 4,096",
            "",
            rate(200_000, lambda: producer.send_many(range(200_000), thin)),
        ]
        times = []
        for count in (1, MILLION):
            np.save(system.folder / "rows.npy", many[:count])
            times.append(
                command(
                    "send",
                    system.folder / "rows.npy",
                    "--broker",
                    kafka.address,
                    "--prefix",
                    system.connection.prefix,
                )
            )
        yield ["`send`: one row, a million", *times]


def consuming(kafka: ApacheKafka, model: Model, rows: np.ndarray, size: int, count: int) -> list[float]:
    """Arrivals a second. They are updates, so that the communities keep their size."""
    homes = model.assign(rows)
    largest = np.bincount(homes).argsort()[::-1][: max(1, 6400 // size)]
    members = rows[np.concatenate([np.resize(np.flatnonzero(homes == each), size) for each in largest])]
    with fresh_system(kafka) as system:
        system.publish(model)
        system.start("worker", "--er-budget", 0)
        system.send(range(len(members)), members)
        system.drained()
        for group in ("features", "best", system.connection.matcher_group):
            system.cluster.commit(group, system.cluster.offsets("er"))
        ids = np.arange(count) % len(members)
        system.send(ids, members[ids])
        system.drained()

        def rate(group: str, use: Callable[[Arrival], object]) -> float:
            with ErConsumer(group, system.connection) as consumer:
                arrivals = iter(consumer)
                use(next(arrivals))
                return count // 2 / seconds(lambda: deque(map(use, islice(arrivals, count // 2)), 0))

        rates = [
            rate("features", lambda each: each.candidates.features @ each.features),
            rate("best", Arrival.best),
        ]
        system.start("match").says("Matching")
        return [
            *rates,
            count / seconds(lambda: wait_for(lambda: system.count("matches") >= count, "matches", 600, 0.05)),
        ]


def consumers(kafka: ApacheKafka, model: Model, rows: np.ndarray) -> Rows:
    ways = [
        "`ErConsumer`, `candidates.features`",
        "`ErConsumer`, `arrival.best()`",
        "`match`, with its replay",
    ]
    small, large = consuming(kafka, model, rows, 100, 200_000), consuming(kafka, model, rows, 50_000, 10_000)
    for way, *rates in zip(ways, small, large, strict=True):
        yield [f"{way}: communities of 100, of 50,000", *(f"{rounded(each)} a second" for each in rates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["model", "files", "clients", "records"])
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    arguments = parser.parse_args()
    model, rows = planted(relations=8)
    many = np.resize(rows, (MILLION, rows.shape[1]))
    table = [["interface", "small", "large"]]
    if "model" in arguments.parts:
        table += model_calls(model, many)
    if "files" in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            table += [*file_commands(Path(scratch)), *training_on_records(Path(scratch))]
    if "clients" in arguments.parts:
        with real_kafka() as kafka:
            table += [*producing(kafka, many), *consumers(kafka, model, rows)]
    page = PAGE if arguments.write else None
    if table[1:]:
        show_table(table, page, "interfaces")
    if "records" in arguments.parts:
        with real_kafka() as kafka:
            small, large = record_commands(kafka, 1000), record_commands(kafka, 50_000)
        rows = [[label, small[label], large[label]] for label in small]
        show_table([["", "1,000 records", "50,000"], *rows], page, "commands")


if __name__ == "__main__":
    main()
