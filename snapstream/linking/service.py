"""`snapstream link`: from the arrivals on `lp` to their likeliest links on `links`."""

import logging
import time
from contextlib import ExitStack
from itertools import product
from typing import NamedTuple

from prometheus_client import Counter, Gauge

from snapstream.closing import Closing
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.group_reader import GroupReader, Share
from snapstream.kafka.progress import report_lost_offsets
from snapstream.kafka.writer import Writer
from snapstream.linking.follower import GraphFollower
from snapstream.monitoring.metrics import LAG, MODEL_ERRORS, RECORDS_IN, RECORDS_OUT, report_model
from snapstream.wire.links import EntityLinks, encode_links
from snapstream.wire.lp import unpack_lp
from snapstream.wire.parsing import UNREADABLE
from snapstream.wire.records import Fetched, Origin, Outgoing, Record

log = logging.getLogger(__name__)

_ENTITIES = Gauge("snapstream_linker_entities", "Entities in the linker's index.")
_EDGES = Gauge("snapstream_linker_edges", "Edges in the linker's index.")
_BUILDS = Counter("snapstream_linker_index_builds", "Times that the linker has built its index.")

_BATCH_SECONDS = 0.05  # A trickle gathers for so long, since each batch costs a few requests.
_EDGELESS_SECONDS = 0.5  # And for so long while there is nothing to rank.
_IDLE_SECONDS = 5  # Between looks at the graph's topics while nothing arrives.
_STALL_SECONDS = 600


class LinkerSettings(NamedTuple):
    group: str
    top: int
    relations: list[str]
    """Empty: all."""
    idle_timeout: float | None


