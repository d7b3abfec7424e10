"""The entity-resolution consumer."""

import logging
import time
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

from snapstream.clients.consumer import Consumer
from snapstream.errors import ModelError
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


class ErConsumer(Consumer[Arrival]):
    """Yields each arrival with its candidates, once for each community that it was routed to.

    It rebuilds the communities of its partitions from the topic, so it needs no database.
    """

    _topic = "er"
    _replays = True
    _space: FeatureSpace
    _version = ""
    _next_model_check = 0.0

    @cached_property
    def _communities(self) -> WeakKeyDictionary[Share, Communities]:
        return WeakKeyDictionary()

    @cached_property
    def _registry(self) -> Registry:
        return self._parts.enter_context(Registry(self._cluster))

    def _items(self, share: Share, records: list[Record]) -> list[Any]:
        self._follow_model()
        if share not in self._communities:
            self._open_new_shares()
        self._check_nothing_missed(share, records)
        communities = self._communities[share]
        communities.space = self._space
        news = communities.read(records, first_new=share.finished)
        return news if self._deletes else [each for each in news if not each.deleted]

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
        shares = [each for each in self._reader.shares.values() if each not in self._communities]
        all_ends = self._cluster.offsets("er")
        ends = {share.key: all_ends[share.key] for share in shares}
        deleted: dict[Partition, dict[str, Origin]] = {share.key: {} for share in shares}
        with Reader(self._connection, {share.key: share.finished for share in shares}) as reader:
            for topic, number, records in reader.past(ends):
                found = deleted[Partition(topic, number)]
                for delete in filter(None, (decode_er(each, 0) for each in records if is_delete(each))):
                    found[delete.id] = max(delete.origin, found.get(delete.id, delete.origin))
        for share in shares:
            self._communities[share] = Communities(self._space, deleted[share.key])

    def _check_nothing_missed(self, share: Share, records: list[Record]) -> None:
        """Nothing but compaction leaves gaps in the offsets of `er`."""
        unread = sum(record.offset >= share.finished for record in records)
        if unread and (missed := records[-1].offset + 1 - share.finished - unread):
            log.error(
                "Compaction removed %d records of %s partition %d before this group read them, so some "
                "arrivals were not matched there. Keep consumers within min.compaction.lag.ms.",
                *(missed, *share.key),
            )
