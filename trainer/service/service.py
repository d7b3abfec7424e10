"""The trainer's loop: ingest, mend `er`, and take one job at a time a step further."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from snapstream.errors import InputError, ModelError, SettingsError
from snapstream.files.ids import Ids
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.registry import Registry
from snapstream.kafka.writer import Writer
from snapstream.wire.models import Claim
from trainer.graph.graph import Graph
from trainer.service.graphs import fingerprint, store_graph
from trainer.service.ingest import Ingest
from trainer.service.membership import Membership, Steps
from trainer.service.reconciler import Reconciler
from trainer.service.refresh import Recipe
from trainer.service.releases import Releases
from trainer.service.store import Store
from trainer.service.triggers import Policy, Triggers

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1
_CHORE_SECONDS = 2
_STALL_SECONDS = 300


@dataclass(frozen=True)
class GraphSource:
    folder: Path
    id_column: str | None = None
    features_column: str | None = None


class Service:
    def __init__(self, connection: Connection, state: Path, policy: Policy, recipe: Recipe) -> None:
        with ExitStack() as parts:
            cluster = parts.enter_context(Cluster(connection))
            cluster.require("er", "edges", "dlq", "models")
            self._store = parts.enter_context(closing(Store(state)))
            self._check_owner(cluster)
            self._registry = parts.enter_context(Registry(cluster))
            writer = parts.enter_context(Writer(connection))
            self._ingest = parts.enter_context(closing(Ingest(cluster, self._store, writer)))
            self._reconciler = Reconciler(self._store, writer, connection.topic("er"))
            self._membership = Membership(cluster, self._store, self._ingest, self._reconciler)
            self._releases = Releases(
                self._registry,
                self._store,
                self._ingest,
                self._membership,
                Triggers(self._store, policy),
                recipe,
            )
            self._parts = parts.pop_all()
        self._token = uuid.uuid4().hex
        self._last_turn: float | None = None
        self._next_chores = 0.0
        self._stopping = False

    def _check_owner(self, cluster: Cluster) -> None:
        identity = cluster.identity("er")
        if (owner := self._store.note("er topic", identity)) != identity:
            raise SettingsError(
                f"{self._store.folder} holds the state of another er topic ({owner}); "
                "give a new --state folder."
            )
        self._store.set_note("er topic", identity)

    def close(self) -> None:
        self._parts.close()

    def stop(self) -> None:
        """Before its loop has begun, nothing is left to finish: an open transaction just rolls back."""
        if self._last_turn is None:
            raise KeyboardInterrupt
        self._stopping = True

    def health(self) -> str | None:
        stalled = time.monotonic() - (self._last_turn or time.monotonic())
        return f"No progress for {stalled:.0f} s." if stalled > _STALL_SECONDS else None

    def readiness(self) -> str | None:
        return None if self._releases.serving else "No model is live with its members in place yet."

    def read_folder(self, source: GraphSource) -> None:
        """Stores a graph folder, unless it is as it was last time."""
        found = fingerprint(source.folder) + repr((source.id_column, source.features_column))
        if found != self._store.note("graph folder"):
            log.info("Reading the graph in %s.", source.folder)
            self.add_graph(
                Graph.load(source.folder, id_column=source.id_column, features_column=source.features_column)
            )
            self._store.set_note("graph folder", found)

    def add_graph(self, graph: Graph) -> None:
        live = self._registry.catalogue.live_manifest
        width = live.width if live else self._store.note("width", graph.features.shape[1])
        if graph.features.shape[1] != width:
            raise InputError(
                f"The graph has {graph.features.shape[1]} features, but these topics have {width}; "
                "a new feature space needs another --prefix and --state."
            )
        with self._store.transaction():
            store_graph(self._store, graph)
            self._store.set_note("numbered ids", graph.ids == Ids.numbered(0, len(graph)))
        log.info("Stored %r.", graph)

    def run(self, once: bool) -> None:
        """With `once`, returns when `er` is true and nothing is due; otherwise runs until `stop`."""
        catalogue = self._registry.catalogue
        if not (self._store.note("width") or catalogue.manifests):
            raise ModelError(
                "There is no model and no graph; give --graph FOLDER, or run `snapstream model publish`."
            )
        with self._claim(), closing(self._releases.steps(once)) as steps:
            self._loop(steps)

    def _loop(self, steps: Steps) -> None:
        # Acting on part of the topics could revive what was deleted.
        ends = self._ingest.survey()
        while not (self._ingest.reached(ends) or self._stopping):
            self._turn(_IDLE_SECONDS)
        for busy in steps:
            if self._stopping:
                return
            self._turn(0 if busy else _IDLE_SECONDS)
        self._reconciler.erase_probes()

    def _turn(self, timeout: float) -> None:
        self._last_turn = time.monotonic()
        touched = self._ingest.step(timeout)
        self._registry.poll()
        if not self._holds_claim():
            raise SettingsError(
                "Another trainer has started on these topics, so this one stops; run only one."
            )
        self._membership.mend(touched)
        if self._membership.current and time.monotonic() > self._next_chores:
            self._next_chores = time.monotonic() + _CHORE_SECONDS
            self._ingest.survey()
            self._reconciler.erase_probes()

    def _holds_claim(self) -> bool:
        claim = self._registry.catalogue.trainer
        return claim is not None and claim.token == self._token

    @contextmanager
    def _claim(self) -> Iterator[None]:
        """Fences any earlier trainer, and holds the workers back until a first graph is on `er`."""
        self._registry.catch_up()
        catalogue = self._registry.catalogue
        earlier = catalogue.trainer or Claim("")
        numbered = self._store.note("numbered ids")
        first_load = earlier.first_load
        if first_load != "done":
            first_load = "none" if numbered is None else "running"
        if numbered is None:
            self._store.set_note("width", (catalogue.live_manifest or catalogue.by_age[-1]).width)
        self._registry.record(Claim(self._token, first_load, earlier.numbered_ids or bool(numbered)))
        try:
            yield
        finally:
            claim = catalogue.trainer
            if claim and self._holds_claim() and claim.first_load == "running":
                self._registry.record(replace(claim, first_load="none"))
