"""What each role costs for an entity, and all of them together on a large stream."""

import argparse
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import MANUAL, cpu_seconds, fresh_system, real_kafka, wait_until_idle
from benchmarks.pages import PAGE, rounded, show_table
from snapstream import Producer
from snapstream.brokers.apache import ApacheKafka
from snapstream.operations.roles import end_offsets, own_roles, read_state
from snapstream.resolver.accuracy import read_records_folder
from tests.support.needs import SHARED_DATA
from tests.support.system import System, wait_for
from trainer import Graph, train
from trainer.graph.generator import generate, skewed_relations

COMMANDS = {
    "worker": "worker",
    "trainer": "trainer",
    "matcher": "match",
    "resolver": "resolver",
    "linker": "link",
}
_TOPICS = {"worker": ["er", "lp"], "matcher": ["matches"], "resolver": ["resolved"], "linker": ["links"]}
_TOPICS["trainer"] = ["models"]

Table = list[list[str]]


def lag(system: System, name: str) -> int:
    role = own_roles(system.connection)[name]
    return read_state(system.cluster, role, end_offsets(system.cluster, role)).lag


def edges_of(graph: Graph, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, str, int]]:
    """Those whose later end is among these rows."""
    for name, edges in graph.relations.items():
        later = np.maximum(*edges.coords)
        due = (start <= later) & (later < (stop or len(graph)))
        for source, target in zip(edges.row[due].tolist(), edges.col[due].tolist(), strict=True):
            yield source, name, target


def costs(kafka: ApacheKafka, graph: Graph) -> dict[str, tuple[float, float]]:
    """Each role works off the same backlog alone: its CPU-seconds, and its output's bytes, for an entity."""
    model, found = train(graph).model, {}
    with fresh_system(kafka) as system:
        system.publish(model)
        options = {"trainer": ["--state", system.folder / "trainer", *MANUAL]}
        options["resolver"] = ["--state", system.folder / "resolver", "--no-page"]
        processes = {
            name: system.start(command, *options.get(name, [])) for name, command in COMMANDS.items()
        }
        with Producer(system.connection) as producer:
            producer.send_edges(edges_of(graph))
        for process in processes.values():
            process.says("Metrics are at")
        wait_until_idle(system, processes)
        for process in processes.values():
            process.signal(signal.SIGSTOP)
        system.send(range(len(graph)), graph.inputs(np.arange(len(graph))))
        for name, process in processes.items():
            if name in ("worker", "matcher", "linker"):  # Its group has given it up by now.
                process.kill()
                process = system.start(COMMANDS[name]).says("Metrics are at")
            before = cpu_seconds(process)
            process.signal(signal.SIGCONT)
            wait_for(lambda name=name: time.sleep(0.2) or not lag(system, name), name, 900)
            seconds = cpu_seconds(process) - before
            process.kill()
            found[name] = (
                seconds / len(graph),
                sum(_bytes_of(system, each) for each in _TOPICS[name]) / len(graph),
            )
            print(name, found[name], file=sys.stderr)
    return found


def _bytes_of(system: System, topic: str) -> float:
    sizes = [len(each.key) + len(each.value or b"") for each in islice(system.stream(topic), 20_000)]
    return np.mean(sizes) * system.count(topic) if sizes and topic != "models" else 0


def sizing(kafka: ApacheKafka, _: argparse.Namespace) -> Table:
    people = read_records_folder(SHARED_DATA / "records/historical")[0]
    vectors = costs(
        kafka, generate(100_000, 300, skewed_relations(8, 300_000), features=128, separation=8)[0]
    )
    records = costs(kafka, Graph.from_records([each.fields for each in people]))
    table = [["role", "vectors a CPU-second", "bytes written for each", "records a CPU-second", "bytes"]]
    for name in COMMANDS:
        cells = [[rounded(1 / each[name][0]), rounded(each[name][1])] for each in (vectors, records)]
        table.append([name, *cells[0], *(["", ""] if name == "linker" else cells[1])])
    return table


