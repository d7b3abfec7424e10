"""Whole batches into aiokafka, through its private parts. Its compiled codec still writes every record."""

import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Int32, String

from snapstream.kafka.backoff import wait_patiently
from snapstream.wire.limits import MAX_BATCH_BYTES
from snapstream.wire.records import Outgoing


class BulkProducer(AIOKafkaProducer):
    """Idempotent. Joins a request's batches once, where aiokafka copies them at each level of its schema."""

    def __init__(self, **options: Any) -> None:
        super().__init__(enable_idempotence=True, max_batch_size=MAX_BATCH_BYTES, **options)
        wait_patiently(self.client)
        send = self.client.send

        def send_joined(node: int, request: Any, **where: Any) -> Any:
            if isinstance(request, ProduceRequest):
                request = _JoinedProduceRequest(
                    None, request.required_acks, request._timeout, request._topics
                )
            return send(node, request, **where)

        self.client.send = send_joined


class _Unjoined:
    """Stands for a request's bytes while the connection puts first its header, then its size, before them."""

    def __init__(self, parts: list[bytes]) -> None:
        self._parts, self._has_header = parts, False

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __radd__(self, prefix: bytes) -> "_Unjoined | bytes":
        self._parts.insert(0, prefix)
        if self._has_header:
            return b"".join(self._parts)
        self._has_header = True
        return self


class _JoinedProduceRequest(ProduceRequest):
    def build(self, version: Any) -> Any:
        request = version(None, self.required_acks, self._timeout, [])
        parts = [request.encode().removesuffix(Int32.encode(0)), Int32.encode(len(self._topics))]
        for topic, batches in self._topics:
            parts += String("utf-8").encode(topic), Int32.encode(len(batches))
            for partition, batch in batches:
                parts += Int32.encode(partition), Int32.encode(len(batch)), batch
        request.encode = partial(_Unjoined, parts)
        return request


class TopicPacker:
    """Packs one topic's records, whose partitions are given, into as few batches as hold them."""

    def __init__(self, producer: AIOKafkaProducer) -> None:
        self._producer = producer
        self._batches: dict[int, list[BatchBuilder]] = {}
        self._appenders: list[Callable[..., object]] = []
        self._counts: list[int] = []

    def add(self, records: Outgoing) -> None:
        now = time.time_ns() // 1_000_000
        partitions = np.asarray(records.partitions)
        appenders, counts = self._appenders, self._counts
        unseen = partitions.max() + 1 - len(counts)
        appenders += [lambda *_: None] * unseen
        counts += [0] * unseen
        headers = repeat([]) if records.headers is None else records.headers
        for partition, key, value, notes in zip(
            partitions.tolist(), records.keys, records.values, headers, strict=False
        ):
            # A full batch answers None and drops the record, but an empty one takes any.
            while appenders[partition](counts[partition], now, key, value, notes) is None:
                self._close(partition)
                batch = self._producer.create_batch()
                self._batches.setdefault(partition, []).append(batch)
                appenders[partition], counts[partition] = batch._builder.append, 0
            counts[partition] += 1

    def finish(self) -> dict[int, list[BatchBuilder]]:
        for partition in self._batches:
            self._close(partition)
        return self._batches

    def _close(self, partition: int) -> None:
        if partition in self._batches:
            batch = self._batches[partition][-1]
            batch._relative_offset = self._counts[partition]
            batch.close()
