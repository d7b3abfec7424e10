"""Follows `er` and `edges` into the store, with the offsets in the same transaction as the data."""

import logging
import time
from collections import deque

import numpy as np

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Offsets, Reader
from snapstream.kafka.writer import Writer
from snapstream.monitoring.metrics import LAG, RECORDS_IN, RECORDS_OUT, report_refusals
from snapstream.wire.dead_letters import encode_dead_letters
from snapstream.wire.edges import decode_edges
from snapstream.wire.er import Removal, decode_er
from snapstream.wire.features import Features
from snapstream.wire.parsing import pack
from snapstream.wire.records import Fetched
from trainer.service.store import Place, Store, Stored, pack_origin

log = logging.getLogger(__name__)

RECENT_ARRIVALS = 1000


class Ingest:
    def __init__(self, cluster: Cluster, store: Store, writer: Writer) -> None:
        self._cluster, self._store, self._writer = cluster, store, writer
        self._topic = cluster.connection.topic
        self._reader: Reader | None = None
        self.er_partitions = 0
        self.recent: deque[Features] = deque(maxlen=RECENT_ARRIVALS)
        """The features of the latest arrivals, for measuring drift."""
        self.changed_at = time.monotonic()
        """When an arrival or an edge last came."""
        self.survey()

    def survey(self) -> Offsets:
        """Takes up any new partitions, and returns the end offsets."""
        er_ends = self._cluster.offsets("er")
        ends = er_ends | self._cluster.offsets("edges")
        if self._reader is None or self._reader.positions.keys() != ends.keys():
            self.close()
            saved = self._store.offsets()
            self._reader = Reader(self._cluster.connection, {key: saved.get(key) for key in ends})
            self.er_partitions = len(er_ends)
        for key, end in ends.items():
            LAG.labels(key.topic.rpartition(".")[2], key.partition).set(end - self._reader.positions[key])
        return ends

    def reached(self, ends: Offsets) -> bool:
        return self._reader is not None and self._reader.reached(ends)

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def step(self, timeout: float) -> list[str]:
        """Reads what has come, and returns the ids of the entities that it speaks of."""
        assert self._reader
        fetch = self._reader.poll(timeout)
        if not fetch:
            return []
        with self._store.transaction():
            self._take_edges([each for each in fetch if each.topic == self._topic("edges")])
            touched = self._take_er([each for each in fetch if each.topic == self._topic("er")])
            self._store.set_offsets(self._reader.positions)
        return touched

    def _take_er(self, fetch: list[Fetched]) -> list[str]:
        width = self._store.note("width")
        entities: list[Stored] = []
        stamps: dict[tuple[str, int, int], bytes | None] = {}
        probes: dict[Place, tuple[str, bytes] | None] = {}
        for _, partition, records in fetch:
            RECORDS_IN.labels("er").inc(len(records))
            for record in records:
                message = decode_er(record, width)
                if message is None:
                    log.error(
                        "Skipping er partition %d offset %d: snapstream did not write it.",
                        partition,
                        record.offset,
                    )
                elif isinstance(message, Removal):
                    if message.id:
                        stamps[message.id, partition, message.community] = None
                    else:
                        probes[partition, message.community] = None
                elif message.community is None or message.features is None:
                    entities.append(Stored(message.id, pack_origin(message.origin), None, None))
                elif message.role == "probe":
                    probes[partition, message.community] = (message.id, pack_origin(message.origin))
                else:
                    entity = Stored(
                        message.id, pack_origin(message.origin), pack(message.features), bytes(message.attrs)
                    )
                    entities.append(entity)
                    stamps[message.id, partition, message.community] = entity.stamp
                    if message.role == "home":
                        self.recent.append(message.features)
        if self._store.put_entities(entities):
            self.changed_at = time.monotonic()
        self._store.put_places(stamps)
        self._store.put_last_probes(probes)
        return list({entity.id for entity in entities}.union(name for name, _, _ in stamps))

    def _take_edges(self, fetch: list[Fetched]) -> None:
        edges, refused = decode_edges(fetch, self._store.relation_names().values() if fetch else ())
        RECORDS_IN.labels("edges").inc(len(edges) + len(refused))
        if refused:
            self._writer.write(encode_dead_letters(refused, self._topic("dlq")))
            self._writer.flush()
            RECORDS_OUT.labels("dlq").inc(len(refused))
            report_refusals(refused)
        if edges:
            ends = self._store.entity_rows([str(end) for edge in edges for end in (edge.source, edge.target)])
            relations = self._store.relation_rows([edge.relation for edge in edges])
            self._store.add_edges(np.column_stack([ends[::2], relations, ends[1::2]]))
            self.changed_at = time.monotonic()
