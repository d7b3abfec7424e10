"""`snapstream match`: an ER consumer that writes each arrival's best candidates."""

import logging
import time
from pathlib import Path

from snapstream.clients.er_consumer import ErConsumer
from snapstream.closing import Closing
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.progress import report_lost_offsets
from snapstream.kafka.writer import Writer
from snapstream.matching.matcher import match, write_matches
from snapstream.monitoring.metrics import RECORDS_IN, RECORDS_OUT

log = logging.getLogger(__name__)

_STALL_SECONDS = 300


class MatcherService(Closing):
    def __init__(
        self, connection: Connection, group: str, idle_timeout: float | None, state: Path | None
    ) -> None:
        with Cluster(connection) as cluster:
            cluster.require("er", "matches")
            report_lost_offsets(cluster, group, "er", "matches")
        self._topic = connection.topic
        self._consumer = ErConsumer(group, connection, idle_timeout, deletes=True, state=state)
        self._writer = Writer(connection)
        self._busy_since: float | None = None

    def close(self) -> None:
        self._writer.abandon()
        self._consumer.close()

    def stop(self) -> None:
        self._consumer.stop()

    def health(self) -> str | None:
        stalled = time.monotonic() - (self._busy_since or time.monotonic())
        return f"No progress for {stalled:.0f} s." if stalled > _STALL_SECONDS else None

    def run(self, top: int, min_score: float) -> None:
        log.info("Matching the arrivals on %s.", self._topic("er"))
        for news in self._consumer.batches():
            self._busy_since = time.monotonic()
            RECORDS_IN.labels("er").inc(len(news))
            written = write_matches(match(news, top, min_score), self._writer, self._topic("matches"))
            RECORDS_OUT.labels("matches").inc(written)
            self._busy_since = None
