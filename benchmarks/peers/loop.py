"""A hand-written confluent-kafka loop, with batched numpy and a commit every second."""

import os
import signal
import time

import confluent_kafka

from benchmarks.peers.work import (
    CONNECTION,
    CONSUMER,
    PRODUCER,
    produce,
    route_fully,
    route_lean,
    with_origins,
)
from snapstream.tuning import tune_process


def run_loop(route):
    broker = {"bootstrap.servers": CONNECTION.broker}
    consumer = confluent_kafka.Consumer(
        broker | CONSUMER | {"group.id": CONNECTION.worker_group, "enable.auto.commit": False}
    )
    producer = confluent_kafka.Producer(broker | PRODUCER)
    consumer.subscribe([CONNECTION.topic("entities")])
    tune_process()
    commit_at, uncommitted = time.monotonic() + 1, False
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    while not stopping:
        if messages := consumer.consume(1024, 0.05):
            produce(producer, route(messages))
            producer.poll(0)
            uncommitted = True
        if uncommitted and (not messages or time.monotonic() > commit_at):
            producer.flush()
            consumer.commit()
            commit_at, uncommitted = time.monotonic() + 1, False
    consumer.close()


if __name__ == "__main__":
    run_loop(with_origins(route_lean) if os.environ["PEER_LEAN"] else route_fully())
