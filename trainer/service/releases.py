"""Decides which model is to be live next: an operator's, the first, or a refreshed one."""

import logging
import time
from collections.abc import Generator
from contextlib import closing

from msgspec.structs import replace

from snapstream.errors import ModelError
from snapstream.model import Model
from snapstream.monitoring.metrics import MODEL_ERRORS, report_model
from snapstream.registry.lease import Lease
from snapstream.registry.registry import Registry
from snapstream.wire.features import to_matrix
from snapstream.wire.models import Live, Request
from trainer.projector.drift import drift
from trainer.service.ingest import Ingest
from trainer.service.membership import Membership, Steps
from trainer.service.metrics import DRIFT, REFRESHES, REJECTIONS
from trainer.service.reconciler import Placer
from trainer.service.refresh import Recipe, Refresh
from trainer.service.store import Store
from trainer.service.triggers import Trigger, Triggers

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2


class Releases:
    def __init__(
        self,
        registry: Registry,
        lease: Lease,
        store: Store,
        ingest: Ingest,
        membership: Membership,
        triggers: Triggers,
        recipe: Recipe,
    ) -> None:
        self._registry, self._lease, self._store, self._ingest = registry, lease, store, ingest
        self._membership, self._triggers, self._recipe = membership, triggers, recipe
        self._catalogue = registry.catalogue
        self._next_look = 0.0
        self.serving = False

    def steps(self, once: bool) -> Generator[bool, None, None]:
        while True:
            if job := self._next_job():
                yield from job
            elif once:
                return
            else:
                yield False

    def _next_job(self) -> Steps | None:
        live, request, current = self._catalogue.live, self._catalogue.pending, self._membership.current
        if request and request.version:
            return self._obey(request)
        if live is None:
            return self._refresh(Trigger("full", "first", "there is no model yet"), request)
        if current is None or not current.layout == live.layout == (live.version, self._ingest.er_partitions):
            return self._adopt(live)
        if request:
            return self._refresh(
                Trigger("full" if request.action == "full" else "light", "command", "it was asked for"),
                request,
            )
        if live.pinned or time.monotonic() < self._next_look:
            return None
        self._next_look = time.monotonic() + _LOOK_SECONDS
        trigger = self._triggers.due(self._drift(current.model), time.monotonic() - self._ingest.changed_at)
        return self._refresh(trigger) if trigger else None

    def _drift(self, model: Model) -> float:
        measured = drift(model, to_matrix(list(self._ingest.recent), model.width))
        DRIFT.set(measured)
        return measured

    def _obey(self, request: Request) -> Steps:
        log.info("Carrying out the %s of model %s.", request.action, request.version)
        try:
            model = self._load(request.version)
        except ModelError as error:
            self._turn_down(request, str(error))
            return
        yield from self._roll_out(model, request)
        self._triggers.restart("full", self._triggers.mark())

    def _adopt(self, live: Live) -> Steps:
        current = self._membership.current
        try:
            model = self._load(live.version)
        except ModelError:
            if current is None:
                raise
            model = current.model
        yield from self._roll_out(model, None)

    def _load(self, version: str) -> Model:
        try:
            model = self._registry.load(version)
            if model.width != (width := self._store.note("width")):
                raise ModelError(
                    f"The model {version} takes {model.width} features, but the entities have {width}."
                )
            if (columns := self._store.note("columns")) and model.columns and list(model.columns) != columns:
                raise ModelError(
                    f"The model {version} has other feature columns than the graph, or another order."
                )
        except ModelError as error:
            MODEL_ERRORS.inc()
            log.error("Ignoring the model %s: %s", version, error)
            raise
        return model

    def _refresh(self, trigger: Trigger, request: Request | None = None) -> Steps:
        log.info("Starting a %s refresh (%s): %s.", trigger.kind, trigger.cause, trigger.why)
        current, mark, began = self._membership.current, self._triggers.mark(), time.monotonic()
        self._ingest.recent.clear()
        self._store.commit()
        with closing(
            Refresh(self._store.folder, trigger.kind, self._recipe, current and current.model)
        ) as refresh:
            while (outcome := refresh.poll()) is None:
                if (pending := self._catalogue.pending) and pending != request:
                    log.info("Giving up the refresh, for the operator's %s.", pending.action)
                    return
                yield False
        # At most half the time goes to refreshes that nobody asked for.
        self._next_look = 2 * time.monotonic() - began
        REFRESHES.labels(trigger.kind, trigger.cause, outcome.verdict).inc()
        if outcome.model:
            model = Model.from_bytes(outcome.model)
            self._registry.upload(model)
            yield from self._roll_out(model, request)
        elif current is None:
            raise ModelError(f"The first model could not be trained: {outcome.detail}")
        else:
            if outcome.reason:
                REJECTIONS.labels(outcome.reason).inc()
            log.warning(
                "Keeping model %s (candidate %s): %s",
                current.model.version,
                outcome.verdict,
                outcome.detail,
            )
            self._turn_down(request, outcome.detail)
        self._triggers.restart(trigger.kind, mark, after_drift=trigger.cause == "drift")

    def _turn_down(self, request: Request | None, why: str) -> None:
        if request is None:
            return
        if self._catalogue.live is None:
            raise ModelError(why)
        self._registry.record(replace(self._catalogue.live, request=request.id, refusal=why))

    def _roll_out(self, model: Model, request: Request | None) -> Steps:
        placer = Placer(model, self._ingest.er_partitions)

        def go_live() -> None:
            live = self._catalogue.live
            if request or live is None or live.layout != placer.layout:
                self._registry.go_live(placer.layout, request)
                log.info("Model %s is live.", model.version)
            self._lease.members_are_in()
            if manifest := self._catalogue.live_manifest:
                report_model(manifest)
            self._store.set_note("columns", model.columns or self._store.note("columns"))
            self.serving = True

        return self._membership.roll_out(placer, go_live)
