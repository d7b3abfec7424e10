"""The trainer's loop: ingest, mend `er`, and take one job at a time a step further."""

import logging
import time
from contextlib import ExitStack, closing
from pathlib import Path

from kafka import OffsetSpec

from snapstream.errors import ModelError, SettingsError, SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.progress import ProgressReport
from snapstream.kafka.writer import Writer
from snapstream.registry.lease import Lease
from snapstream.registry.registry import Registry
from trainer.graph.graph import Graph
from trainer.service.cold_start import NOTHING_TO_LEARN
from trainer.service.database import full_disk_explained
from trainer.service.graphs import GraphFolder, publish_folder_edges, store_folder, store_graph
from trainer.service.ingest import Ingest
from trainer.service.reconciler import Reconciler
from trainer.service.recovery import WATCHED, check_owner, remade_topics, take_up_topics
from trainer.service.refresh import Recipe
from trainer.service.releases import Releases
from trainer.service.store import Store
from trainer.service.stored import Form
from trainer.service.triggers import Policy

log = logging.getLogger(__name__)

_NEEDED = ("er", "edges", "graph", "dlq", "models")
_IDLE_SECONDS = 0.1
_CHORE_SECONDS = 2
_STALL_SECONDS = 300
_ONCE = (
    "All that was due is done. Later updates and deletes need a running trainer: without one, an entity's "
    "old version stays on er, where it can still be matched. Run `snapstream trainer` without --once."
)


class _TopicRemade(SnapstreamError):
    pass


class Service:
    def __init__(self, connection: Connection, state: Path, policy: Policy, recipe: Recipe) -> None:
        self._connection, self._policy, self._recipe = connection, policy, recipe
        with ExitStack() as parts:
            self._cluster = parts.enter_context(Cluster(connection))
            self._cluster.require(*_NEEDED)
            self._store = parts.enter_context(closing(Store(state)))
            check_owner(self._cluster, self._store)
            self._progress = parts.enter_context(ProgressReport(connection, connection.trainer_group))
            self._parts = parts.pop_all()
        self._releases: Releases | None = None
        self._last_turn: float | None = None
        self._stopping = False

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
        is_serving = self._releases and self._releases.serving
        return None if is_serving else "No model is live with its members in place yet."

    def run(self, graph: GraphFolder | Graph | None, once: bool) -> None:
        """With `once`, returns when `er` is true and nothing is due; otherwise runs until `stop`."""
        with full_disk_explained(self._store.folder):
            while not self._stopping and not self._ran_to_the_end(graph, once):
                self._wait_for_topics()
        if once and not self._stopping:
            log.warning(_ONCE)

    def _ran_to_the_end(self, graph: GraphFolder | Graph | None, once: bool) -> bool:
        """False if a topic was deleted under it. Every reader and writer must then begin again."""
        before = [self._cluster.identity(name) for name in WATCHED]
        try:
            self._serve(graph, once)
        except SnapstreamError:
            if before == [self._cluster.identity(name) for name in WATCHED]:
                raise
            self._store.roll_back()
            self._releases = None
            return False
        self._store.commit()
        return True

    def _wait_for_topics(self) -> None:
        names = sorted({*WATCHED, *_NEEDED})
        if missing := [self._connection.topic(name) for name in names if not self._cluster.exists(name)]:
            log.error("%s was deleted; waiting for `snapstream topics create`.", " and ".join(missing))
        while not all(map(self._cluster.exists, names)):
            if self._stopping:
                return
            time.sleep(0.5)
        self._cluster.require(*_NEEDED)
        check_owner(self._cluster, self._store)

    def _serve(self, graph: GraphFolder | Graph | None, once: bool) -> None:
        cluster, store = self._cluster, self._store
        has_lost_members = take_up_topics(cluster, store)
        partitions = [*cluster.partitions("er"), *cluster.partitions("edges")]
        self._progress.update(dict.fromkeys(partitions, 0) | store.offsets(), "loading")
        with ExitStack() as parts:
            registry = parts.enter_context(Registry(cluster))
            writer = Writer(self._connection)
            parts.callback(writer.abandon)  # Each write is flushed, so only a failed one can be left.
            reconciler = Reconciler(store, writer, self._connection.topic("er"))
            if has_lost_members:
                reconciler.restore_deletes()
            lease = Lease(registry)
            is_loading = bool(graph) or registry.catalogue.is_loading
            parts.enter_context(lease.held(lambda: self._load(registry, graph, once), is_loading))
            if has_lost_members and store.count_live():
                lease.members_are_lost()
            store.commit()
            publish_folder_edges(store, cluster, writer)
            ingest = parts.enter_context(closing(Ingest(cluster, store, writer)))
            self._releases = Releases(
                cluster, registry, lease, store, ingest, reconciler, self._policy, self._recipe
            )
            self._loop(registry, lease, ingest, reconciler, self._releases, once)

    def _load(self, registry: Registry, graph: GraphFolder | Graph | None, once: bool) -> None:
        live, store, space = registry.catalogue.live_manifest, self._store, self._recipe.space
        if live and not store.form:
            store.form = Form.of(live)
        if live and live.space and space not in (None, live.space):
            raise SettingsError(
                f"The live model is of the space {live.space!r}, not {space!r}; "
                "a new feature space needs another --prefix and --state."
            )
        if isinstance(graph, GraphFolder):
            store_folder(store, graph)
        elif graph:
            store_graph(store, graph)
        is_empty = self._cluster.offsets("entities") == self._cluster.offsets("entities", OffsetSpec.EARLIEST)
        if once and is_empty and not store.form and not registry.catalogue.pending:
            raise ModelError(NOTHING_TO_LEARN)

    def _loop(
        self,
        registry: Registry,
        lease: Lease,
        ingest: Ingest,
        reconciler: Reconciler,
        releases: Releases,
        once: bool,
    ) -> None:
        membership, next_chores = releases.membership, 0.0
        with closing(releases.steps(once)) as steps:
            for busy in steps:
                # Only here has the job seen all that was ingested, so that "" means that nothing is due.
                self._progress.update(ingest.positions, releases.busy_with)
                if self._stopping:
                    return
                self._last_turn = time.monotonic()
                touched = ingest.step(0 if busy else _IDLE_SECONDS, membership.settled)
                registry.poll()
                lease.check()
                membership.mend(touched)
                if time.monotonic() > next_chores:
                    self._do_chores(ingest, reconciler if membership.current else None)
                    next_chores = time.monotonic() + _CHORE_SECONDS
        reconciler.erase_probes()
        self._progress.update(ingest.positions)

    def _do_chores(self, ingest: Ingest, reconciler: Reconciler | None) -> None:
        if remade_topics(self._cluster, self._store):
            raise _TopicRemade
        ingest.survey()
        if reconciler:
            reconciler.erase_probes()
        # Seldom, since each commit writes again every index page that it touched.
        self._store.commit()
