"""What the Kafka benchmarks share: a broker, models, and inputs."""

import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

import trainer
from snapstream import Model
from snapstream.brokers.apache import VERSION, ApacheKafka, kafka_cluster
from snapstream.kafka.topics import TOPICS
from tests.support.system import Process, System
from trainer.graph.generator import generate, skewed_relations

PARTITIONS = 12


@contextmanager
def real_kafka() -> Iterator[ApacheKafka]:
    settings = {"log.segment.delete.delay.ms": "0", "log.initial.task.delay.ms": "0"}
    with tempfile.TemporaryDirectory() as folder, ApacheKafka(Path(folder), settings=settings) as kafka:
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


def cpu_seconds(process: Process) -> float:
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def peak_megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def machine() -> str:
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}, Kafka {VERSION}"
    )