class LinkerService(Closing):
    def __init__(self, connection: Connection, settings: LinkerSettings) -> None:
        self._settings, self._topic = settings, connection.topic
        self._kinds = list(product(settings.relations, (False, True))) or None
        with ExitStack() as parts:
            self._cluster = parts.enter_context(Cluster(connection))
            self._cluster.require("links")
            self._cluster.partitions("lp")
            report_lost_offsets(self._cluster, settings.group, "lp", "links")
            self._graph = parts.enter_context(GraphFollower(self._cluster, on_read=self._count))
            self._reader = parts.enter_context(GroupReader(connection, self._topic("lp"), settings.group))
            self._writer = Writer(connection)
            parts.callback(self._writer.abandon)
            self._parts = parts.pop_all()
        self._answered: dict[str, Origin] = {}
        self._unknown_relations: set[str] = set()
        self._is_reading = self._stopping = False
        self._builds = self._bad_models = 0
        self._moved_at, self._has_graph = time.monotonic(), False

    def close(self) -> None:
        self._parts.close()

    def stop(self) -> None:
        """Ends after the batch in hand. Reading the graph can take long, and leaves nothing to finish."""
        self._stopping = True
        if self._is_reading:
            raise KeyboardInterrupt

    def health(self) -> str | None:
        stalled = time.monotonic() - self._moved_at
        return f"Nothing has moved for {stalled:.0f} s." if stalled > _STALL_SECONDS else None

    def readiness(self) -> str | None:
        return self.health() if self._has_graph else "Reading the graph."

    def run(self) -> None:
        self._step([])  # Before it joins, so that no partition waits for it.
        self._has_graph = True
        log.info("Ranking the links of the arrivals on %s.", self._topic("lp"))
        busy_at = looked_at = reported_at = time.monotonic()
        timeout = self._settings.idle_timeout
        while not self._stopping:
            polled = self._reader.poll()
            began = time.monotonic()
            if polled or self._answered or began - looked_at > _IDLE_SECONDS:
                self._step(polled)
                looked_at = began
            self._reader.finish()
            self._reader.commit()
            if began - reported_at > 1:
                self._report_lag()
                reported_at = began
            self._moved_at = time.monotonic()
            if polled or not self._reader.joined:
                busy_at = self._moved_at
                pause = _BATCH_SECONDS if self._graph.edges.relations else _EDGELESS_SECONDS
                time.sleep(max(0, began + pause - busy_at) if _is_trickle(polled) else 0)
            elif timeout is not None and self._moved_at - busy_at > timeout:
                return

    def _step(self, polled: list[tuple[Share, list[Record]]]) -> None:
        """Returns once `links` has acknowledged every answer, so that the batch may be committed."""
        graph, entities = self._graph, self._graph.entities
        RECORDS_IN.labels("lp").inc(sum(len(records) for _, records in polled))
        # 1. Whatever was sent before these arrivals is known when they are ranked.
        self._is_reading = True
        has_edges = graph.catch_up_edges()
        news = _newest_versions(polled) if has_edges else {}
        can_rank = has_edges and graph.catch_up_entities(news)
        self._is_reading = False
        if not can_rank:
            return
        # 2. An outdated version is passed over. If one became so while it was last answered, another linker
        # may have written the newer answer first, and compaction keeps the last.
        due = {name for name, origin in news.items() if entities.origin_of(name) == origin}
        due |= {name for name, origin in self._answered.items() if entities.origin_of(name) > origin}
        names = sorted(due, key=entities.origin_of)
        # 3. Rank and write.
        values = list(map(encode_links, self._answers(names)))
        self._writer.write(Outgoing(self._topic("links"), [name.encode() for name in names], values))
        self._writer.flush()
        self._answered = {name: entities.origin_of(name) for name in names}
        RECORDS_OUT.labels("links").inc(len(names))
        self._report()

    def _answers(self, names: list[str]) -> list[EntityLinks]:
        entities = self._graph.entities
        numbers = entities.numbers_of(names)
        live = entities.are_live(numbers.tolist())
        ranked = iter(self._graph.linker.links(numbers[live], self._settings.top, self._kinds))
        version = entities.model.version
        return [
            EntityLinks(name, entities.origin_of(name), next(ranked) if is_live else [], version, not is_live)
            for name, is_live in zip(names, live.tolist(), strict=True)
        ]

    def _count(self, fetched: Fetched) -> None:
        RECORDS_IN.labels(fetched.topic.rpartition(".")[2]).inc(len(fetched.records))
        self._moved_at = time.monotonic()

    def _report(self) -> None:
        graph = self._graph
        for gauge, value in zip((_ENTITIES, _EDGES), graph.linker.size, strict=True):
            gauge.set(value)
        _BUILDS.inc(graph.linker.builds - self._builds)
        MODEL_ERRORS.inc(len(graph.bad_models) - self._bad_models)
        self._builds, self._bad_models = graph.linker.builds, len(graph.bad_models)
        if graph.manifest:
            report_model(graph.manifest)
        for name in set(self._settings.relations) - graph.edges.relations.keys() - self._unknown_relations:
            self._unknown_relations.add(name)
            known = ", ".join(sorted(graph.edges.relations)[:8])
            log.warning(
                "The graph has no relation %r so far; check --relation against its own (%s).", name, known
            )

    def _report_lag(self) -> None:
        LAG.clear()
        for key, end in self._cluster.offsets("lp").items():
            if key in self._reader.shares:
                LAG.labels("lp", key.partition).set(max(0, end - self._reader.shares[key].finished))


def _is_trickle(polled: list[tuple[Share, list[Record]]]) -> bool:
    return sum(len(records) for _, records in polled) < 1000


def _newest_versions(polled: list[tuple[Share, list[Record]]]) -> dict[str, Origin]:
    news: dict[str, Origin] = {}
    for share, records in polled:
        for record in records:
            try:
                lp = unpack_lp(record.value or b"")
            except UNREADABLE:
                log.error("Skipping offset %d of the lp topic: snapstream did not write it.", record.offset)
                continue
            # Every partition has a copy of a delete.
            if not (lp.deleted and share.key.partition):
                news[lp.id] = max(lp.origin, news.get(lp.id, lp.origin))
    return news
