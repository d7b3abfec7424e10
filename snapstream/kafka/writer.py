"""Idempotent, acknowledged writes of many records at once."""

from itertools import repeat
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from snapstream.closing import Closing
from snapstream.errors import DeliveryError
from snapstream.kafka.connection import ANSWER_SECONDS, Connection
from snapstream.kafka.options import confluent_options
from snapstream.wire.limits import MAX_BATCH_BYTES
from snapstream.wire.records import Outgoing

_BY_KEY = -1
_SETTINGS = {
    "enable.idempotence": True,
    # The default of Kafka's Java client, where librdkafka's own is another.
    "partitioner": "murmur2_random",
    "linger.ms": 5,
    "message.max.bytes": MAX_BATCH_BYTES,
    "message.timeout.ms": ANSWER_SECONDS * 1000,
    "queue.buffering.max.kbytes": 32 << 10,
    "delivery.report.only.error": True,
}


class Writer(Closing):
    """Writes in the background and in order. A failure is raised by the next call, and by each one after."""

    def __init__(self, connection: Connection) -> None:
        failures: list[DeliveryError] = []

        def note(error: KafkaError, message: Message) -> None:
            failures[:] = failures or [_explained(error, message.topic())]

        self._failures = failures
        self._producer = Producer(confluent_options(connection) | _SETTINGS | {"on_delivery": note})

    def write(self, *outgoing: Outgoing) -> None:
        """Waits only while too much is on its way already."""
        self._check()
        for records in outgoing:
            self._produce(records)

    def _produce(self, records: Outgoing) -> None:
        topic, produce = records.topic, self._producer.produce
        places = repeat(_BY_KEY) if records.partitions is None else np.asarray(records.partitions).tolist()
        headers: Any = records.headers or repeat(None)
        for key, value, partition, notes in zip(records.keys, records.values, places, headers, strict=False):
            try:
                if notes:
                    produce(topic, value, key, partition, headers=notes)
                else:
                    produce(topic, value, key, partition)
            except (BufferError, KafkaException):
                self._insist(topic, value=value, key=key, partition=partition, headers=notes or None)

    def flush(self) -> None:
        """Returns once the broker has acknowledged every record."""
        while self._producer.flush(1):
            self._check()
        self._check()

    def close(self) -> None:
        try:
            if not self._failures:
                self.flush()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Drops whatever is not yet delivered."""
        self._failures.append(DeliveryError("This producer is closed; make a new one."))
        self._producer.purge()

    def _insist(self, topic: str, **record: Any) -> None:
        has_asked = False
        while True:
            try:
                return self._producer.produce(topic, **record)
            except BufferError:
                self._check(0.1)
            except KafkaException as error:
                if has_asked or error.args[0].code() != KafkaError._UNKNOWN_PARTITION:
                    self._failures.append(_explained(error.args[0], topic))
                    raise self._failures[0] from None
                self._producer.list_topics(topic, ANSWER_SECONDS)  # The partition may be a new one.
                has_asked = True

    def _check(self, wait: float = 0) -> None:
        try:
            self._producer.poll(wait)
        except KafkaException as error:
            self._failures.append(DeliveryError(f"Kafka stopped this producer: {error.args[0].str()}."))
        if self._failures:
            raise self._failures[0]


def _explained(error: KafkaError, topic: str | None) -> DeliveryError:
    if error.code() == KafkaError._MSG_TIMED_OUT:
        return DeliveryError(f"Kafka has not taken records for {topic} in {ANSWER_SECONDS} s.")
    return DeliveryError(f"Kafka refused records for {topic}: {error.str()}; check the topic and its ACLs.")
