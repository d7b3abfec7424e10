"""Keeps a copy of the whole graph, from the topics, and the live model."""

import logging
import time
from collections.abc import Callable, Mapping

from snapstream.closing import Closing
from snapstream.errors import ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.linking.known_edges import KnownEdges
from snapstream.linking.known_entities import KnownEntities
from snapstream.linking.live_linker import LiveLinker
from snapstream.registry.registry import Registry
from snapstream.wire.models import Manifest
from snapstream.wire.records import Fetched, Offsets, Origin

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 180
"""For an arrival on `lp` to show on `er`: longer than a worker may stall, and its successor take over."""


class GraphFollower(Closing):
    """It opens a topic only when asked to catch up with it."""

    def __init__(
        self, cluster: Cluster, keeps_attrs: bool = False, on_read: Callable[[Fetched], None] = lambda _: None
    ) -> None:
        self._cluster, self._on_read = cluster, on_read
        self.entities = KnownEntities(keeps_attrs)
        self.edges = KnownEdges(self.entities)
        self.linker = LiveLinker(self.entities, self.edges)
        self.manifest: Manifest | None = None
        """Of the model in use."""
        self.bad_models: set[str] = set()
        self._registry: Registry | None = None
        self._reader: Reader | None = None

    def close(self) -> None:
        for part in (self._reader, self._registry):
            if part:
                part.close()

    def catch_up_edges(self) -> bool:
        """Reads all that `graph` and `edges` hold now, and returns whether there ever was an edge."""
        self._read_to(self._cluster.offsets("graph") | self._cluster.offsets("edges"))
        return bool(self.edges.relations)

    def catch_up_entities(self, arrivals: Mapping[str, Origin]) -> bool:
        """Reads all that `er` holds now, and waits for those arrivals. False while there is no model."""
        if not self._follow_model(must=bool(arrivals)):
            return False
        self._read_to(self._cluster.offsets("er"))
        # A worker writes to `er` and `lp` at once, so either can be ahead.
        entities, deadline = self.entities, time.monotonic() + _PATIENCE_SECONDS
        missing = dict(arrivals or {})
        while missing := {
            name: origin for name, origin in missing.items() if entities.origin_of(name) < origin
        }:
            if time.monotonic() > deadline:
                log.error(
                    "%d arrivals on lp never came on er, and get no links; is a worker running?", len(missing)
                )
                break
            time.sleep(0.02)
            self._read_to(self._cluster.offsets("er"))
        return True

    def _read_to(self, ends: Offsets) -> None:
        positions = self._reader.positions if self._reader else {}
        if not any(end > positions.get(key, 0) for key, end in ends.items()):
            return
        if self._reader is None or ends.keys() - positions.keys():
            if self._reader:
                self._reader.close()
            self._reader = Reader(
                self._cluster.connection, dict.fromkeys(ends) | positions, thins_probes=True
            )
        topic = self._cluster.connection.topic
        for fetched in self._reader.past(ends):
            if fetched.topic == topic("er"):
                self.entities.read(fetched.partition, fetched.records)
            elif fetched.topic == topic("edges"):
                self.edges.read_edges([fetched])
            else:
                self.edges.read_blocks(fetched.records)
            self._on_read(fetched)

    def _follow_model(self, must: bool) -> bool:
        """Whether there is a model. One that cannot be loaded leaves the last good one in use."""
        self._registry = self._registry or Registry(self._cluster)
        self._registry.catch_up()
        catalogue = self._registry.catalogue
        for version in (catalogue.live.version, *reversed(catalogue.live.earlier)) if catalogue.live else ():
            if self.manifest and self.manifest.version == version:
                break
            if version in self.bad_models:
                continue
            try:
                self.entities.use(self._registry.load(version))
            except ModelError as error:
                self.bad_models.add(version)
                log.error("Ignoring the model %s: %s", version, error)
                continue
            self.manifest = catalogue.manifests[version]
            log.info("Ranking links with model %s.", version)
            break
        if must and not self.manifest:
            raise ModelError("The lp topic has records, but there is no model; run `snapstream trainer`.")
        return self.manifest is not None
