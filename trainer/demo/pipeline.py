"""Runs a scenario through a broker, the trainer, a worker process and a matcher process."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from snapstream.brokers.embedded import EmbeddedBroker
from snapstream.clients.producer import Producer
from snapstream.errors import BrokerError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.model import Model
from snapstream.registry.registry import Registry
from trainer.demo.scenario import Scenario
from trainer.service.refresh import Recipe
from trainer.service.service import Service
from trainer.service.triggers import Policy

_EMBEDDED_PARTITIONS = 32
_PARTITIONS = 4
_STALL_SECONDS = 90


def say(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


@contextmanager
def demo_topics(given: Connection | None) -> Iterator[Cluster]:
    """New topics on the embedded broker or, under a prefix of their own, on the user's."""
    with ExitStack() as stack:
        if given is None:
            connection = stack.enter_context(EmbeddedBroker()).create_topics("demo", _EMBEDDED_PARTITIONS)
        else:
            connection = replace(given, prefix=f"{given.prefix}-demo-{secrets.token_hex(3)}")
        cluster = stack.enter_context(Cluster(connection))
        if given:
            cluster.create_topics(_PARTITIONS)
        yield cluster


def stream(cluster: Cluster, scenario: Scenario, model: Model) -> None:
    connection, arrivals = cluster.connection, scenario.arrivals
    say(f"Publishing model {model.version}, and placing the known entities.")
    with Registry(cluster) as registry:
        registry.upload(model)
        registry.order("publish", model.version)
    with (
        tempfile.TemporaryDirectory(prefix="snapstream-demo-") as state,
        closing(Service(connection, Path(state), Policy(), Recipe())) as trainer,
    ):
        trainer.run(scenario.known, once=True)

    say(f"Streaming {len(arrivals):,} arrivals through a worker and a matcher.")
    with _process(connection, "worker") as worker, _process(connection, "match") as matcher:
        with Producer(connection) as producer:
            producer.send_many(arrivals.ids, arrivals.features, arrivals.attrs)
        _until_consumed(cluster, "entities", connection.worker_group, worker)
        _until_consumed(cluster, "er", connection.matcher_group, matcher)


@contextmanager
def _process(connection: Connection, command: str) -> Iterator[subprocess.Popen[bytes]]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SNAPSTREAM_")}
    arguments = [sys.executable, "-m", "snapstream", command, "--log-level", "warning"]
    with subprocess.Popen(arguments, env=environment | connection.as_variables()) as process:
        try:
            yield process
            process.terminate()
            process.wait(15)
        finally:
            process.kill()
            process.wait()


def _until_consumed(cluster: Cluster, name: str, group: str, process: subprocess.Popen[bytes]) -> None:
    ends = cluster.offsets(name)
    left, moved_at = None, time.monotonic()
    while left != 0:
        done = {key: entry.offset for key, entry in cluster.committed(group, name).items()}
        if left != (left := sum(end - done.get(key, 0) for key, end in ends.items())):
            moved_at = time.monotonic()
        if process.poll() is not None or time.monotonic() - moved_at > _STALL_SECONDS:
            raise BrokerError(f"The group {group} stopped with {left:,} records to go; see its log above.")
        time.sleep(0.1)
