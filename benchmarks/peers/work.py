"""The work of a peer: input records to output records, in batches, with the worker's own model.

For clean dense input it is as lean as we could make it, with no validation or metrics. For anything else it
is the worker's own router, so that only the framework around it differs.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable
from itertools import groupby, repeat
from operator import add

import confluent_kafka
import msgspec
import numpy as np

from snapstream import Connection, Model
from snapstream.wire.er import ErRecord
from snapstream.wire.features import row_bytes
from snapstream.wire.lp import LpRecord
from snapstream.wire.parsing import NO_ATTRS, pack
from snapstream.wire.records import Fetched, Outgoing, PlainRecord
from snapstream.worker.router import Budgets, Router

CONNECTION = Connection()
MODEL = Model.load(os.environ["PEER_MODEL"])
PARTITIONS = int(os.environ["PEER_PARTITIONS"])
CONSUMER = {
    "fetch.queue.backoff.ms": 5,
    "queued.max.messages.kbytes": 32_768,
    "auto.offset.reset": "earliest",
}
PRODUCER = {
    "enable.idempotence": True,
    "linger.ms": 100,
    "queue.buffering.max.messages": 1_000_000,
    "delivery.report.only.error": True,
}


class _Dense(msgspec.Struct, gc=False):
    id: str
    features: bytes


_decode = msgspec.msgpack.Decoder(_Dense).decode


def route_lean(values: list[bytes], origins: list[tuple[int, int, int]]) -> list[Outgoing]:
    entities = list(map(_decode, values))
    ids, features = [each.id for each in entities], [each.features for each in entities]
    matrix = np.frombuffer(b"".join(features), "<f4").reshape(len(ids), -1)
    return outputs(ids, matrix, repeat(NO_ATTRS), origins, features)


def outputs(ids, matrix, attrs, origins, features) -> list[Outgoing]:
    placed = MODEL.place(matrix, 0)
    homes, confidences = placed.community.tolist(), placed.confidence.tolist()
    version, partitions = repeat(MODEL.version), placed.community % PARTITIONS
    rest = repeat(1), repeat(""), repeat(False), features
    er = map(ErRecord, ids, repeat("home"), homes, confidences, version, attrs, origins, *rest)
    lp = map(
        LpRecord, ids, homes, confidences, version, row_bytes(placed.embedding), attrs, origins, repeat([])
    )
    er_keys = [f"{home}:{name}".encode() for home, name in zip(homes, ids, strict=True)]
    return [
        Outgoing(CONNECTION.topic("er"), er_keys, map(pack, er), partitions),
        Outgoing(CONNECTION.topic("lp"), list(map(str.encode, ids)), map(pack, lp), partitions),
    ]


def full_router():
    budget = os.environ.get("SNAPSTREAM_ER_BUDGET")
    router = Router(CONNECTION, MODEL, PARTITIONS, PARTITIONS, Budgets(budget and float(budget)))
    return lambda batches: router.route([Fetched(CONNECTION.topic("entities"), *batch) for batch in batches])


def route_fully() -> Callable[[list[confluent_kafka.Message]], Iterable[Outgoing]]:
    route = full_router()

    def route_messages(messages):
        runs = groupby(messages, confluent_kafka.Message.partition)
        return route(
            (
                partition,
                [PlainRecord(each.key(), each.value(), each.offset(), each.timestamp()[1]) for each in run],
            )
            for partition, run in runs
        )

    return route_messages


def with_origins(route):
    """For a function of the values and their origins."""

    def route_messages(messages):
        origins = [(each.timestamp()[1], each.partition(), each.offset()) for each in messages]
        return route([each.value() for each in messages], origins)

    return route_messages


def produce(producer: confluent_kafka.Producer, outgoing: list[Outgoing]) -> None:
    for topic, keys, values, partitions, headers, tails in outgoing:
        if tails:
            values = map(add, values, tails)
        if headers is None:
            deque(map(producer.produce, repeat(topic), values, keys, partitions.tolist()), 0)
        else:
            for key, value, notes in zip(keys, values, headers, strict=True):
                producer.produce(topic, value, key, headers=notes)
