"""confluent-kafka's consumer as a source of whole fetches. The readers choose its partitions."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from snapstream.closing import Closing
from snapstream.errors import BrokerError
from snapstream.kafka.connection import ANSWER_SECONDS, Connection
from snapstream.kafka.options import confluent_options
from snapstream.wire.er import without_earlier_probes
from snapstream.wire.records import Fetched, Headers, Offsets, Partition, PlainRecord

log = logging.getLogger(__name__)

_MAX_RECORDS = 8192
_SETTINGS = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "check.crcs": True,
    # Only this event tells where a partition ends, when its last offsets hold no records.
    "enable.partition.eof": True,
    "fetch.max.bytes": 8 << 20,
    "queued.max.messages.kbytes": 16 << 10,
    "queued.min.messages": 2 * _MAX_RECORDS,
    "fetch.queue.backoff.ms": 5,
    # A partition that starts while a request is out waits for its answer.
    "fetch.wait.max.ms": 100,
}
_PASSING = {KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN, KafkaError._MAX_POLL_EXCEEDED}


class Fetcher(Closing):
    _harmless: tuple[int, ...] = ()
    _thinned = ""
    """The topic whose probes are mostly left out."""

    def __init__(self, connection: Connection, settings: dict[str, Any]) -> None:
        self._consumer = Consumer(confluent_options(connection) | _SETTINGS | settings)
        self.positions: Offsets = {}
        """For each partition held, the offset after all that has been returned."""

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self, timeout: float) -> list[Fetched]:
        """What has come, once for each partition, bounded in records and in bytes."""
        with explained():
            messages = self._consumer.consume(1, timeout)
            if messages:
                messages += self._consumer.consume(_MAX_RECORDS, 0)
        runs: dict[Any, list[Message]] = defaultdict(list)
        start = 0
        for key, run in groupby(
            zip(map(Message.topic, messages), map(Message.partition, messages), strict=True)
        ):
            runs[key] += messages[start : (start := start + len(list(run)))]
        fetch = (self._take(Partition(*key), run) for key, run in runs.items())
        return [fetched for fetched in fetch if fetched.records]

    def _take(self, key: Partition, messages: list[Message]) -> Fetched:
        events = list(filter(Message.error, messages))
        if events:
            messages = [each for each in messages if not each.error()]
        records: list[Any] = []
        if key in self.positions and messages:
            if key.topic == self._thinned:
                messages = [messages[at] for at in without_earlier_probes(list(map(Message.key, messages)))]
            records = _records(messages)
            self.positions[key] = records[-1].offset + 1
        for event in events:
            self._handle(key, event)
        return Fetched(*key, records)

    def _handle(self, key: Partition, event: Any) -> None:
        code = event.error().code()
        if code == KafkaError._PARTITION_EOF:
            if key in self.positions:
                self.positions[key] = max(self.positions[key], event.offset())
        elif code == KafkaError._AUTO_OFFSET_RESET:
            if key in self.positions:
                self._skip_expired(key)
        elif code in self._harmless:
            return
        elif code in _PASSING or event.error().retriable():
            log.warning("Reading goes on after an error: %s.", event.error().str())
        else:
            raise BrokerError(f"Kafka refused a read: {event.error().str()}; check the topic and its ACLs.")

    def _skip_expired(self, key: Partition) -> None:
        with explained():
            earliest, end = self._consumer.get_watermark_offsets(TopicPartition(*key), ANSWER_SECONDS)
        wanted = self.positions[key]
        if wanted > end:
            raise BrokerError(
                f"{key.topic} partition {key.partition} ends at offset {end}, but {wanted} was reached. "
                "The topic was made again, or Kafka lost records; start this reader again."
            )
        if 0 < wanted < earliest:
            report_expired(key, wanted, earliest)
        self._restart({key: max(wanted, earliest)})

    def _restart(self, starts: Offsets) -> None:
        """A seek would fail on a partition that has stopped on an error, or has not yet started."""
        self.positions.update(starts)
        with explained():
            self._consumer.incremental_unassign(at_offsets(starts))
            self._consumer.incremental_assign(at_offsets(starts))


def report_expired(key: Any, wanted: int, earliest: int) -> None:
    log.error(
        "Offset %d of %s partition %d is out of range: retention removed %d records before they were read. "
        "Going on from offset %d.",
        *(wanted, key.topic, key.partition, max(0, earliest - wanted), earliest),
    )


def at_offsets(offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(*key, offset) for key, offset in offsets.items()]


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise BrokerError(f"Kafka refused a request: {error.args[0].str()}.") from error


def _records(messages: list[Message]) -> list[PlainRecord]:
    columns: list[Iterable[Any]] = [
        map(field, messages) for field in (Message.key, Message.value, Message.offset)
    ]
    times = map(itemgetter(1), map(Message.timestamp, messages))
    return list(map(PlainRecord, *columns, times, map(_headers, messages)))


def _headers(message: Message) -> Headers:
    try:
        headers: Any = message.headers()
    except (UnicodeDecodeError, SystemError):
        # Brokers let in a header name that is not UTF-8, and it must not stop the partition for good.
        return ()
    return headers or ()
