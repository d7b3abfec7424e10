"""The entity-resolution consumer."""

from functools import cached_property
from weakref import WeakKeyDictionary

from snapstream.clients.arrival import Arrival
from snapstream.clients.communities import Communities
from snapstream.clients.consumer import Consumer
from snapstream.errors import ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Share
from snapstream.kafka.registry import Registry
from snapstream.wire.records import Record


class ErConsumer(Consumer[Arrival]):
    """Yields each arrival with its candidates, once for each community that it was routed to.

    It rebuilds the communities of its partitions from the topic, so it needs no database.
    """

    _topic = "er"
    _replays = True

    @cached_property
    def _communities(self) -> WeakKeyDictionary[Share, Communities]:
        return WeakKeyDictionary()

    def _items(self, share: Share, records: list[Record]) -> list[Arrival]:
        if share not in self._communities:
            self._communities[share] = Communities(self._width)
        return self._communities[share].read(records, first_new=share.finished)

    @cached_property
    def _width(self) -> int:
        """Sparse rows do not tell it. The model is stored before any record that it places."""
        with Cluster(self._connection) as cluster, Registry(cluster) as registry:
            catalogue = registry.catalogue
        if not catalogue.manifests:
            raise ModelError(
                "The er topic has records, but there is no model; run `snapstream model publish`."
            )
        return (catalogue.live_manifest or catalogue.by_age[-1]).width
