"""Reads as a member of a consumer group, and commits only what its caller has finished."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from snapstream.errors import BrokerError
from snapstream.kafka.connection import ANSWER_SECONDS, Connection
from snapstream.kafka.fetcher import Fetcher, at_offsets, explained
from snapstream.kafka.topics import TOPICS
from snapstream.wire.records import Partition, Record

log = logging.getLogger(__name__)

GROUP_SETTINGS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1_000,
    "max.poll.interval.ms": 86_400_000,
}
"""A killed member is replaced in ten seconds, while a slow one keeps its partitions."""

_OFFSETS_KEPT_SECONDS = 7 * 86_400
"""How long a stock broker keeps the offsets of a group without members."""

_DENIED = {KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED}


@dataclass(eq=False)
class Share:
    """One partition, for as long as this member of the group reads it without a break."""

    key: Partition
    committed: int | None
    finished: int
    """The group has dealt with every record below this offset."""
    has_records: bool = False


class GroupReader(Fetcher):
    """Shares a topic with its group. `start` says where to read a partition that it gains from.

    A member that joins or leaves moves only the partitions that it must, and only during `poll`.
    """

    def __init__(
        self,
        connection: Connection,
        topic: str,
        group: str,
        start: Callable[[Share], int] = lambda share: share.finished,
    ) -> None:
        settings = {"group.id": group, "partition.assignment.strategy": "cooperative-sticky"}
        # Behind a backlog, long runs of one partition let many arrivals share a pass over a community.
        settings["max.partition.fetch.bytes"] = str(8 << 20)
        super().__init__(connection, GROUP_SETTINGS | settings)
        self._topic, self._group, self._start = topic, group, start
        self._is_our_topic = topic in map(connection.topic, TOPICS)
        self._subscribed = self._is_closing = False
        self._failure: BrokerError | None = None
        """From a callback, which must not raise into the library."""
        self.shares: dict[Partition, Share] = {}
        self.joined = False

    def close(self) -> None:
        self._is_closing = True
        super().close()

    def poll(self, timeout: float = 0.5) -> list[tuple[Share, list[Record]]]:
        """Call `finish` once these are dealt with, or `rewind` if they cannot be."""
        if not self._subscribed:  # Not before, since a member that does not poll holds partitions idle.
            self._consumer.subscribe(
                [self._topic], on_assign=self._gain, on_revoke=self._hand_over, on_lost=self._lose
            )
            self._subscribed = True
        fetch = self._fetch(timeout)
        if self._failure:
            raise self._failure
        polled = [(self.shares[Partition(topic, number)], records) for topic, number, records in fetch]
        for share, records in polled:
            if not share.has_records:
                share.has_records = True
                self._check_offsets_kept(share, records[0])
        return polled

    def finish(self) -> None:
        """Marks all that `poll` has returned as dealt with."""
        for key, share in self.shares.items():
            share.finished = max(share.finished, self.positions[key])

    def rewind(self) -> None:
        """Starts each share afresh, so that what is not finished comes again."""
        self.shares = {key: replace(share) for key, share in self.shares.items()}
        self._restart({key: self._start(share) for key, share in self.shares.items()})

    def commit(self) -> None:
        offsets = {key: each.finished for key, each in self.shares.items() if each.finished != each.committed}
        if not offsets:
            return
        with explained():
            try:
                _answered(self._consumer.commit(offsets=at_offsets(offsets), asynchronous=False))
            except KafkaException as error:
                if error.args[0].code() in _DENIED:
                    raise
                if error.args[0].code() != KafkaError.REBALANCE_IN_PROGRESS:
                    log.warning("A commit failed (%s), so some records may come again.", error.args[0].str())
                return
        for key, offset in offsets.items():
            self.shares[key].committed = offset

    def _gain(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        gained = {}
        # A consumer that is closing can still be given partitions, but gets no answer about their offsets.
        for answer in self._committed(partitions) if partitions and not self._is_closing else ():
            key = Partition(answer.topic, answer.partition)
            self.shares[key] = Share(key, None if answer.offset < 0 else answer.offset, max(answer.offset, 0))
            gained[key] = self._start(self.shares[key])
        self.positions.update(gained)
        consumer.incremental_assign(at_offsets(gained))
        self.joined = True

    def _committed(self, partitions: list[TopicPartition]) -> list[TopicPartition]:
        """The library does not ask again when the coordinator is loading or has moved."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while True:
            try:
                return _answered(self._consumer.committed(partitions, ANSWER_SECONDS))
            except KafkaException as error:
                if error.args[0].code() in _DENIED or time.monotonic() > deadline:
                    self._failure = BrokerError(
                        f"Cannot read the offsets of {self._group}: {error.args[0].str()}."
                    )
                    return []
            time.sleep(0.2)

    def _hand_over(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        try:
            self.commit()
        except BrokerError as error:
            self._failure = error
        self._lose(consumer, partitions)

    def _lose(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            self.shares.pop(Partition(each.topic, each.partition), None)
            self.positions.pop(Partition(each.topic, each.partition), None)
        self.joined = False

    def _check_offsets_kept(self, share: Share, first: Record) -> None:
        is_old = time.time() - first.timestamp / 1000 > _OFFSETS_KEPT_SECONDS
        if self._is_our_topic and is_old and not share.committed:
            log.error(
                "The group %s has no offset for %s partition %d, whose records are over a week old. If the "
                "group has run before, Kafka has dropped its offsets, and old records will come again.",
                *(self._group, *share.key),
            )


def _answered(partitions: Any) -> list[TopicPartition]:
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return partitions
