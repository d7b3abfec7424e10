"""Workers and matchers together, beside one index; and what a matcher costs to restart and to hold."""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import faiss
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks.harness import (
    PARTITIONS,
    cpu_seconds,
    fresh_system,
    load_graph,
    peak_megabytes,
    planted,
    real_kafka,
)
from benchmarks.pages import PAGE, rounded, show_table
from benchmarks.stream import made_up
from snapstream import Model, Producer
from snapstream.brokers.apache import ApacheKafka
from snapstream.matching.communities import FRESH_MS
from snapstream.resolver.accuracy import read_records_folder
from tests.support.needs import ROOT, SHARED_DATA
from tests.support.system import System, wait_for
from trainer import Graph, train
from trainer.graph.generator import generate

OURS = "workers and matchers"
_SLOW_SHARE = 0.2
"""Of the arrivals, for the peers that would take minutes."""
_SAMPLE, _TRICKLE, _TOP = 4000, 300, 5

Table = list[list[str]]


class Task(NamedTuple):
    known: Graph
    model: Model
    arrivals: Any
    originals: np.ndarray
    """The known row of which each arrival is a noisy copy."""

    def send(self, system: System, count: int) -> None:
        system.send([f"new{number}" for number in range(count)], self.arrivals[:count])

    def recall(self, system: System, count: int) -> float:
        found = set()
        for answer in (json.loads(each.value) for each in system.stream("matches")):
            if not answer["id"].startswith("new"):
                continue
            number = int(answer["id"].removeprefix("new"))
            if self.originals[number] in (
                int(each["id"]) for each in answer["candidates"] if str(each["id"]).isdigit()
            ):
                found.add(number)
        return len(found) / count


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        make(path)
    return path


def run_ours(kafka: ApacheKafka, task: Task, trickle: list[float]) -> tuple[float, float]:
    """CPU-seconds an arrival, once the known entities are read, and recall."""
    count = len(task.originals) - _SAMPLE
    with fresh_system(kafka) as system, Producer(system.connection) as producer:
        load_graph(system, task.known, task.model)
        group, matcher = system.connection.matcher_group, system.start("match")
        worker = system.start("worker")
        # A matcher scales its members when they are first searched, which is part of loading them.
        system.send([f"first{number}" for number in range(_SAMPLE)], task.arrivals[-_SAMPLE:])
        system.drained()
        system.drained("er", group, 600)
        assert worker.stop() == 0
        task.send(system, count)
        before, worker = cpu_seconds(matcher), system.start("worker").says("Routing with")
        before += cpu_seconds(worker)
        system.drained()
        system.drained("er", group, 600)
        seconds = cpu_seconds(matcher) + cpu_seconds(worker) - before
        recall, before = task.recall(system, count), cpu_seconds(matcher)
        for number in range(_TRICKLE):
            producer.send(f"alone{number}", task.arrivals[number])
            time.sleep(0.03)
        trickle.append((cpu_seconds(matcher) - before) / _TRICKLE)
    return seconds / count, recall


def run_peer(kafka: ApacheKafka, task: Task, index: Path, share: float) -> tuple[float, float]:
    count = round(share * (len(task.originals) - _SAMPLE))
    with fresh_system(kafka) as system:
        task.model.save(system.folder / "model")
        task.send(system, count)
        env = {
            "PYTHONPATH": str(ROOT),
            "PEER_MODEL": str(system.folder / "model"),
            "PEER_PARTITIONS": str(PARTITIONS),
        }
        peer = system.spawn(sys.executable, "-m", "benchmarks.peers.one_index", index, env=env).says("Ready")
        before = cpu_seconds(peer)
        system.drained(timeout=900)
        return (cpu_seconds(peer) - before) / count, task.recall(system, count)


def race(
    kafka: ApacheKafka, task: Task, peers: Callable[[float], dict[str, tuple[Path, float]]], rounds: int
) -> Table:
    """`peers` makes each one's index for our recall, and gives its share of the arrivals."""
    results, trickle, indexes = defaultdict(list), [], None
    for _ in range(rounds):
        results[OURS].append(run_ours(kafka, task, trickle))
        indexes = indexes or peers(results[OURS][0][1])
        for name, (index, share) in indexes.items():
            results[name].append(run_peer(kafka, task, index, share))
        print({name: runs[-1] for name, runs in results.items()}, trickle[-1], file=sys.stderr)
    costs = {name: median(seconds for seconds, _ in runs) for name, runs in results.items()}
    rows = [
        [name, rounded(1 / cost), f"{results[name][0][1]:.1%}", f"{cost / costs[OURS]:.1f}x"]
        for name, cost in costs.items()
    ]
    alone = ["the matcher, on one arrival at a time", rounded(1 / median(trickle)), "", ""]
    return [["", "arrivals a CPU-second", "true duplicates found", "our lead"], *rows, alone]


