"""Keeps `er` true: compares where an entity should be with the last record under each of its keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snapstream.kafka.writer import Writer
from snapstream.model import Model
from snapstream.monitoring.metrics import RECORDS_OUT
from snapstream.wire.er import encode_delete, er_key, removal_headers
from snapstream.wire.models import Layout
from snapstream.wire.records import Outgoing, unpack_origin
from trainer.service.store import Stamps, Store
from trainer.service.stored import Stored, features_of

_WRITE_BYTES = 4 << 20


class Placer(NamedTuple):
    model: Model
    er_partitions: int

    @property
    def layout(self) -> Layout:
        return Layout(self.model.version, self.er_partitions)


class _Removal(NamedTuple):
    id: str
    partition: int
    community: int
    origin: bytes


class Reconciler:
    """What it writes comes back through `Ingest`, so a write that lost a race is seen and mended."""

    def __init__(self, store: Store, writer: Writer, topic: str) -> None:
        self._store, self._writer, self._topic = store, writer, topic

    def reconcile(self, entities: Sequence[Stored], placers: Sequence[Placer], keep_old: bool) -> list[str]:
        """Gives each live entity its place under every placer, and then drops its other places.

        With `keep_old`, workers may still route by another layout, so an entity's present version is
        dropped nowhere. Returns the ids that then have a place besides that of the last placer.
        """
        seen = self._store.places([entity.id for entity in entities])
        live = [entity for entity in entities if entity.attrs is not None]
        stamps = [entity.stamp for entity in live]
        members: Stamps = {}
        values = []
        homes = {}
        for model, er_partitions in placers if live else ():
            communities, confidences = model.homes(features_of(live, model))
            for entity, stamp, community, confidence in zip(
                live, stamps, communities.tolist(), confidences.tolist(), strict=True
            ):
                place = (community % er_partitions, community)
                homes[entity.id] = place
                if seen[entity.id].get(place) != stamp:
                    seen[entity.id][place] = members[entity.id, *place] = stamp
                    values.append(entity.on_er("member", community, confidence, model.version))

        removals, kept = [], []
        for entity in entities:
            home = homes.get(entity.id)
            for place, stamp in seen[entity.id].items():
                if place == home:
                    continue
                if keep_old and stamp == entity.stamp:
                    kept.append(entity.id)
                else:
                    removals.append(_Removal(entity.id, *place, entity.origin))

        # 1. New places, 2. once those are acknowledged, old ones, 3. a note, so that neither is repeated.
        keys = [er_key(community, name) for name, _, community in members]
        self._deliver(Outgoing(self._topic, keys, values, [partition for _, partition, _ in members]))
        self._remove(removals)
        written = members | dict.fromkeys(removal[:3] for removal in removals)
        self._store.put_places(written)
        self._store.echoes.update(written)
        return kept

    def probe(self, entities: Sequence[Stored], placer: Placer) -> None:
        """Has members compared again on all their routes, home included, as if they had just arrived."""
        model, er_partitions = placer
        placement = model.place(features_of(entities, model), lp_budget=0)
        rows = np.concatenate([np.arange(len(entities)), placement.probe_rows])
        order = rows.argsort(kind="stable")
        communities = np.concatenate([placement.community, placement.probe_communities])[order]
        confidences, routes = placement.confidence.tolist(), np.bincount(rows).tolist()
        keys, values, partitions, size = [], [], [], 0
        for row, community in zip(rows[order].tolist(), communities.tolist(), strict=True):
            keys.append(er_key(community))
            values.append(
                entities[row].on_er("probe", community, confidences[row], model.version, routes[row])
            )
            partitions.append(community % er_partitions)
            if (size := size + len(values[-1])) > _WRITE_BYTES:
                self._deliver(Outgoing(self._topic, keys, values, partitions))
                keys, values, partitions, size = [], [], [], 0
        self._deliver(Outgoing(self._topic, keys, values, partitions))

    def restore_deletes(self) -> None:
        """For an `er` that was made again. Without them, a rebuilt store would revive a folder's rows."""
        for batch in self._store.deleted():
            keys = [er_key(None, entity.id) for entity in batch.values()]
            values = [encode_delete(entity.id, "", unpack_origin(entity.origin)) for entity in batch.values()]
            self._deliver(Outgoing(self._topic, keys, values))

    def erase_probes(self) -> None:
        """Compaction keeps a community's last probe for good, and with it a deleted entity's features."""
        if outdated := self._store.outdated_probes():
            self._remove([_Removal("", *probe) for probe in outdated])
            self._store.put_last_probes(
                {(partition, community): None for partition, community, _ in outdated}
            )

    def _remove(self, removals: list[_Removal]) -> None:
        keys = [er_key(removal.community, removal.id) for removal in removals]
        headers = [removal_headers(unpack_origin(removal.origin)) for removal in removals]
        self._deliver(
            Outgoing(
                self._topic, keys, [None] * len(keys), [removal.partition for removal in removals], headers
            )
        )

    def _deliver(self, records: Outgoing) -> None:
        if records.keys:
            self._writer.write(records)
            self._writer.flush()
            RECORDS_OUT.labels("er").inc(len(records.keys))
