"""Follows `er` and `edges` into the store, with the offsets in the same transaction as the data."""

import logging
from typing import Any

import numpy as np

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.writer import Writer
from snapstream.monitoring.metrics import LAG, RECORDS_IN, RECORDS_OUT, report_refusals
from snapstream.wire.dead_letters import encode_dead_letters
from snapstream.wire.edges import Edge, decode_edges
from snapstream.wire.er import ErRecord, Removal, decode_er
from snapstream.wire.models import Layout
from snapstream.wire.parsing import pack
from snapstream.wire.records import GRAPH_ORIGIN, Fetched, Offsets, Origin, Record, pack_origin
from trainer.service.pace import Pace
from trainer.service.reservoir import Reservoir
from trainer.service.store import Place, Stamps, Store
from trainer.service.stored import Form, Stored

log = logging.getLogger(__name__)

_SAMPLED_ARRIVALS = 1000


class _ErChanges:
    """What one fetch of `er` means for the store."""

    def __init__(self, store: Store, form: Form, settled: Layout | None) -> None:
        self._form, self._echoes = form, store.echoes
        self._version, self._er_partitions = settled or Layout("", 1)
        self._next_refresh = store.note("refreshes", 0) + 1
        self._learnt_below = dict(store.note("learnt offsets", []))
        self.entities: list[tuple[Any, ...]] = []
        self.stamps: Stamps = {}
        self.last_probes: dict[Place, tuple[str, Origin] | None] = {}
        self.arrivals: list[str] = []
        self.well_placed: set[str] = set()
        self.doubtful: set[str] = set()

    def read(self, partition: int, records: list[Record]) -> None:
        width, takes_records = self._form.width or 0, self._form.takes_records
        for record in records:
            message: Any = decode_er(record, width)
            kind = type(message)
            if kind is ErRecord and message.community is None:
                self.entities.append(Stored(message.id, pack_origin(message.origin)))
                self.doubtful.add(message.id)
            elif kind is ErRecord and takes_records == (message.features is None):
                if message.role == "probe":
                    self.last_probes[partition, message.community] = (message.id, message.origin)
                else:
                    self._read_resident(message, partition, message.community)
            elif kind is not Removal:
                log.error(
                    "Skipping er partition %d offset %d: snapstream did not write it.",
                    partition,
                    record.offset,
                )
            elif not message.id:
                self.last_probes[partition, message.community] = None
            elif self._echoes.pop(key := (message.id, partition, message.community), False) is not None:
                self.stamps[key] = None
                self.doubtful.add(message.id)

    def _read_resident(self, message: ErRecord, partition: int, community: int) -> None:
        """Runs for every entity, so it makes a plain tuple in the order of `Stored`, and few calls."""
        name, origin, features, unlearnt = message.id, message.origin, message.features, None
        stamp = pack_origin(origin)
        if message.role == "home":
            self.arrivals.append(name)
            if features is None and origin[2] >= self._learnt_below.get(origin[1], 0):
                unlearnt = self._next_refresh
        packed = None if features is None else pack(features)
        entity = (name, stamp, packed, bytes(message.attrs), message.source, +message.distinct, unlearnt)
        if origin == GRAPH_ORIGIN:
            stamp = Stored._make(entity).stamp
        # The reconciler's own write is no news, unless another came before it under the same key.
        key = name, partition, community
        if self._echoes.pop(key, None) == stamp:
            return
        self.stamps[key] = stamp
        self.entities.append(entity)
        fits = message.model == self._version and partition == community % self._er_partitions
        (self.well_placed if fits and name not in self.well_placed else self.doubtful).add(name)


class Ingest:
    def __init__(self, cluster: Cluster, store: Store, writer: Writer | None) -> None:
        """Without a writer, bad edges are passed over, and not sent to `dlq`."""
        self._cluster, self._store, self._writer = cluster, store, writer
        self._topic = cluster.connection.topic
        self._reader: Reader | None = None
        self._ends: Offsets = {}
        self.er_partitions = 0
        self.arrivals = Reservoir(_SAMPLED_ARRIVALS)
        """Their ids, for measuring drift. The latest would not do: a fetch comes from a few communities."""
        self.pace = Pace()
        self.survey()

    def survey(self) -> Offsets:
        """Takes up any new partitions, and returns the end offsets."""
        er_ends, edge_ends = self._cluster.offsets("er"), self._cluster.offsets("edges")
        self.er_partitions, self._ends = len(er_ends), er_ends | edge_ends
        # Nothing on `er` can be checked before the kind of entities is known.
        ends = self._ends if self._store.form else edge_ends
        if self._reader is None or self._reader.positions.keys() != ends.keys():
            self.close()
            saved = self._store.offsets()
            self._reader = Reader(
                self._cluster.connection, {key: saved.get(key) for key in ends}, thins_probes=True
            )
        for key, end in ends.items():
            LAG.labels(key.topic.rpartition(".")[2], key.partition).set(end - self._reader.positions[key])
        return ends

    @property
    def positions(self) -> Offsets:
        return dict.fromkeys(self._ends, 0) | (self._reader.positions if self._reader else {})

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
        before, fetch = dict(self._reader.positions), self._reader.poll(timeout)
        if not fetch:
            return []
        read = (
            at - before[key] for key, at in self._reader.positions.items() if key.topic == self._topic("er")
        )
        RECORDS_IN.labels("er").inc(sum(read))
        self._take_edges([each for each in fetch if each.topic == self._topic("edges")])
        touched = self._take_er([each for each in fetch if each.topic == self._topic("er")], settled)
        self._store.set_offsets(self._reader.positions)
        return touched

    def _take_er(self, fetch: list[Fetched], settled: Layout | None) -> list[str]:
        store, form = self._store, self._store.form
        if not fetch or form is None:
            return []
        changes = _ErChanges(store, form, settled)
        for _, partition, records in fetch:
            changes.read(partition, records)
        last_row = store.last_row()
        self.pace.add(store.put_entities(changes.entities))
        store.put_places(changes.stamps)
        store.put_last_probes(changes.last_probes)
        self.arrivals.extend(changes.arrivals)
        return list(changes.doubtful | changes.well_placed - store.ids_after(last_row))

    def _take_edges(self, fetch: list[Fetched]) -> None:
        if not fetch:
            return
        edges, refused = decode_edges(fetch, self._store.relation_names().values())
        RECORDS_IN.labels("edges").inc(len(edges) + len(refused))
        if refused and self._writer:
            self._writer.write(encode_dead_letters(refused, self._topic("dlq")))
            self._writer.flush()
            RECORDS_OUT.labels("dlq").inc(len(refused))
            report_refusals(refused)
        self._store_edges(edges)
        self.pace.add(len(edges))

    def _store_edges(self, edges: list[Edge]) -> None:
        store = self._store
        if any(edge.deleted for edge in edges):
            # A delete must not use up one of the relations that a model has room for.
            known = {*store.relation_names().values(), *(edge.relation for edge in edges if not edge.deleted)}
            edges = [edge for edge in edges if edge.relation in known]
        names: list[Any] = [end for edge in edges for end in (edge.source, edge.target)]
        ends, relations = store.entity_rows(names), store.relation_rows([edge.relation for edge in edges])
        signed = np.where([edge.deleted for edge in edges], -relations, relations)
        store.add_edges(np.column_stack([ends[::2], signed, ends[1::2]]))
