"""The trainer's loop: ingest, mend `er`, and take one job at a time a step further."""

import logging
import time
from contextlib import ExitStack, closing
from pathlib import Path

from snapstream.errors import ModelError, SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.writer import Writer
from snapstream.registry.lease import Lease
from snapstream.registry.registry import Registry
from trainer.graph.graph import Graph
from trainer.service.graphs import GraphFolder, store_folder, store_graph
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
            self._lease = Lease(self._registry)
            self._releases = Releases(
                self._registry,
                self._lease,
                self._store,
                self._ingest,
                self._membership,
                Triggers(self._store, policy),
                recipe,
            )
            self._parts = parts.pop_all()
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

    def run(self, graph: GraphFolder | Graph | None, once: bool) -> None:
        """With `once`, returns when `er` is true and nothing is due; otherwise runs until `stop`."""
        with (
            self._lease.held(lambda: self._load(graph), bool(graph)),
            closing(self._releases.steps(once)) as steps,
        ):
            self._loop(steps)
        self._store.commit()

    def _load(self, graph: GraphFolder | Graph | None) -> bool:
        """Returns whether the known entities go by row number."""
        catalogue, store = self._registry.catalogue, self._store
        live = catalogue.live_manifest
        if live and not store.note("width"):
            store.set_note("width", live.width)
        if isinstance(graph, GraphFolder):
            store_folder(store, graph)
        elif graph:
            store_graph(store, graph)
        if not store.note("width"):
            raise ModelError(
                "There is no model and no graph; give --graph FOLDER, or run `snapstream model publish`."
            )
        return store.note("numbered ids", False)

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
        touched = self._ingest.step(timeout, self._membership.settled)
        self._registry.poll()
        self._lease.check()
        self._membership.mend(touched)
        if time.monotonic() > self._next_chores:
            self._ingest.survey()
            if self._membership.current:
                self._reconciler.erase_probes()
            # Seldom, since each commit writes again every index page that it touched.
            self._store.commit()
            self._next_chores = time.monotonic() + _CHORE_SECONDS
