"""Streams that start from nothing, on real Kafka: growth, a cold start, and a source that comes late."""

import argparse
import csv
import gzip
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

import trainer
from benchmarks.harness import MANUAL, cpu_seconds, fresh_system, machine, real_kafka, wait_until_idle
from benchmarks.pages import show_table
from snapstream import Model, Producer
from snapstream.brokers.apache import ApacheKafka
from snapstream.files.records import read_records
from tests.support.needs import ROOT, SHARED_DATA
from tests.support.system import Process, System
from trainer.demo.records_demo import EXAMPLE
from trainer.graph.generator import generate

PAGE = ROOT / "docs/trainer.md"
_HELD_OUT = 2000
_WORST_GROWTH = 1.45
"""Just short of what starts a full refresh."""

Rows = list[list[str]]


def start_roles(system: System, *trainer_options: object) -> dict[str, Process]:
    service = system.start("trainer", "--state", system.folder / "state", *trainer_options)
    return {"trainer": service.says("Metrics"), "worker": system.start("worker").says("Holding partitions")}


def growth(kafka: ApacheKafka, options: argparse.Namespace) -> Rows:
    most = options.entities
    features = generate(most + _HELD_OUT, 50, {}, separation=4)[0].features
    sizes = {1, 10, 100} | {
        size for top in (most // 100, most // 10, most) for size in (round(top / _WORST_GROWTH), top)
    }
    table = [["entities", "refreshes so far", "communities", "afresh", "share compared", "afresh", "ratio"]]
    with fresh_system(kafka) as system:
        processes, sent = start_roles(system), 0
        for size in sorted(sizes):
            system.send(range(sent, size), features[sent:size])
            sent = size
            wait_until_idle(system, processes)
            if size < 100 or size == round(
                most / _WORST_GROWTH
            ):  # The latter costs a minute, and shows no more.
                continue
            models = system.live_model(), trainer.train(trainer.Graph(features[:size])).model
            ours, afresh = (_share_compared(model, features[:size], features[most:]) for model in models)
            counts = (
                size,
                processes["trainer"].log.count("Starting a"),
                *(each.communities for each in models),
            )
            table.append(
                [*map("{:,}".format, counts), f"{ours:.2%}", f"{afresh:.2%}", f"{ours / afresh:.2f}"]
            )
    return table


def _share_compared(model: Model, members: np.ndarray, arrivals: np.ndarray) -> float:
    shares = np.bincount(model.assign(members), minlength=model.communities) / len(members)
    return float((model.er_routes(arrivals) @ shares).mean())


def cold(kafka: ApacheKafka, options: argparse.Namespace) -> Rows:
    """The ready model is the one that the cold start learnt, and its trainer starts no refresh."""
    names = ["worker", "trainer", *(["matcher"] if options.matcher else [])]
    table = [["topics", "records learnt from", "`er` records", *(f"{name} CPU" for name in names), "in all"]]
    ready = None
    for label in ("empty", "with a ready model"):
        with fresh_system(kafka) as system:
            _write_papers(path := system.folder / "papers.csv", options.entities)
            if ready:
                system.publish(ready)
            processes = start_roles(system, *(MANUAL if ready else []))
            if options.matcher:
                processes["matcher"] = system.start("match")
            wait_until_idle(system, processes)
            before = [cpu_seconds(processes[name]) for name in names]
            system.run("send", path)
            wait_until_idle(system, processes)
            seconds = np.subtract([cpu_seconds(processes[name]) for name in names], before)
            assert (system.count("lp"), system.count("dlq")) == (options.entities, 0)
            ready = system.live_model()
            counts = f"{ready.sizes.sum():,}", f"{system.count('er'):,}"
            table.append([label, *counts, *(f"{each:.1f} s" for each in (*seconds, seconds.sum()))])
    return table


def _write_papers(path: Path, count: int) -> None:
    """Each is six words in a row from the bundled papers, and three more from anywhere."""
    words = np.array((EXAMPLE / "dblp.csv").read_text(encoding="utf-8").replace(",", " ").split(), object)
    rng = np.random.default_rng(0)
    titles = words[rng.integers(len(words) - 6, size=(count, 1)) + np.arange(6)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", "note"])
        writer.writerows(
            zip(
                range(count), map(" ".join, titles), map(" ".join, rng.choice(words, (count, 3))), strict=True
            )
        )


def sources(kafka: ApacheKafka, options: argparse.Namespace) -> Rows:
    table = [["records", "sent first", "true pairs", "met on arrival", "met in the end", "`er` records each"]]
    for name, in_halves in (("abt-buy", False), ("imdb-tvdb", False), ("abt-buy", True)):
        folder, (first, second) = SHARED_DATA / "records" / name, name.split("-")
        evens, odds, whole = slice(0, None, 2), slice(1, None, 2), slice(None)
        stages = [{first: evens, second: evens}, {first: odds, second: odds}]
        with fresh_system(kafka) as system:
            processes = start_roles(system)
            for stage in stages if in_halves else [{first: whole}, {second: whole}]:
                with Producer(system.connection) as producer:
                    for source, rows in stage.items():
                        records = read_records(folder / f"{source}.csv.gz")
                        ids = [f"{source}/{each}" for each in records.ids][rows]
                        producer.send_many(ids, attrs=records.fields[rows], source=source, distinct=True)
                wait_until_idle(system, processes)
            pairs = _true_pairs(folder)
            met = (f"{share:.1%}" for share in _shares_met(system, pairs))
            load = system.count("er") / system.count("entities")
            table.append(
                [name, "half of each" if in_halves else first, f"{len(pairs):,}", *met, f"{load:.1f}"]
            )
    return table


def _true_pairs(folder: Path) -> list[tuple[str, str]]:
    clusters = defaultdict(list)
    with gzip.open(folder / "truth.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            clusters[row["cluster"]].append(f"{row['source']}/{row['id']}")
    return [pair for ids in clusters.values() for pair in combinations(sorted(ids), 2)]


def _shares_met(system: System, pairs: list[tuple[str, str]]) -> tuple[float, float]:
    """A pair meets when one reaches a community of which the other is a member. On arrival, and at all."""
    partners, members = defaultdict(list), defaultdict(set)
    for pair in pairs:
        for own, other in (pair, pair[::-1]):
            partners[own].append((other, pair))
    routed_by, meetings = {}, []
    for record in system.stream("er"):
        community, name = record.key.decode().split(":", 1)
        if record.value is None:
            members[community].discard(name)
            continue
        fields = record.fields
        if fields["role"] == "home":
            routed_by[name] = fields["model"]
        if fields["role"] != "member":
            there = (pair for other, pair in partners[fields["id"]] if other in members[community])
            meetings += [(pair, fields["id"], fields["model"]) for pair in there]
        if name:
            members[community].add(name)
    on_arrival = {pair for pair, name, model in meetings if routed_by[name] == model}
    return len(on_arrival) / len(pairs), len({pair for pair, _, _ in meetings}) / len(pairs)


def main() -> None:
    parts = {part.__name__: part for part in (growth, cold, sources)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--entities", type=int, default=200_000)
    parser.add_argument("--matcher", action="store_true", help="run a matcher in the cold start too")
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    with real_kafka() as kafka:
        for name in options.parts:
            show_table(parts[name](kafka, options), PAGE if options.write else None, name)


if __name__ == "__main__":
    main()
