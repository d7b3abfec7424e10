"""The entity-resolution consumer."""

import logging
import time
from bisect import bisect_left
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from snapstream.clients.consumer import Consumer
from snapstream.clients.snapshots import Snapshot, Snapshots
from snapstream.errors import ModelError
from snapstream.kafka.connection import Connection
from snapstream.kafka.group_reader import Share
from snapstream.kafka.reader import Reader
from snapstream.matching.arrival import Arrival
from snapstream.matching.communities import Communities
from snapstream.matching.space import FeatureSpace
from snapstream.model import Model
from snapstream.registry.registry import Registry
from snapstream.wire.er import decode_er, is_delete
from snapstream.wire.records import Origin, Partition, Record

log = logging.getLogger(__name__)

_MODEL_SECONDS = 1
_SNAPSHOT_SECONDS = 600


class _Compacted(Exception):
    """Records have gone from `er` since a snapshot was made."""


@dataclass
class _Reading:
    """What a consumer holds of one partition."""

    snapshot: Snapshot | None
    """To start from, until it has been restored."""
    saved_at: int
    next_offset: int | None
    """Known only where it went on from a snapshot."""
    communities: Communities | None = None
    first_time: float = 0
    """Of the first record that the group had not read, in milliseconds."""


class ErConsumer(Consumer[Arrival]):
    """Yields each arrival with its candidates, once for each community that it was routed to.

    It rebuilds the communities of its partitions from the topic, so it needs no database.
    """

    _topic = "er"
    _space: FeatureSpace
    _version = ""
    _next_model_check = 0.0

    def __init__(
        self,
        group: str,
        connection: Connection | None = None,
        idle_timeout: float | None = None,
        *,
        deletes: bool = False,
        state: str | PathLike[str] | None = None,
    ) -> None:
        """In a `state` folder of its own it keeps a copy of its communities, and so restarts sooner."""
        super().__init__(group, connection, idle_timeout, deletes=deletes)
        self._readings: WeakKeyDictionary[Share, _Reading] = WeakKeyDictionary()
        self._next_snapshot = time.monotonic() + _SNAPSHOT_SECONDS
        with ExitStack() as on_error:
            on_error.callback(self._parts.close)
            self._snapshots = None if state is None else Snapshots(Path(state), self._cluster.identity("er"))
            on_error.pop_all()

    def close(self) -> None:
        with self._parts:
            if self._snapshots and not self._unread:
                self._reader.finish()
                self._save(self._snapshots)

    @cached_property
    def _registry(self) -> Registry:
        return self._parts.enter_context(Registry(self._cluster))

    def _start(self, share: Share) -> int:
        found = self._snapshots.load(share.key.partition) if self._snapshots else None
        if found is None or found.offset > share.finished:
            self._readings[share] = _Reading(None, 0, None)
            return 0
        self._readings[share] = _Reading(found, found.offset, found.offset)
        return found.offset

    def _poll(self) -> bool:
        try:
            return super()._poll()
        except _Compacted:
            return True

    def _items(self, share: Share, records: list[Record]) -> list[Any]:
        self._follow_model()
        reading = self._readings[share]
        if reading.next_offset is not None and self._snapshots:
            # The records that compaction took may have removed members that the snapshot holds.
            if _missing(records, reading.next_offset):
                self._snapshots.drop(share.key.partition)
                raise _Compacted
            reading.next_offset = records[-1].offset + 1
        if reading.communities is None:
            self._open_new_shares()
        assert reading.communities
        self._check_nothing_missed(share, records)
        reading.communities.space = self._space
        news = reading.communities.read(records, share.finished, reading.first_time)
        return news if self._deletes else [each for each in news if not each.deleted]

    def _between_fetches(self) -> None:
        if self._snapshots and time.monotonic() > self._next_snapshot:
            self._save(self._snapshots)
            self._next_snapshot = time.monotonic() + _SNAPSHOT_SECONDS

    def _save(self, snapshots: Snapshots) -> None:
        self._reader.commit()
        for key, share in self._reader.shares.items():
            reading, offset = self._readings[share], self._reader.positions[key]
            if reading.communities and reading.saved_at != offset:
                snapshots.save(key.partition, offset, reading.communities.state())
                reading.saved_at = offset
        if self._reader.joined:
            snapshots.keep_only([key.partition for key in self._reader.shares])

    def _follow_model(self) -> None:
        """The model is stored before any record that it places."""
        if time.monotonic() < self._next_model_check:
            return
        catalogue = self._registry.catalogue
        self._registry.poll() if self._version else self._registry.catch_up()
        manifest = catalogue.live_manifest or next(reversed(catalogue.by_age), None)
        if manifest and manifest.complete and manifest.version != self._version:
            self._space = FeatureSpace(manifest.width, partial(self._load_model, manifest.version))
            self._version = manifest.version
        if not self._version:
            raise ModelError("The er topic has records, but there is no model; run `snapstream trainer`.")
        self._next_model_check = time.monotonic() + _MODEL_SECONDS

    def _load_model(self, version: str) -> Model:
        self._registry.catch_up()
        catalogue = self._registry.catalogue
        is_pruned = version not in catalogue.manifests
        return self._registry.load(catalogue.live.version if is_pruned and catalogue.live else version)

    def _open_new_shares(self) -> None:
        """Looks ahead for deletes first, so that a late consumer hands out nothing that is gone."""
        shares = [each for each in self._reader.shares.values() if not self._readings[each].communities]
        all_ends = self._cluster.offsets("er")
        ends = {share.key: all_ends[share.key] for share in shares}
        deleted: dict[Partition, dict[str, Origin]] = {share.key: {} for share in shares}
        first_times: dict[Partition, int] = {}
        with Reader(
            self._connection, {share.key: share.finished for share in shares}, thins_probes=True
        ) as reader:
            for topic, number, records in reader.past(ends):
                found = deleted[Partition(topic, number)]
                first_times.setdefault(Partition(topic, number), records[0].timestamp)
                for delete in filter(None, (decode_er(each, 0) for each in records if is_delete(each))):
                    found[delete.id] = max(delete.origin, found.get(delete.id, delete.origin))
        for share in shares:
            reading = self._readings[share]
            reading.communities = Communities(self._space, deleted[share.key])
            reading.first_time = first_times.get(share.key, 1000 * time.time())
            if reading.snapshot:
                reading.communities.restore(reading.snapshot.state)
                reading.snapshot = None

    def _check_nothing_missed(self, share: Share, records: list[Record]) -> None:
        if missed := _missing(records, share.finished):
            log.error(
                "Compaction removed %d records of %s partition %d before this group read them, so some "
                "arrivals were not matched there. Keep consumers within min.compaction.lag.ms.",
                *(missed, *share.key),
            )


def _missing(records: list[Record], first: int) -> int:
    """How many offsets from `first` to the last record's hold none. On `er`, only compaction leaves gaps."""
    present = len(records) - bisect_left(records, first, key=attrgetter("offset"))
    return max(0, records[-1].offset + 1 - first - present)
