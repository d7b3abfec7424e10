"""Streams entities through every role under random faults, and counts what was lost, repeated or wrong."""

import argparse
import json
import logging
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil
from confluent_kafka.admin import AdminClient

import trainer
from benchmarks.harness import MANUAL, PARTITIONS, planted, real_kafka, three_brokers
from benchmarks.pages import PAGE, show_table
from snapstream import Model, Producer
from snapstream.brokers.apache import ApacheKafka
from snapstream.operations.wait import wait_until_resolved
from tests.support.system import Process, System, wait_for

_WORKERS = 2
_SETTLE_SECONDS = 300


class Outcome(NamedTuple):
    sent: int
    faults: int
    lost: int
    repeated: int
    megabytes: list[float]
    """The one worker that is never killed on purpose, after each fault, for as long as it lived."""
    misplaced: int | None
    """Entities that `er` does not hold in the live model's community alone. None without that role."""
    unmatched: int | None
    unresolved: int | None
    unlinked: int | None


class Soak:
    def __init__(
        self, system: System, brokers: list[ApacheKafka], models: Sequence[Model], seed: int, roles: list[str]
    ) -> None:
        """`roles` run beside the workers. The first model is live, and each rollout takes the other."""
        self._system, self._brokers, self._models, self._random = system, brokers, models, random.Random(seed)
        system.publish(models[0])
        if "link" in roles:
            with Producer(system.connection) as producer:
                producer.send_edges((f"s{row}", models[0].relations[0], f"s{row // 7}") for row in range(500))
        self._workers = [self._start() for _ in range(_WORKERS)]
        self._others = {role: self._start_role(role) for role in roles}
        if "trainer" in roles:
            self._others["trainer"].says("agrees with")
        self._bad_sent = 0

    def _start(self) -> Process:
        return self._system.start("worker").says("Holding partitions")

    def _start_role(self, role: str) -> Process:
        state = ["--state", self._system.folder / role]
        return self._system.start(role, *{"trainer": state + MANUAL, "resolver": state}.get(role, []))

    def _supervise(self) -> None:
        for process in (*self._workers, *self._others.values()):
            if not process.alive and process.exit_status() > 0:
                print(f"  exited: {process.log.splitlines()[-1]}", file=sys.stderr)
        self._workers = [worker if worker.alive else self._start() for worker in self._workers]
        self._others = {
            role: each if each.alive else self._start_role(role) for role, each in self._others.items()
        }

    def sigkill(self) -> None:
        self._workers[1].kill()

    def sigterm(self) -> None:
        assert self._workers[1].stop() == 0

    def kill_other_roles(self) -> None:
        for process in self._others.values():
            process.kill()

    def scale_out_and_in(self) -> None:
        extra = [self._start() for _ in range(2)]
        time.sleep(1)
        assert [worker.stop() for worker in extra] == [0, 0]

    def freeze_worker(self) -> None:
        _freeze(self._random.choice(self._workers).popen, 13)

    def freeze_broker(self) -> None:
        _freeze(self._random.choice(self._brokers).process, self._random.uniform(2, 12))

    def restart_broker(self) -> None:
        broker = self._random.choice(self._brokers)
        broker.stop()
        self._bring_back(broker)

    def kill_leader(self) -> None:
        self._kill(self._random.choice(list(self._partitions("er").values())).leader)

    def kill_coordinator(self) -> None:
        # A client that outlived a kill may still be asking the coordinator from before it.
        admin = AdminClient({"bootstrap.servers": self._system.connection.broker, "log_level": 0})
        [group] = admin.describe_consumer_groups([self._system.connection.worker_group]).values()
        self._kill(group.result().coordinator.id)

    def kill_leader_in_rollout(self) -> None:
        self._begin_rollout()
        self.kill_leader()

    def kill_coordinator_in_rollout(self) -> None:
        self._begin_rollout()
        self.kill_coordinator()

    def bad_records(self) -> None:
        self._system.send_raw("entities", [(b"k", b"junk")] * 20_000)
        self._bad_sent += 20_000

    def _begin_rollout(self) -> None:
        live, service = self._system.catalogue().live.version, self._others["trainer"]
        before = service.log.count("Carrying out")
        self._system.publish(next(model for model in self._models if model.version != live))
        service.says("Carrying out", before + 1, _SETTLE_SECONDS)

    def _partitions(self, name: str) -> dict:
        topic = self._system.topic(name)
        return self._system.admin.list_topics(topic, timeout=60).topics[topic].partitions

    def _kill(self, node: int) -> None:
        """In a cluster it stays away until the others have taken over its partitions."""
        self._brokers[node - 1].kill()
        if len(self._brokers) > 1:
            wait_for(
                lambda: all(node not in each.isrs for each in self._partitions("er").values()), "new leaders"
            )
            time.sleep(2)
        self._bring_back(self._brokers[node - 1])

    def _bring_back(self, broker: ApacheKafka) -> None:
        broker.start()
        count = len(self._brokers)
        wait_for(
            lambda: all(len(each.isrs) == count for each in self._partitions("er").values()), "replicas", 120
        )

    def run(
        self, rows: np.ndarray, entities: int, faults: list[Callable[["Soak"], None]], rate: int
    ) -> Outcome:
        system, veteran, megabytes = self._system, self._workers[0], []

        def rows_at(sent: int) -> np.ndarray:
            return _rows_of(rows, np.arange(sent, sent + rate // 10))

        with system.load(rows_at, pause=0.1) as sent:
            for fault in faults:
                time.sleep(self._random.uniform(0.5, 3))
                print(f"{fault.__name__}, after {len(sent):,}", file=sys.stderr)
                fault(self)
                self._supervise()
                if veteran.alive:
                    megabytes.append(psutil.Process(veteran.pid).memory_info().rss / 1e6)
            while len(sent) < entities:
                time.sleep(0.1)
        self._supervise()
        system.drained(timeout=_SETTLE_SECONDS)
        lp = Counter(each.key.decode() for each in system.stream("lp"))
        homes = {each.key.decode().partition(":")[2] for each in system.stream("er")}
        places = {
            (each.headers["snapstream.partition"], each.headers["snapstream.offset"])
            for each in system.stream("dlq")
        }
        lost = sum(name not in lp or name not in homes for name in sent) + self._bad_sent - len(places)
        checks = {
            "trainer": lambda: self._misplaced(sent, _rows_of(rows, np.arange(len(sent)))),
            "match": lambda: self._unmatched(sent),
            "resolver": lambda: self._unanswered(sent, "resolved"),
            "link": lambda: self._unanswered(sent, "links"),
        }
        counts = [check() if role in self._others else None for role, check in checks.items()]
        return Outcome(len(sent), len(faults), lost, lp.total() - len(lp), megabytes, *counts)

    def _misplaced(self, sent: list[str], rows: np.ndarray) -> int:
        system = self._system

        def count() -> int:
            homes, members = system.live_model().assign(rows).tolist(), system.compacted_members()
            return sum(
                [at for _, at in members[name]] != [home] for name, home in zip(sent, homes, strict=True)
            )

        wait_for(lambda: not system.catalogue().pending, "the last rollout", _SETTLE_SECONDS)
        with suppress(AssertionError):
            wait_for(lambda: time.sleep(2) or not count(), "er to be true", _SETTLE_SECONDS / 2)
            return 0
        return count()

    def _unmatched(self, sent: list[str]) -> int:
        """Entities of which no routing was answered from all its routes."""
        self._system.drained("er", self._system.connection.matcher_group, _SETTLE_SECONDS)
        answered, complete = {}, set()
        for each in (json.loads(message.value) for message in self._system.stream("matches")):
            communities = answered.setdefault((each["id"], each["model"]), set())
            communities.update(each["communities"])
            if len(communities) >= each["routes"]:
                complete.add(each["id"])
        return len(set(sent) - complete)

    def _unanswered(self, sent: list[str], topic: str) -> int:
        wait_until_resolved(self._system.cluster, _SETTLE_SECONDS, with_links="link" in self._others)
        return len(set(sent) ^ {each.key.decode() for each in self._system.stream(topic)})


WORKER_FAULTS = [
    Soak.sigkill,
    Soak.sigterm,
    Soak.scale_out_and_in,
    Soak.freeze_worker,
    Soak.freeze_broker,
    Soak.restart_broker,
    Soak.kill_leader,
    Soak.bad_records,
]
CLUSTER_FAULTS = [
    Soak.sigkill,
    Soak.kill_other_roles,
    Soak.kill_leader,
    Soak.kill_coordinator,
    Soak.kill_leader_in_rollout,
    Soak.kill_coordinator_in_rollout,
]


def _rows_of(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return rows[numbers % len(rows)]


def _freeze(process, seconds: float) -> None:
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        process.send_signal(signal.SIGCONT)


def _soak(
    brokers: list[ApacheKafka], roles: list[str], kinds: list, rate: int, rounds: int, seed: int
) -> Outcome:
    faults = kinds * rounds
    random.Random(seed).shuffle(faults)
    model, rows = planted(relations=8 if "link" in roles else 0)
    other = trainer.train(trainer.Graph(rows[:2000]), 48).model
    address = ",".join(each.address for each in brokers)
    with tempfile.TemporaryDirectory() as folder, System(address, Path(folder), partitions=0) as system:
        wait_for(lambda: len(system.admin.list_topics(timeout=30).brokers) == len(brokers), "the brokers")
        system.cluster.create_topics(PARTITIONS)
        return Soak(system, brokers, [model, other], seed, roles).run(rows, 0, faults, rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["workers", "cluster"])
    parser.add_argument("--rounds", type=int, default=1, help="how often each kind of fault comes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    arguments = parser.parse_args()
    logging.disable(logging.ERROR)  # Our own producer would report each fault at length.
    page, failures = PAGE if arguments.write else None, 0
    if "workers" in arguments.parts:
        with real_kafka() as kafka:
            outcome = _soak([kafka], [], WORKER_FAULTS, 10_000, arguments.rounds, arguments.seed)
        thirds = " / ".join(f"{median(third):.0f}" for third in np.array_split(outcome.megabytes, 3))
        header = ["entities", "faults", "lost", "repeated", "one worker's MB, in each third of the run"]
        show_table([header, [*(f"{count:,}" for count in outcome[:4]), thirds]], page, "soak")
        failures += outcome.lost
    if "cluster" in arguments.parts:
        with three_brokers() as brokers:
            roles = ["trainer", "match", "resolver", "link"]
            outcome = _soak(brokers, roles, CLUSTER_FAULTS, 200, arguments.rounds, arguments.seed)
        header = ["entities", "faults", "lost", "repeated"]
        header += ["misplaced on `er`", "not fully matched", "not in `resolved`", "not in `links`"]
        show_table([header, [f"{count:,}" for count in (*outcome[:4], *outcome[5:])]], page, "cluster")
        failures += outcome.lost + sum(outcome[5:])
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
