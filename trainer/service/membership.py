"""Takes `er` and the workers to a layout: first loads, new models, rollbacks and new partitions alike."""

import logging
import time
from collections.abc import Callable, Iterator

from snapstream.kafka.cluster import Cluster
from snapstream.wire.models import Layout
from trainer.service.ingest import Ingest
from trainer.service.metrics import ROLLING_OUT
from trainer.service.reconciler import Placer, Reconciler
from trainer.service.store import Batch, Store

log = logging.getLogger(__name__)

_WORKER_PATIENCE_SECONDS = 60
_ASK_SECONDS = 0.25
_MENDED_AT_ONCE = 8192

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
        for batch in self._store.entities(ids) if self._placers else ():
            self._reconcile(batch)

    def _reconcile(self, batch: Batch) -> None:
        kept = self._reconciler.reconcile(list(batch.values()), self._placers, self._changing)
        self._with_old_places.update(kept)

    def roll_out(self, placer: Placer, go_live: Callable[[], None], same_homes: bool = False) -> Steps:
        """With `same_homes`, the model is known to place every entity where the current one does."""
        ROLLING_OUT.set(1)
        stays = same_homes and self.current and self.current.er_partitions == placer.er_partitions
        self._placers.append(placer)
        self._changing = True

        # 1. Every entity gets its new place, those that arrived meanwhile too.
        for batch in () if stays else self._store.scan():
            self._reconcile(batch)
            yield True
        yield from self.catch_up()

        # 2. The pointer moves, and 3. the workers follow.
        go_live()
        moved = len(self._with_old_places)
        if moved:
            yield from self.until_workers_use(placer.layout)

        # 4. The old places go.
        self._placers, self._changing = [placer], False
        ids, self._with_old_places = list(self._with_old_places), set()
        for start in range(0, len(ids), _MENDED_AT_ONCE):
            self.mend(ids[start : start + _MENDED_AT_ONCE])
            yield True
        ROLLING_OUT.set(0)
        log.info("The er topic agrees with model %s; %d entities moved.", placer.model.version, moved)

    def catch_up(self) -> Steps:
        ends = self._ingest.survey()
        while not self._ingest.reached(ends):
            yield False

    def worker_backlog(self) -> int:
        """How many entities the workers have yet to route; 0 if none runs."""
        group = self._cluster.connection.worker_group
        if not self._cluster.members(group):
            return 0
        done = sum(entry.offset for entry in self._cluster.committed(group, "entities").values())
        return sum(self._cluster.offsets("entities").values()) - done

    def until_workers_use(self, layout: Layout) -> Steps:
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
