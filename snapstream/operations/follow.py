"""Feeds `entities` and `edges` from a topic that the user already has."""

import logging
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass

from snapstream.clients.producer import Producer
from snapstream.errors import SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import ANSWER_SECONDS, Connection
from snapstream.kafka.group_reader import GroupReader, Share
from snapstream.kafka.topics import TOPICS
from snapstream.kafka.writer import Writer
from snapstream.monitoring.metrics import RECORDS_IN, RECORDS_OUT, report_refusals
from snapstream.operations.follow_changes import Change, ChangeReader, FieldRoles
from snapstream.operations.follow_edges import OwnedEdges
from snapstream.operations.follow_formats import AvroDecoder, decode_key, decode_value
from snapstream.wire.dead_letters import DeadLetter, encode_dead_letters
from snapstream.wire.entities import check_source
from snapstream.wire.limits import Refusal
from snapstream.wire.records import Record

log = logging.getLogger(__name__)

_STALL_SECONDS = 10 * ANSWER_SECONDS
"""Long, since learning the edges of a large graph is one step."""


@dataclass(frozen=True)
class FollowSettings:
    topic: str
    group: str
    roles: FieldRoles
    distinct: bool = False
    avro: AvroDecoder | None = None


class Follower:
    """One member of a group. A record may be followed twice after a crash, but none is lost."""

    def __init__(self, connection: Connection, settings: FollowSettings) -> None:
        if settings.topic in map(connection.topic, TOPICS):
            raise SettingsError(f"{settings.topic} is one of snapstream's own topics; follow one of yours.")
        check_source(settings.roles.source)
        self._connection, self._settings = connection, settings
        self._changes = ChangeReader(settings.roles)
        self._stopping = threading.Event()
        self._shares: set[Share] = set()
        self._joined = False
        self._last_turn = time.monotonic()

    def stop(self) -> None:
        self._stopping.set()

    def health(self) -> str | None:
        stalled = time.monotonic() - self._last_turn > _STALL_SECONDS
        return f"No batch has finished in {_STALL_SECONDS} s." if stalled else None

    def readiness(self) -> str | None:
        return None if self._joined else "It has not joined its group."

    def run(self) -> None:
        connection, settings = self._connection, self._settings
        with ExitStack() as stack:
            cluster = stack.enter_context(Cluster(connection))
            cluster.require("entities", "edges", "dlq")
            self._edges = OwnedEdges(cluster, settings.roles.edges, settings.roles.source)
            self._producer = stack.enter_context(Producer(connection))
            self._dlq = stack.enter_context(Writer(connection))
            reader = stack.enter_context(GroupReader(connection, settings.topic, settings.group))
            log.info("Following %s, in the group %s.", settings.topic, settings.group)
            while not self._stopping.is_set():
                if polled := reader.poll():
                    self._follow(polled, set(reader.shares.values()))
                # Only now, when the broker has all that these records led to.
                reader.finish()
                reader.commit()
                self._joined |= reader.joined
                self._last_turn = time.monotonic()

    def _follow(self, polled: list[tuple[Share, list[Record]]], shares: set[Share]) -> None:
        if not shares <= self._shares:
            self._edges.catch_up()
        self._shares = shares
        changes, refused = self._read(polled)
        written = [change for change in changes if change.fields is not None]
        if written:
            self._producer.send_many(
                [change.id for change in written],
                attrs=[change.fields for change in written],
                source=self._settings.roles.source,
                distinct=self._settings.distinct,
            )
        self._producer.delete_many(change.id for change in changes if change.fields is None)
        gone, new = self._edges.apply(changes)
        edges = self._producer.delete_edges(gone) + self._producer.send_edges(new)
        self._dlq.write(encode_dead_letters(refused, self._connection.topic("dlq")))
        self._producer.flush()
        self._dlq.flush()
        report_refusals(refused)
        RECORDS_IN.labels(self._settings.topic).inc(sum(len(records) for _, records in polled))
        for topic, count in (("entities", len(changes)), ("edges", edges), ("dlq", len(refused))):
            RECORDS_OUT.labels(topic).inc(count)

    def _read(self, polled: list[tuple[Share, list[Record]]]) -> tuple[list[Change], list[DeadLetter]]:
        """Each id's last change, and the records that were refused."""
        last: dict[str, Change] = {}
        refused, avro = [], self._settings.avro
        for share, records in polled:
            for record in records:
                try:
                    value = None if record.value is None else decode_value(record.value, avro)
                    changes = self._changes.read(share.key.partition, decode_key(record.key, avro), value)
                except Refusal as refusal:
                    refused.append(DeadLetter(*share.key, record, refusal.bare()))
                else:
                    last.update((change.id, change) for change in changes)
        return list(last.values()), refused