class Usage:
    """Each role's CPU time and peak memory under `snapstream run`, its own child processes included."""

    def __init__(self, pid: int) -> None:
        self._run = psutil.Process(pid)
        self.seconds: dict[str, dict[int, float]] = defaultdict(dict)
        self.megabytes: dict[str, float] = defaultdict(float)

    def sample(self) -> None:
        for child in self._run.children():
            with suppress(psutil.Error, StopIteration):
                name = next(name for name, command in COMMANDS.items() if command in child.cmdline()[:5])
                family = [child, *child.children(recursive=True)]
                self.seconds[name] |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
                self.megabytes[name] = max(
                    self.megabytes[name], sum(each.memory_info().rss for each in family) / 1e6
                )


def large(kafka: ApacheKafka, options: argparse.Namespace) -> Table:
    """A fifth is sent first, for a first model. The rest then brings a full refresh."""
    count = options.entities
    graph = generate(count, 1024, skewed_relations(20, 2 * count), features=32, separation=10)[0]
    with fresh_system(kafka) as system:
        run = system.start("run", "--state", system.folder / "state").says("Every role has started")
        system.callback(lambda: run.signal(signal.SIGTERM) or run.exit_status(120))
        usage, began, behind_until, last_states = Usage(run.pid), time.monotonic(), {}, {}

        def watch(is_done: Callable[[dict], bool]) -> None:
            while (now := time.monotonic() - began) < 60 * options.minutes:
                usage.sample()
                roles = own_roles(system.connection)
                states = {
                    name: read_state(system.cluster, each, end_offsets(system.cluster, each))
                    for name, each in roles.items()
                }
                last_states.update(states)
                behind_until.update(
                    {name: now for name, each in states.items() if each.lag or each.busy_with}
                )
                print(
                    f"{now:.0f} s",
                    {
                        name: (each.lag, each.busy_with, round(usage.megabytes[name]))
                        for name, each in states.items()
                    },
                    file=sys.stderr,
                )
                if is_done(states):
                    return
                time.sleep(5)

        for start, stop in ((0, count // 5), (count // 5, count)):
            with Producer(system.connection) as producer:
                producer.send_edges(edges_of(graph, start, stop))
                producer.send_many(range(start, stop), graph.features[start:stop])
            if not start:
                watch(lambda states: not states["worker"].lag and not states["trainer"].lag)
        watch(lambda states: not any(each.lag or each.busy_with for each in states.values()))
        print(*(line for line in run.log.splitlines() if "Metrics" not in line), sep="\n", file=sys.stderr)
        table = [
            ["role", "done after, minutes", "CPU-minutes", "peak MB", "its folder, MB", "its topics, MB"]
        ]
        for name in COMMANDS:
            logs = (
                each
                for topic in _TOPICS[name]
                for each in kafka.log.with_name("data").glob(f"{system.topic(topic)}-*/*.log")
            )
            disk = _megabytes((system.folder / "state" / name).rglob("*")), _megabytes(logs)
            state = last_states[name]
            done = f"{behind_until.get(name, 0) / 60:.1f}"
            if state.lag or state.busy_with:
                done = f"{state.lag:,} records were left" if state.lag else f"still {state.busy_with}"
            minutes = sum(usage.seconds[name].values()) / 60
            table.append([name, done, f"{minutes:.1f}", *map(rounded, (usage.megabytes[name], *disk))])
        return table


def _megabytes(paths: Iterator[Path]) -> float:
    return sum(each.stat().st_size for each in paths) / 1e6


def main() -> None:
    parts = {part.__name__: part for part in (sizing, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sizing"], help=", ".join(parts))
    parser.add_argument("--entities", type=int, default=2_500_000, help="for large")
    parser.add_argument("--minutes", type=float, default=60, help="after which large gives up")
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    options = parser.parse_args()
    with real_kafka() as kafka:
        for name in options.parts:
            show_table(parts[name](kafka, options), PAGE if options.write else None, name)


if __name__ == "__main__":
    main()
