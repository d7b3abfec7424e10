"""Watches the stream for a reason to refresh, and for a good moment to begin."""

import logging
import time
from dataclasses import replace

from snapstream.model import Model
from snapstream.model.made import Made
from trainer.projector.drift import drift
from trainer.service.ingest import Ingest
from trainer.service.membership import Membership
from trainer.service.metrics import DRIFT
from trainer.service.pace import BULK, LULL_SECONDS, PATIENCE_SECONDS
from trainer.service.provenance import why_not_retrain
from trainer.service.refresh import Recipe
from trainer.service.store import Store
from trainer.service.stored import features_of
from trainer.service.triggers import Trigger, Triggers

log = logging.getLogger(__name__)

_MEASURE_SECONDS = 2


class Lookout:
    def __init__(
        self, store: Store, ingest: Ingest, membership: Membership, triggers: Triggers, recipe: Recipe
    ) -> None:
        self._store, self._ingest, self._membership = store, ingest, membership
        self._triggers, self._recipe = triggers, recipe
        self._measured: tuple[str, int] | None = None
        self._next_measure = self._next_question = 0.0
        self._entities, self._drift = 0, 0.0
        self._has_explained = False
        self.due_since: float | None = None

    def look(self, model: Model, made: Made | None, patient: bool) -> Trigger | None:
        """A refresh that is to begin now. If `patient`, one that is due waits for a bulk send to end."""
        if self._due(model, made) is None:
            self.due_since = None
            return None
        self.due_since = self.due_since or time.monotonic()
        waited = time.monotonic() - self.due_since
        if patient and waited < PATIENCE_SECONDS and (waited < LULL_SECONDS or not self._is_calm()):
            return None
        self.due_since, self._next_measure = None, 0
        return self._due(model, made)

    def flood(self, model: Model, made: Made | None) -> Trigger | None:
        if self._ingest.pace.is_calm or why_not_retrain(made, self._recipe):
            return None
        return self._triggers.flood(model)

    def _due(self, model: Model, made: Made | None) -> Trigger | None:
        obstacle = why_not_retrain(made, self._recipe)
        if obstacle and not self._has_explained:
            log.info(
                "No full refresh of model %s starts by itself, since %s; `snapstream model refresh --full` "
                "would replace it with one of the trainer's own.",
                *(model.version, obstacle),
            )
        self._has_explained = bool(obstacle)
        self._measure(model)
        as_made = model if made == model.made else replace(model, made=made)
        quiet_seconds = self._ingest.pace.quiet_seconds
        return self._triggers.due(as_made, self._entities, not obstacle, self._drift, quiet_seconds)

    def _measure(self, model: Model) -> None:
        state = model.version, self._store.changes("entity")
        is_known = self._measured and self._measured[0] == model.version and self._entities
        if state == self._measured or (is_known and time.monotonic() < self._next_measure):
            return
        self._measured, self._next_measure = state, time.monotonic() + _MEASURE_SECONDS
        self._entities = self._store.count_live()
        sample = next(self._store.entities(self._ingest.arrivals.items), {}).values()
        self._drift = drift(model, features_of([each for each in sample if each.attrs is not None], model))
        DRIFT.set(self._drift)

    def _is_calm(self) -> bool:
        if not self._ingest.pace.is_calm or time.monotonic() < self._next_question:
            return False
        self._next_question = time.monotonic() + LULL_SECONDS / 2
        behind = sum(self._ingest.survey().values()) - sum(self._ingest.positions.values())
        return behind + self._membership.worker_backlog() < BULK
