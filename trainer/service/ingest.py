"""Follows `er` and `edges` into the store, with the offsets in the same transaction as the data."""

import logging
import time
from collections import deque

import numpy as np

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.writer import Writer
from snapstream.monitoring.metrics import LAG, RECORDS_IN, RECORDS_OUT, report_refusals
from snapstream.wire.dead_letters import encode_dead_letters
from snapstream.wire.edges import decode_edges
from snapstream.wire.er import ErRecord, Removal, decode_er
from snapstream.wire.features import Features
from snapstream.wire.models import Layout
from snapstream.wire.parsing import pack
from snapstream.wire.records import Fetched, Offsets, Origin, Record
from trainer.service.store import Place, Stamps, Store, Stored, pack_origin

log = logging.getLogger(__name__)

RECENT_ARRIVALS = 1000


class _ErChanges:
    """What one fetch of `er` means for the store."""

    def __init__(self, width: int, echoes: Stamps, settled: Layout | None) -> None:
        self._width, self._echoes, self._settled = width, echoes, settled
        self.entities: list[Stored] = []
        self.stamps: Stamps = {}
        self.last_probes: dict[Place, tuple[str, Origin] | None] = {}
        self.arrivals: list[Features] = []
        self.well_placed: set[str] = set()
        self.doubtful: set[str] = set()

    def read(self, partition: int, records: list[Record]) -> None:
        for record in records:
            message = decode_er(record, self._width)
            if message is None:
                log.error(
                    "Skipping er partition %d offset %d: snapstream did not write it.",
                    partition,
                    record.offset,
                )
            elif isinstance(message, Removal):
                if not message.id:
                    self.last_probes[partition, message.community] = None
                elif self._is_news((message.id, partition, message.community), None):
                    self.doubtful.add(message.id)
            elif message.community is None:
                self.entities.append(Stored(message.id, pack_origin(message.origin), None, None))
                self.doubtful.add(message.id)
            elif message.role == "probe":
                self.last_probes[partition, message.community] = (message.id, message.origin)
            else:
                self._read_resident(message, partition, message.community)

    def _read_resident(self, message: ErRecord, partition: int, community: int) -> None:
        name, settled = message.id, self._settled
        entity = Stored(name, pack_origin(message.origin), pack(message.features), bytes(message.attrs))
        if not self._is_news((name, partition, community), entity.stamp):
            return
        self.entities.append(entity)
        if message.role == "home" and message.features is not None:
            self.arrivals.append(message.features)
        fits = settled and (message.model, partition) == (settled.version, community % settled.er_partitions)
        (self.well_placed if fits and name not in self.well_placed else self.doubtful).add(name)

    def _is_news(self, key: tuple[str, int, int], stamp: bytes | None) -> bool:
        """False for the reconciler's own write, unless another came before it under the same key."""
        if self._echoes.pop(key, False) == stamp:
            return False
        self.stamps[key] = stamp
        return True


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

    def step(self, timeout: float, settled: Layout | None) -> list[str]:
        """Reads what has come, and returns the ids of the entities whose places may now be wrong.

        Under a `settled` layout, a new entity that a worker placed by that layout needs no second look.
        """
        assert self._reader
        fetch = self._reader.poll(timeout)
        if not fetch:
            return []
        self._take_edges([each for each in fetch if each.topic == self._topic("edges")])
        touched = self._take_er([each for each in fetch if each.topic == self._topic("er")], settled)
        self._store.set_offsets(self._reader.positions)
        return touched

    def _take_er(self, fetch: list[Fetched], settled: Layout | None) -> list[str]:
        store = self._store
        changes = _ErChanges(store.note("width"), store.echoes, settled)
        for _, partition, records in fetch:
            RECORDS_IN.labels("er").inc(len(records))
            changes.read(partition, records)
        last_row = store.last_row()
        if store.put_entities(changes.entities):
            self.changed_at = time.monotonic()
        store.put_places(changes.stamps)
        store.put_last_probes(changes.last_probes)
        self.recent.extend(changes.arrivals)
        return list(changes.doubtful | changes.well_placed - store.ids_after(last_row))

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
