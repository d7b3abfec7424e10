"""The worker beside its peers on real Kafka, in interleaved rounds: `make bench`."""

import argparse
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    PARTITIONS,
    cpu_seconds,
    fresh_system,
    machine,
    peak_megabytes,
    real_kafka,
)
from benchmarks.pages import PAGE, draw_bars, rounded, show_table
from benchmarks.scenarios import RECORDS, SCENARIOS, Scenario
from snapstream.brokers.apache import ApacheKafka
from tests.support.needs import ROOT, SNAPSTREAM
from tests.support.system import System, wait_for

WORKER, QUIX, LOOP, STOCK = "snapstream", "Quix Streams", "hand-written loop", "Faust with take()"
HASHING = "a loop with HashingVectorizer"
_PEER = [ROOT / ".venv/peers/bin/python", "-m"]
COMMANDS = {
    WORKER: [SNAPSTREAM, "worker"],
    QUIX: [*_PEER, "benchmarks.peers.quix"],
    # With the newest confluent-kafka, which Quix Streams holds back.
    LOOP: [sys.executable, "-m", "benchmarks.peers.loop"],
    HASHING: [sys.executable, "-m", "benchmarks.peers.hashing_loop"],
    STOCK: [*_PEER, "benchmarks.peers.stock_faust"],
}
COMMANDS |= {codec: [*COMMANDS[WORKER], "--compression", codec] for codec in ("none", "lz4", "zstd")}
_STOCK_SHARE = 0.03
_WARM_SHARE = 0.1


Table = list[list[str]]


class Result(NamedTuple):
    per_cpu_second: float
    per_second: float
    megabytes: float
    stored: float
    """Bytes of `er` and `lp` on the broker, for an entity."""


class Track:
    """One scenario's input, loaded once, which each contender reads as the same consumer group."""

    def __init__(self, kafka: ApacheKafka, system: System, scenario: Scenario) -> None:
        self._system, self._scenario, self._data = system, scenario, kafka.log.with_name("data")
        self._model, self._rows = scenario.data()
        system.publish(self._model)
        self._model.save(system.folder / "model")
        self._env = {
            "PYTHONPATH": str(ROOT),
            "PEER_MODEL": str(system.folder / "model"),
            "PEER_PARTITIONS": str(PARTITIONS),
            "PEER_LEAN": "1" if scenario.lean else "",
        } | ({} if scenario.er_budget is None else {"SNAPSTREAM_ER_BUDGET": str(scenario.er_budget)})
        producer = system.raw_producer(**{"linger.ms": 100} | scenario.producer)
        for number, (key, value) in enumerate(scenario.records(self._rows)):
            producer.produce(system.topic("entities"), value, key)
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()
        assert system.count("entities") == scenario.entities
        self._er_counts: np.ndarray | None = None

    def arithmetic(self) -> float:
        rows, began, count = self._rows[:4000], time.process_time(), 0
        with threadpool_limits(1):
            while time.process_time() - began < 0.5:
                count += len(self._model.place(rows, self._scenario.er_budget).community)
        return count / (time.process_time() - began)

    def run(self, contender: str, copies: int = 1) -> Result:
        """Measured once all copies together have written a tenth of the output, to leave start-up out."""
        system, share = self._system, _STOCK_SHARE if contender == STOCK else 1
        self._empty_outputs()
        ends = system.cluster.offsets("entities")
        system.cluster.commit(
            system.connection.worker_group, {key: end - round(end * share) for key, end in ends.items()}
        )
        total = system.lag()
        refused = round(total * self._scenario.bad_share)
        processes = [system.spawn(*COMMANDS[contender], env=self._env) for _ in range(copies)]

        def sample(least: float) -> np.ndarray:
            def routed() -> int:
                assert all(process.alive for process in processes), [process.log for process in processes]
                return count if (count := system.count("lp")) >= least else 0

            count = wait_for(routed, f"{contender}'s output", 600, 0.05)
            return np.array([count, sum(map(cpu_seconds, processes)), time.monotonic()])

        before_all_joined = 0
        if copies > 1:
            system.workers(copies)
            before_all_joined = system.count("lp")
        warm = sample(before_all_joined + _WARM_SHARE * total)
        count, cpu, wall = sample(total - refused) - warm
        system.drained()
        megabytes = max(map(peak_megabytes, processes))
        for process in processes:
            process.signal(signal.SIGTERM)
        for process in processes:
            process.exit_status()
        assert (system.count("lp"), system.count("dlq")) == (total - refused, refused), contender
        self._check_er(contender, total - refused)
        logs = (path for name in ("er", "lp") for path in self._data.glob(f"{system.topic(name)}-*/*.log"))
        stored = sum(path.stat().st_size for path in logs if not path.parent.name.endswith("-delete"))
        return Result(count / cpu, count / wall, megabytes, stored / total)

    def _check_er(self, contender: str, routed: int) -> None:
        counts = np.array([end for _, end in sorted(self._system.cluster.offsets("er").items())])
        assert counts.sum() == routed if self._scenario.er_budget == 0 else counts.sum() > routed, contender
        if contender not in (STOCK, HASHING):
            self._er_counts = counts if self._er_counts is None else self._er_counts
            np.testing.assert_allclose(counts, self._er_counts, rtol=1e-3, err_msg=contender)

    def _empty_outputs(self) -> None:
        system = self._system
        for deletion in system.admin.delete_topics(
            [system.topic(name) for name in ("er", "lp", "dlq")]
        ).values():
            deletion.result()
        wait_for(lambda: system.topic("dlq") not in system.admin.list_topics().topics, "the deletion")
        system.cluster.create_topics(PARTITIONS)
        system.workers(0)