def vectors(kafka: ApacheKafka, folder: Path, rounds: int) -> Table:
    known, rng = generate(500_000, 1024, {}, features=128, separation=8)[0], np.random.default_rng(0)
    originals = rng.permutation(len(known))[: 100_000 + _SAMPLE]
    arrivals = known.features[originals] + 0.5 * rng.standard_normal((len(originals), 128), np.float32)
    model = Model.load(kept(folder / "vectors.model", lambda path: train(known).model.save(path)))

    def built(kind: str, path: Path) -> None:
        index, rows = faiss.index_factory(128, kind, faiss.METRIC_INNER_PRODUCT), normalize(known.features)
        index.train(rows)
        index.add(rows)
        faiss.write_index(index, str(path))

    def tuned(kind: str, setting: str, recall: float) -> tuple[str, Path]:
        """The cheapest search that finds as much as we do."""
        index = faiss.read_index(str(kept(folder / kind, lambda path: built(kind, path))))
        for value in np.unique(np.geomspace(1, 512, 37).astype(int)).tolist():
            faiss.ParameterSpace().set_index_parameter(index, setting, value)
            found = index.search(normalize(arrivals[:_SAMPLE]), _TOP)[1]
            if (found == originals[:_SAMPLE, None]).any(axis=1).mean() >= recall:
                break
        faiss.write_index(index, str(folder / setting))
        return f"FAISS {kind}, {setting} {value}", folder / setting

    def peers(recall: float) -> dict[str, tuple[Path, float]]:
        kinds = [(f"IVF{model.communities},Flat", "nprobe", 1), ("HNSW16", "efSearch", _SLOW_SHARE)]
        return {
            (found := tuned(kind, setting, recall))[0]: (found[1], share) for kind, setting, share in kinds
        }

    return race(kafka, Task(known, model, arrivals, originals), peers, rounds)


def records(kafka: ApacheKafka, folder: Path, rounds: int) -> Table:
    real = read_records_folder(SHARED_DATA / "records/historical")[0]
    known = Graph.from_records(
        [dict(each.fields) for each in made_up(real, "known", 200_000)], ignore="reference"
    )
    random_ = random.Random(0)
    originals = random_.sample(range(len(known)), 40_000 + _SAMPLE)
    arrivals = [_with_slips(known.attrs[row], random_) for row in originals]
    model = Model.load(kept(folder / "records.model", lambda path: train(known).model.save(path)))
    index = kept(
        folder / "records.npz", lambda path: sparse.save_npz(path, model.scaling.apply(known.features), False)
    )
    task = Task(known, model, arrivals, np.array(originals))
    return race(kafka, task, lambda _: {"exact sparse top-k": (index, _SLOW_SHARE)}, rounds)


def _with_slips(fields: dict[str, str], random_: random.Random) -> dict[str, str]:
    """Every third value lacks a character."""
    cuts = (random_.randrange(3 * len(text) + 1) for text in fields.values())
    return {
        name: text[:cut] + text[cut + 1 :] for (name, text), cut in zip(fields.items(), cuts, strict=True)
    }


def holding(kafka: ApacheKafka, folder: Path, rounds: int) -> Table:
    model, rows = planted(width=32)
    table = [["a matcher's restart", "CPU-seconds", "peak MB"]]
    for members, times in ((2000, 1), (2000, 100), (200_000, 1)):
        with fresh_system(kafka) as system:
            system.publish(model)
            numbers = np.tile(np.arange(members), times)
            system.send(numbers, rows[numbers % len(rows)])
            system.start("worker")
            system.drained()
            group, state = system.connection.matcher_group, ["--state", system.folder / "matcher"]
            system.cluster.commit(group, system.cluster.offsets("er"))
            time.sleep(FRESH_MS / 1000)
            for label, options in (("", []), (None, state), (", with `--state`", state)):
                matcher = system.start("match", *options).says("Matching")
                before, answered = cpu_seconds(matcher), system.count("matches")
                system.send(range(2000), rows[:2000])
                wait_for(lambda answered=answered: system.count("matches") > answered, "matches", 600)
                system.drained()
                system.drained("er", group, 600)
                figures = f"{cpu_seconds(matcher) - before:.2f}", f"{peak_megabytes(matcher):.0f}"
                assert matcher.stop() == 0
                if label is not None:
                    table.append(
                        [f"{members:,} members{f', sent {times} times' * (times > 1)}{label}", *figures]
                    )
    return table


def main() -> None:
    parts = {part.__name__: part for part in (vectors, records, holding)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models and indexes between runs")
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, real_kafka() as kafka:
        for name in given.parts:
            table = parts[name](kafka, given.keep or Path(scratch), given.rounds)
            show_table(table, PAGE if given.write else None, f"candidates-{name}")


if __name__ == "__main__":
    main()
