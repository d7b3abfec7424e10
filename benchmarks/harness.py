"""What the Kafka benchmarks share: a broker, models, and inputs."""

import os
import platform
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path

import numpy as np
import psutil

import trainer
from snapstream import Model
from snapstream.brokers.apache import VERSION, ApacheKafka, kafka_cluster
from snapstream.kafka.topics import TOPICS
from snapstream.kafka.writer import Writer
from snapstream.operations.roles import end_offsets, own_roles, read_state
from snapstream.wire.er import ErRecord, er_key
from snapstream.wire.features import to_rows
from snapstream.wire.parsing import NO_ATTRS, pack, pack_attrs
from snapstream.wire.records import GRAPH_ORIGIN, Outgoing
from tests.support.system import Process, System
from trainer import Graph
from trainer.graph.generator import generate, skewed_relations
from trainer.linking.publishing import publish_edges

PARTITIONS = 12
MANUAL = ["--refresh-growth", 0, "--retrain-growth", 0, "--no-retrain-on-drift"]
"""For a trainer that starts no refresh."""


@contextmanager
def real_kafka(frugal: bool = False) -> Iterator[ApacheKafka]:
    settings = {"log.segment.delete.delay.ms": "0", "log.initial.task.delay.ms": "0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        ApacheKafka(Path(folder), settings=settings, frugal=frugal) as kafka,
    ):
        yield kafka


@contextmanager
def three_brokers() -> Iterator[list[ApacheKafka]]:
    with tempfile.TemporaryDirectory() as folder, kafka_cluster(Path(folder), 3, {}) as brokers:
        yield brokers


@contextmanager
def fresh_system(kafka: ApacheKafka) -> Iterator[System]:
    """Its topics are deleted afterwards, since a run writes gigabytes."""
    with tempfile.TemporaryDirectory() as folder, System(kafka.address, Path(folder), PARTITIONS) as system:
        yield system
    for deletion in system.admin.delete_topics([system.topic(name) for name in TOPICS]).values():
        deletion.result()


def planted(width: int = 128, communities: int = 64, relations: int = 0) -> tuple[Model, np.ndarray]:
    """A model of a generated graph, and rows like the graph's that it has not seen."""
    known = max(8_000, 16 * communities)
    links = skewed_relations(relations, 50 * known) if relations else {}
    graph, _ = generate(3 * known, communities, links, features=width, separation=6)
    return trainer.train(graph.subgraph(np.arange(known)), communities).model, graph.features[known:]


def load_graph(system: System, graph: Graph, model: Model) -> None:
    """As the trainer does with a folder, but with a model that is given."""
    ids, homes = list(graph.ids), model.assign(graph.as_seen_by(model).features).tolist()
    attrs = map(pack_attrs, graph.attrs) if graph.takes_records else repeat(NO_ATTRS)
    rows = repeat(None) if graph.takes_records else to_rows(graph.features)
    members = [
        pack(ErRecord(name, "member", home, 1.0, model.version, fields, GRAPH_ORIGIN, features=row))
        for name, home, fields, row in zip(ids, homes, attrs, rows, strict=False)
    ]
    partitions = np.array(homes) % len(system.cluster.partitions("er"))
    with Writer(system.connection) as writer:
        writer.write(Outgoing(system.topic("er"), list(map(er_key, homes, ids)), members, partitions))
        relations = ((name, np.column_stack(edges.coords)) for name, edges in graph.relations.items())
        publish_edges(system.cluster, writer, relations, ids)
    system.publish(model)


def wait_until_idle(system: System, processes: dict[str, Process]) -> None:
    """Until each of these roles has read all, and no refresh is due or under way."""
    roles, idle_turns = own_roles(system.connection), 0
    while idle_turns < 2:
        time.sleep(0.5)
        for process in processes.values():
            assert process.alive, process.log
        states = [
            read_state(system.cluster, roles[name], end_offsets(system.cluster, roles[name]))
            for name in processes
        ]
        idle_turns = 0 if any(state.lag or state.busy_with for state in states) else idle_turns + 1


def cpu_seconds(process: Process) -> float:
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def peak_megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def machine() -> str:
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, Kafka {VERSION}"
    )