def race(track: Track, entries: dict[str, tuple[str, int]], rounds: int) -> dict[str, Result]:
    results: dict[str, list[Result]] = {name: [] for name in entries}
    for _ in range(rounds):
        for name, (contender, copies) in entries.items():
            results[name].append(track.run(contender, copies))
            print(f"  {name}: {results[name][-1].per_cpu_second:,.0f} a CPU-second", file=sys.stderr)
    return {name: Result(*map(median, zip(*runs, strict=True))) for name, runs in results.items()}


def peers_table(track: Track, rounds: int, page: Path | None) -> Table:
    results = race(track, {name: (name, 1) for name in (WORKER, QUIX, LOOP, STOCK)}, rounds)
    if page:
        draw_bars(
            {name: each.per_cpu_second for name, each in results.items()},
            "entities a CPU-second",
            page.with_name("throughput.png"),
        )
    ceiling = ["the arithmetic alone", rounded(track.arithmetic()), "", "", ""]
    return [*_beside_ours(results), ceiling]


def records_table(track: Track, rounds: int, page: Path | None) -> Table:
    return _beside_ours(race(track, {name: (name, 1) for name in (WORKER, HASHING)}, rounds))


def compression_table(track: Track, rounds: int, page: Path | None) -> Table:
    results = race(track, {codec: (codec, 1) for codec in ("none", "lz4", "zstd")}, rounds)
    rows = [[codec, rounded(each.per_cpu_second), rounded(each.stored)] for codec, each in results.items()]
    return [["`--compression`", "entities a CPU-second", "bytes stored for an entity"], *rows]


def _beside_ours(results: dict[str, Result]) -> Table:
    ours = results[WORKER].per_cpu_second
    rows = [
        [name, rounded(cpu), rounded(wall), f"{megabytes:.0f}", f"{ours / cpu:.1f}x"]
        for name, (cpu, wall, megabytes, _) in results.items()
    ]
    return [["", "entities a CPU-second", "a second", "peak MB", "our lead"], *rows]


def workers_table(track: Track, rounds: int, page: Path | None) -> Table:
    results = race(track, {str(copies): (WORKER, copies) for copies in (1, 2, 4)}, rounds)
    return [
        ["workers", "CPU microseconds an entity"],
        *([name, f"{1e6 / each.per_cpu_second:.2f}"] for name, each in results.items()),
    ]


def inputs_row(name: str, track: Track, rounds: int) -> list[str]:
    ours, *peers = race(track, {each: (each, 1) for each in (WORKER, QUIX, LOOP)}, rounds).values()
    beside = [
        f"{rounded(each.per_cpu_second)} ({ours.per_cpu_second / each.per_cpu_second:.1f}x)" for each in peers
    ]
    arithmetic = ours.per_cpu_second / track.arithmetic()
    return [name, rounded(ours.per_cpu_second), *beside, f"{arithmetic:.0%}", f"{ours.megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        default=["peers", "records"],
        help="peers, records, compression, workers, inputs, or an input's name",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    arguments = parser.parse_args()
    page = PAGE if arguments.write else None
    print(machine())
    with real_kafka() as kafka:
        for part, table, scenario in [
            ("peers", peers_table, SCENARIOS["plain"]),
            ("records", records_table, RECORDS),
            ("compression", compression_table, replace(RECORDS, er_budget=None)),
            ("workers", workers_table, SCENARIOS["plain"]),
        ]:
            if part in arguments.parts:
                with fresh_system(kafka) as system:
                    show_table(table(Track(kafka, system, scenario), arguments.rounds, page), page, part)
        rows = [["input", WORKER, QUIX, LOOP, "arithmetic's share of our time", "our peak MB"]]
        for name, scenario in list(SCENARIOS.items())[1:]:
            if {"inputs", name} & set(arguments.parts):
                print(name, file=sys.stderr)
                with fresh_system(kafka) as system:
                    rows.append(inputs_row(name, Track(kafka, system, scenario), arguments.rounds))
        if rows[1:]:
            show_table(rows, page, "inputs")


if __name__ == "__main__":
    main()
