"""Quix Streams at its quickest: raw bytes into a sink that routes a whole checkpoint at once."""

import os
from collections import defaultdict
from pathlib import Path

import confluent_kafka
from quixstreams import Application
from quixstreams.sinks import BaseSink

from benchmarks.peers.work import (
    CONNECTION,
    CONSUMER,
    PRODUCER,
    full_router,
    produce,
    route_lean,
)
from snapstream.tuning import tune_process
from snapstream.wire.records import PlainRecord


class RoutingSink(BaseSink):
    def __init__(self):
        super().__init__()
        self._producer = confluent_kafka.Producer({"bootstrap.servers": CONNECTION.broker} | PRODUCER)

    def flush(self):
        produce(self._producer, self.route())
        self._producer.flush()


class LeanSink(RoutingSink):
    def setup(self):
        self._values, self._origins = [], []

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self._values.append(value)
        self._origins.append((timestamp, partition, offset))

    def route(self):
        values, origins = self._values, self._origins
        self.setup()
        for start in range(0, len(values), 1024):
            yield from route_lean(values[start : start + 1024], origins[start : start + 1024])


class FullSink(RoutingSink):
    def setup(self):
        self._route, self._records = full_router(), defaultdict(list)

    def add(self, value, key, timestamp, headers, topic, partition, offset):
        self._records[partition].append(PlainRecord(key, value, offset, timestamp))

    def route(self):
        records, self._records = self._records, defaultdict(list)
        return self._route(records.items())


app = Application(
    CONNECTION.broker,
    consumer_group=CONNECTION.worker_group,
    auto_offset_reset="earliest",
    commit_every=8000,
    commit_interval=0.5,
    consumer_poll_timeout=0.05,
    consumer_extra_config=CONSUMER,
    auto_create_topics=False,
    state_dir=Path(os.environ["PEER_MODEL"]).parent / "state",
    loglevel="WARNING",
)
entities = app.topic(CONNECTION.topic("entities"), value_deserializer="bytes", key_deserializer="bytes")
app.dataframe(entities).sink(LeanSink() if os.environ["PEER_LEAN"] else FullSink())
tune_process()
app.run()
