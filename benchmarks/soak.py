"""Streams entities through two workers under random faults, and counts what was lost or repeated."""

import argparse
import logging
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness import fresh_system, planted, real_kafka
from benchmarks.pages import PAGE, show_table
from snapstream.brokers.apache import ApacheKafka
from tests.support.system import System

_WORKERS = 2


class Outcome(NamedTuple):
    sent: int
    faults: Counter
    lost: int
    repeated: int
    megabytes: list[float]
    """The one worker that is never killed on purpose, after each fault, for as long as it lived."""


class Soak:
    def __init__(self, system: System, kafka: ApacheKafka, seed: int) -> None:
        self._system, self._kafka, self._random = system, kafka, random.Random(seed)
        self._workers = [self._start() for _ in range(_WORKERS)]
        self._bad_sent = 0

    def _start(self):
        return self._system.start("worker").says("Holding partitions")

    def _supervise(self) -> None:
        self._workers = [worker if worker.alive else self._start() for worker in self._workers]

    def sigkill(self) -> None:
        self._workers[1].kill()

    def sigterm(self) -> None:
        assert self._workers[1].stop() == 0

    def scale_out_and_in(self) -> None:
        extra = [self._start() for _ in range(2)]
        time.sleep(1)
        assert [worker.stop() for worker in extra] == [0, 0]

    def freeze_worker(self) -> None:
        _freeze(self._random.choice(self._workers).popen, 13)

    def freeze_broker(self) -> None:
        _freeze(self._kafka.process, self._random.uniform(2, 12))

    def restart_broker(self) -> None:
        self._kafka.stop()
        self._kafka.start()

    def kill_broker(self) -> None:
        self._kafka.process.kill()
        self.restart_broker()

    def bad_records(self) -> None:
        self._system.send_raw("entities", [(b"k", b"junk")] * 20_000)
        self._bad_sent += 20_000

    def run(
        self, rows: np.ndarray, entities: int, faults: list[Callable[["Soak"], None]], rate: int
    ) -> Outcome:
        system, veteran, megabytes = self._system, self._workers[0], []
        with system.load(lambda sent: np.roll(rows, sent, axis=0)[: rate // 10], pause=0.1) as sent:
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
        system.drained(timeout=300)
        lp = Counter(each.key.decode() for each in system.stream("lp"))
        homes = {each.key.decode().partition(":")[2] for each in system.stream("er")}
        lost = sum(name not in lp or name not in homes for name in sent)
        lost += self._bad_sent - len(
            {
                (each.headers["snapstream.partition"], each.headers["snapstream.offset"])
                for each in system.stream("dlq")
            }
        )
        return Outcome(
            len(sent), Counter(fault.__name__ for fault in faults), lost, lp.total() - len(lp), megabytes
        )


FAULTS = [
    Soak.sigkill,
    Soak.sigterm,
    Soak.scale_out_and_in,
    Soak.freeze_worker,
    Soak.freeze_broker,
    Soak.restart_broker,
    Soak.kill_broker,
    Soak.bad_records,
]


def _freeze(process, seconds: float) -> None:
    process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        process.send_signal(signal.SIGCONT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=2_000_000)
    parser.add_argument("--faults", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    arguments = parser.parse_args()
    logging.disable(logging.ERROR)  # Our own producer would report each fault at length.
    faults = [FAULTS[number % len(FAULTS)] for number in range(arguments.faults)]
    random.Random(arguments.seed).shuffle(faults)
    model, rows = planted()
    with real_kafka() as kafka, fresh_system(kafka) as system:
        system.publish(model)
        outcome = Soak(system, kafka, arguments.seed).run(rows, arguments.entities, faults, rate=10_000)
    thirds = " / ".join(f"{median(third):.0f}" for third in np.array_split(outcome.megabytes, 3))
    table = [
        ["entities", "faults", "lost", "repeated", "one worker's MB, in each third of the run"],
        [
            f"{outcome.sent:,}",
            str(outcome.faults.total()),
            str(outcome.lost),
            f"{outcome.repeated:,}",
            thirds,
        ],
    ]
    show_table(table, PAGE if arguments.write else None, "soak")
    sys.exit(bool(outcome.lost))


if __name__ == "__main__":
    main()
