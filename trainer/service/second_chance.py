"""Records that were routed by a model that had not learnt from them are compared again, once one has.

Such a model weighs the fields of a new source blindly, and has no communities shaped around new records, so
more of them miss their partners. What is owed is noted in the store, and so survives a kill.
"""

import logging
from typing import NamedTuple

from trainer.service.membership import Membership, Steps
from trainer.service.reconciler import Placer, Reconciler
from trainer.service.store import Store

log = logging.getLogger(__name__)

_NOTE = "second chance"


class _Owed(NamedTuple):
    version: str
    refresh: int
    done_row: int = 0


class SecondChance:
    def __init__(self, store: Store, membership: Membership, reconciler: Reconciler) -> None:
        self._store, self._membership, self._reconciler = store, membership, reconciler

    def count_refresh(self) -> int:
        """Call it as a training begins. Returns its number."""
        number = self._store.note("refreshes", 0) + 1
        self._store.set_note("refreshes", number)
        return number

    def owe(self, version: str, refresh: int) -> None:
        self._store.set_note(_NOTE, _Owed(version, refresh))

    def is_owed(self, placer: Placer) -> bool:
        owed = self._store.note(_NOTE)
        return owed is not None and _Owed(*owed).version == placer.model.version

    def give(self, placer: Placer) -> Steps:
        """Those that came during the training are compared now, and again after the next."""
        store, owed, count = self._store, _Owed(*self._store.note(_NOTE)), 0
        # Whatever the workers routed by the model before is in the store after this.
        yield from self._membership.until_workers_use(placer.layout)
        yield from self._membership.catch_up()
        last_row = store.last_row()
        for batch in store.unlearnt(owed.done_row):
            if not (due := {row: entity for row, entity in batch.items() if row <= last_row}):
                break
            self._reconciler.probe(list(due.values()), placer)
            store.mark_learnt(row for row, entity in due.items() if (entity.unlearnt or 0) <= owed.refresh)
            store.set_note(_NOTE, owed._replace(done_row=max(due)))
            count += len(due)
            yield True
        store.set_note(_NOTE, None)
        log.info("%d records are compared again under model %s.", count, owed.version)
