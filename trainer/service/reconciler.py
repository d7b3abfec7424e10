"""Keeps `er` true: compares where an entity should be with the last record under each of its keys."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from snapstream.kafka.writer import Writer
from snapstream.model import Model
from snapstream.monitoring.metrics import RECORDS_OUT
from snapstream.wire.er import ErRecord, er_key, removal_headers
from snapstream.wire.features import to_matrix
from snapstream.wire.models import Layout
from snapstream.wire.parsing import pack
from snapstream.wire.records import Outgoing
from trainer.service.store import Stamps, Store, Stored, unpack_features, unpack_origin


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
        live = [entity for entity in entities if entity.features]
        stamps = [entity.stamp for entity in live]
        rows = [unpack_features(entity.features or b"") for entity in live]
        members: Stamps = {}
        values = []
        homes = {}
        matrix = to_matrix(rows, placers[-1].model.width)
        for model, er_partitions in placers if live else ():
            communities, confidences = model.homes(matrix)
            for entity, stamp, row, community, confidence in zip(
                live, stamps, rows, communities.tolist(), confidences.tolist(), strict=True
            ):
                place = (community % er_partitions, community)
                homes[entity.id] = place
                if seen[entity.id].get(place) != stamp:
                    seen[entity.id][place] = members[entity.id, *place] = stamp
                    attrs, origin = msgspec.Raw(entity.attrs or b""), unpack_origin(entity.origin)
                    placed = community, confidence, model.version
                    values.append(pack(ErRecord(entity.id, "member", *placed, attrs, origin, features=row)))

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
