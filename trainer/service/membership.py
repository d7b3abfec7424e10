"""Takes `er` and the workers to a layout: first loads, new models, rollbacks and new partitions alike."""

import logging
import time
from collections.abc import Callable, Iterator

from snapstream.kafka.cluster import Cluster
from snapstream.wire.models import Layout
from trainer.service.graphs import chunk_rows
from trainer.service.ingest import Ingest
from trainer.service.metrics import ROLLING_OUT
from trainer.service.reconciler import Placer, Reconciler
from trainer.service.store import Store, Stored

log = logging.getLogger(__name__)

_WORKER_PATIENCE_SECONDS = 60
_ASK_SECONDS = 0.25

Steps = Iterator[bool]
"""Work cut into pieces, so that ingest goes on between them. False: this piece only waited."""


class Membership:
    """Where entities belong: under one layout, or under two while the workers change over."""

    def __init__(self, cluster: Cluster, store: Store, ingest: Ingest, reconciler: Reconciler) -> None:
        self._cluster, self._store, self._ingest, self._reconciler = cluster, store, ingest, reconciler
        self._placers: list[Placer] = []
        self._changing = False
        self._with_old_places: set[str] = set()

    @property
    def current(self) -> Placer | None:
        return self._placers[-1] if self._placers else None

    @property
    def settled(self) -> Layout | None:
        return self._placers[0].layout if self._placers and not self._changing else None

    def mend(self, ids: list[str]) -> None:
        if self._placers and ids:
            self._reconcile(self._store.entities(ids))

    def _reconcile(self, entities: list[Stored]) -> None:
        self._with_old_places.update(self._reconciler.reconcile(entities, self._placers, self._changing))

    def roll_out(self, placer: Placer, go_live: Callable[[], None]) -> Steps:
        ROLLING_OUT.set(1)
        self._placers.append(placer)
        self._changing = True
        step = chunk_rows(placer.model.width)

        # 1. Every entity gets its new place, those that arrived meanwhile too.
        last = 0
        while (found := self._store.entities_after(last, step))[0]:
            last = found[0][-1]
            self._reconcile(found[1])
            yield True
        ends = self._ingest.survey()
        while not self._ingest.reached(ends):
            yield False

        # 2. The pointer moves, and 3. the workers follow.
        go_live()
        moved = len(self._with_old_places)
        if moved:
            yield from self._until_workers_use(placer.layout)

        # 4. The old places go.
        self._placers, self._changing = [placer], False
        ids, self._with_old_places = list(self._with_old_places), set()
        for start in range(0, len(ids), step):
            self.mend(ids[start : start + step])
            yield True
        ROLLING_OUT.set(0)
        log.info("The er topic agrees with model %s; %d entities moved.", placer.model.version, moved)

    def _until_workers_use(self, layout: Layout) -> Steps:
        """Workers name their layout in the offsets that they commit."""
        group = self._cluster.connection.worker_group
        deadline = time.monotonic() + _WORKER_PATIENCE_SECONDS
        while self._cluster.members(group):
            marks = self._cluster.committed(group, "entities").values()
            if {entry.metadata.partition(" ")[0] for entry in marks} == {str(layout)}:
                return
            if time.monotonic() > deadline:
                log.warning(
                    "A worker still does not use model %s; dropping the old places anyway.", layout.version
                )
                return
            ask_at = time.monotonic() + _ASK_SECONDS
            while time.monotonic() < ask_at:
                yield False
