"""Asks the cluster the slow questions from a thread of its own, so that they hold up no record."""

import logging
import threading

from snapstream.closing import Closing
from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.registry.registry import Registry
from snapstream.wire.records import Offsets

log = logging.getLogger(__name__)

_SECONDS = 1
_ROUNDS_BETWEEN_ENDS = 5


class Watcher(Closing):
    def __init__(self, connection: Connection) -> None:
        self._cluster = Cluster(connection)
        self._registry = Registry(self._cluster)
        self._version = ""
        self.ignored: list[str] = []
        """The fields that the live model leaves out."""
        self.ends: dict[str, Offsets] = {}
        self._follow_model()
        self._read_ends()
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="watcher", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        with self._cluster, self._registry:
            rounds = 0
            while not self._closed.wait(_SECONDS):
                try:
                    self._follow_model()
                    if (rounds := rounds + 1) % _ROUNDS_BETWEEN_ENDS == 0:
                        self._read_ends()
                except SnapstreamError as error:
                    log.warning("Cannot follow the live model and the topics' ends: %s", error)

    def _follow_model(self) -> None:
        self._registry.poll()
        live = self._registry.catalogue.live_manifest
        if live and live.takes_records and live.version != self._version:
            self.ignored, self._version = sorted(self._registry.load(live.version).ignored), live.version

    def _read_ends(self) -> None:
        self.ends = {name: self._cluster.offsets(name) for name in ("er", "matches", "verdicts", "resolved")}
