"""The running system on real Kafka: latency, idle cost, start-up, hot swaps, and the trainer's rates."""

import argparse
import signal
import sys
import time
from collections import defaultdict
from statistics import median

import numpy as np

import trainer
from benchmarks.harness import MANUAL, cpu_seconds, fresh_system, peak_megabytes, planted, real_kafka
from benchmarks.pages import PAGE, rounded, show_table
from snapstream import Producer
from snapstream.brokers.apache import ApacheKafka
from tests.support.needs import SHARED_DATA
from tests.support.system import System, wait_for
from trainer.graph.folder import load_arrivals, load_matches

EXAMPLE = SHARED_DATA / "duplicates/dblp-acm"
_LISTENER = """
import time, snapstream
with snapstream.ErConsumer("latency") as consumer:
    for arrival in consumer:
        print(time.time() - arrival.attrs["sent"])
"""

Rows = list[list[str]]


def latency(kafka: ApacheKafka) -> Rows:
    model, rows = planted(relations=8)
    with fresh_system(kafka) as system:
        system.publish(model)
        starts = []
        for _ in range(3):
            system.send(["first"], rows[:1], [{"sent": 0}])
            before, began = system.count("lp"), time.monotonic()
            worker = system.start("worker")
            wait_for(lambda before=before: system.count("lp") > before, "the first record", 60, 0.05)
            starts.append(time.monotonic() - began)
            worker.stop()
        worker = system.start("worker").says("Routing with")
        listener = system.spawn(sys.executable, "-u", "-c", _LISTENER)
        time.sleep(5)
        idle_from = cpu_seconds(worker)
        time.sleep(20)
        idle = (cpu_seconds(worker) - idle_from) / 20
        with Producer(system.connection) as producer:
            began = time.monotonic()
            for number in range(30_000):
                time.sleep(max(0, began + number / 1000 - time.monotonic()))
                producer.send(number, rows[number % len(rows)], {"sent": time.time()})
        system.drained("er", "latency")
        delays = np.array(listener.log.split(), float)
        p50, p99 = 1000 * np.percentile(delays[delays < 1e6], [50, 99])
    return [
        ["from `Producer.send` to an `ErConsumer`, at 1,000 a second", f"p50 {p50:.0f} ms, p99 {p99:.0f} ms"],
        ["an idle worker", f"{idle:.1%} of a core"],
        ["from starting a worker to its first output", f"{median(starts):.1f} s"],
    ]


def swaps(kafka: ApacheKafka) -> Rows:
    """dblp-acm's arrivals, over and over, through two workers; a pause is a gap in one worker's output."""
    known, arrivals = trainer.Graph.load(EXAMPLE), load_arrivals(EXAMPLE)
    models = [trainer.train(known, 64, seed).model for seed in (0, 1)]
    moved = np.mean(np.not_equal(*(model.assign(known.features) for model in models)))
    partners, count = dict(load_matches(EXAMPLE, known, arrivals).tolist()), len(arrivals)
    figures = []
    for swap_count in (0, 10):
        with fresh_system(kafka) as system:
            system.publish(models[0])
            service = system.start("trainer", "--state", system.folder / "state", "--graph", EXAMPLE, *MANUAL)
            service.says("agrees with")
            for _ in range(2):
                system.start("worker").says("Routing with")
            system.workers(2)
            shares = [member.partitions for member in system.cluster.members(system.connection.worker_group)]
            with system.load(
                lambda sent: arrivals.features[np.arange(sent, sent + 10) % count], 0.02
            ) as sent:
                time.sleep(3 if swap_count else 20)
                for swap in range(1, swap_count + 1):
                    system.publish(models[swap % 2])
                    service.says("agrees with", times=swap + 1)
            system.drained()
            lp = [(each.fields, each.timestamp) for each in system.stream("lp")]
            lost = len(set(sent) - {fields["id"] for fields, _ in lp})
            times = [sorted(at for fields, at in lp if fields["origin"][1] in share) for share in shares]
            pause = max(np.diff(each).max() for each in times)
            recall = _recall(
                system,
                {name: str(partners[row]) for name in sent if (row := int(name[1:]) % count) in partners},
            )
            figures.append(f"{lost} of {len(sent):,} lost, longest pause {pause} ms, recall {recall:.1%}")
    return [["no swaps", figures[0]], [f"ten swaps, each moving {moved:.0%} of the entities", figures[1]]]


def _recall(system: System, partners: dict[str, str]) -> float:
    """The share of arrivals whose partner was a member of a community when they reached it."""
    members, met = defaultdict(set), set()
    for record in system.stream("er"):
        community, name = record.key.decode().split(":")
        if record.value is None:
            members[community].discard(name)
        elif (fields := record.fields)["role"] == "member":
            members[community].add(name)
        elif partners.get(fields["id"]) in members[community]:
            met.add(fields["id"])
    return len(met) / len(partners)


def rates(kafka: ApacheKafka, entities: int = 500_000) -> Rows:
    model, rows = planted(communities=1024)
    other = trainer.train(trainer.Graph(rows), 1024, seed=1).model
    with fresh_system(kafka) as system:
        system.publish(model)
        service = system.start("trainer", "--state", system.folder / "state", *MANUAL).says("agrees with")
        service.signal(signal.SIGSTOP)
        system.send(range(entities), rows[np.arange(entities) % len(rows)])
        worker = system.start("worker")
        system.drained()
        worker.stop()

        def timed_ingest(topic: str) -> float:
            total, began = system.count(topic), time.monotonic()
            service.signal(signal.SIGCONT)
            wait_for(lambda: service.metric("snapstream_records_in_total", topic=topic) >= total, topic, 600)
            return time.monotonic() - began

        routes, ingest = system.count("er") / entities, timed_ingest("er")
        service.signal(signal.SIGSTOP)
        ends = np.random.default_rng(0).integers(entities, size=(entities, 2)).tolist()
        with Producer(system.connection) as producer:
            producer.send_edges((source, f"r{source % 535}", target) for source, target in ends)
        edges = timed_ingest("edges")

        system.publish(other)
        began = time.monotonic()
        service.says("agrees with", times=2, timeout=600)
        rollout = time.monotonic() - began
        return [
            [
                f"trainer ingest, with {routes:.1f} `er` records an entity",
                f"{rounded(entities / ingest)} entities a second",
            ],
            ["trainer ingest of edges", f"{rounded(entities / edges)} a second"],
            [
                f"reconciling {entities:,} entities to an unrelated model",
                f"{rounded(entities / rollout)} a second",
            ],
            ["the trainer's peak memory meanwhile", f"{peak_megabytes(service):.0f} MB"],
        ]


def main() -> None:
    parts = {part.__name__: part for part in (latency, swaps, rates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    arguments = parser.parse_args()
    with real_kafka() as kafka:
        for name in arguments.parts:
            show_table([["what", "measured"], *parts[name](kafka)], PAGE if arguments.write else None, name)


if __name__ == "__main__":
    main()
