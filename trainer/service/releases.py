"""Decides which model is to be live next: an operator's, the first, or a refreshed one."""

import logging
import time
from collections.abc import Callable, Generator
from functools import partial

from msgspec.structs import replace

from snapstream.errors import ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.model import Model
from snapstream.model.made import Made
from snapstream.monitoring.metrics import MODEL_ERRORS, report_model
from snapstream.registry.lease import Lease
from snapstream.registry.registry import Registry
from snapstream.wire.models import Live, Request
from trainer.service.cold_start import ColdStart
from trainer.service.ingest import Ingest
from trainer.service.lookout import Lookout
from trainer.service.membership import Membership, Steps
from trainer.service.metrics import REFRESHES, REJECTIONS
from trainer.service.provenance import how_made
from trainer.service.reconciler import Placer, Reconciler
from trainer.service.recovery import has_live_copy, keep_live_copy, publish_live_copy
from trainer.service.refresh import Order, Outcome, Recipe, Refresh
from trainer.service.second_chance import SecondChance
from trainer.service.store import Store
from trainer.service.stored import Form
from trainer.service.triggers import Policy, Trigger, Triggers

log = logging.getLogger(__name__)

_FIRST = Trigger("full", "first", "there is no model yet")
_COLD = Trigger("full", "first", "there is no model and no graph")
_REQUESTS = {
    "publish": "to publish a model",
    "rollback": "for a rollback",
    "light": "for a light refresh",
    "full": "for a full refresh",
}


class Releases:
    def __init__(
        self,
        cluster: Cluster,
        registry: Registry,
        lease: Lease,
        store: Store,
        ingest: Ingest,
        reconciler: Reconciler,
        policy: Policy,
        recipe: Recipe,
    ) -> None:
        self._registry, self._catalogue, self._lease = registry, registry.catalogue, lease
        self._store, self._ingest, self._recipe = store, ingest, recipe
        self.membership = Membership(cluster, store, ingest, reconciler)
        self._triggers = Triggers(store, policy)
        self._lookout = Lookout(store, ingest, self.membership, self._triggers, recipe)
        self._cold_start = ColdStart(cluster, self._catalogue, store, ingest)
        self._second_chance = SecondChance(store, self.membership, reconciler)
        self._job = "rolling out"
        self.serving = False

    @property
    def busy_with(self) -> str:
        """Work that is due or under way, for `status` and `wait`."""
        return "" if self._cold_start.is_idle else self._job

    def steps(self, once: bool) -> Generator[bool, None, None]:
        # Acting on part of the topics could revive what was deleted.
        yield from self.membership.catch_up()
        while True:
            self._job = "rolling out"
            if job := self._next_job(once):
                yield from job
                continue
            self._job = "training" if self._lookout.due_since else ""
            if once:
                return
            yield False

    def _next_job(self, once: bool) -> Steps | None:
        live, request, current = self._catalogue.live, self._catalogue.pending, self.membership.current
        if request and request.version:
            return self._obey(request)
        if live is None and has_live_copy(self._store):
            live = publish_live_copy(self._store, self._registry, self._ingest.er_partitions)
        if live is None:
            return (
                self._refresh(_FIRST, request)
                if self._store.count_live()
                else self._learn_from_backlog(_COLD, once)
            )
        if current is None or not current.layout == live.layout == (live.version, self._ingest.er_partitions):
            return self._adopt(live)
        if self._second_chance.is_owed(current):
            return self._second_chance.give(current)
        if request:
            trigger = Trigger("full" if request.action == "full" else "light", "command", "it was asked for")
            return self._refresh(trigger, request)
        if live.pinned:
            self._lookout.due_since = None
            return None
        made = self._made(current.model)
        if not once and (flood := self._lookout.flood(current.model, made)):
            return self._learn_from_backlog(flood)
        due = self._lookout.look(current.model, made, patient=not once)
        return self._refresh(due, once=once) if due else None

    def _made(self, model: Model) -> Made | None:
        return how_made(model, self._catalogue, self._store, self._recipe)

    def _obey(self, request: Request) -> Steps:
        log.info("Carrying out the %s of model %s.", request.action, request.version)
        try:
            model = self._load(request.version)
        except ModelError as error:
            self._turn_down(request, str(error))
            return
        if model.takes_records and request.action == "publish":
            self._second_chance.owe(model.version, self._second_chance.count_refresh())
        yield from self._roll_out(
            model, request, lambda: self._triggers.restart("full", self._triggers.mark())
        )

    def _adopt(self, live: Live) -> Steps:
        current = self.membership.current
        try:
            model = self._load(live.version)
        except ModelError:
            if current is None:
                raise
            model = current.model
        self._made(model)  # While the pointer still tells how a model of format 1 came to be live.
        yield from self._roll_out(model, None)

    def _load(self, version: str) -> Model:
        try:
            model = self._registry.load(version)
            if self._store.form not in (None, Form.of(model)):
                raise ModelError(
                    f"The model {version} takes {Form.of(model)}, but the entities have {self._store.form}."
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

    def _learn_from_backlog(self, trigger: Trigger, once: bool = False) -> Steps:
        live, order = self._begin(trigger)
        number = self._second_chance.count_refresh()
        if live:
            order.recipe = replace(order.recipe, space=live.space or order.recipe.space)
            self._lease.members_are_lost()
        trained = yield from self._cold_start.steps(order, may_idle=not (once or live))
        model = self._passed(trained.outcome, trigger) if trained else None
        if trained and model:
            coming = round(max(model.sizes.sum() - self._store.count_live(), 0) / trained.share)
            restart = partial(self._triggers.restart, "full", self._triggers.mark(coming))
            self._store.set_note("learnt offsets", trained.offsets)
            if live and model.takes_records:
                self._second_chance.owe(model.version, number)
            yield from self._roll_out(model, None, restart)
        self._lease.members_are_in()
        self._triggers.rest("full", 0, has_failed=trained is not None and model is None)

    def _begin(self, trigger: Trigger) -> tuple[Model | None, Order]:
        """Returns the live model too."""
        if trigger is _COLD:
            log.info("There is no model yet. The first will be learnt from the entities that are sent.")
        else:
            log.info("Starting a %s refresh (%s): %s.", trigger.kind, trigger.cause, trigger.why)
        self._job, self._lookout.due_since = "training", None
        self._ingest.arrivals.clear()
        if self.membership.current is None:
            return None, Order(trigger.kind, self._recipe)
        live = self.membership.current.model
        return live, Order(trigger.kind, self._recipe, live.to_bytes(), self._made(live))

    def _refresh(self, trigger: Trigger, request: Request | None = None, once: bool = False) -> Steps:
        live, order = self._begin(trigger)
        mark, began, number = self._triggers.mark(), time.monotonic(), self._second_chance.count_refresh()
        self._store.commit()
        with Refresh(self._store.folder, order) as refresh:
            while (outcome := refresh.poll()) is None:
                if (pending := self._catalogue.pending) and pending != request:
                    log.info("Giving up the refresh, since an operator asked %s.", _REQUESTS[pending.action])
                    return
                if live and not (request or once) and self._lookout.flood(live, order.made):
                    log.info("Giving up the refresh, since far more entities are coming.")
                    return
                yield False
        seconds_taken = time.monotonic() - began
        restart = partial(self._triggers.restart, trigger.kind, mark, after_drift=trigger.cause == "drift")
        if model := self._passed(outcome, trigger):
            if live and model.takes_records and not outcome.same_homes:
                self._second_chance.owe(model.version, number)
            yield from self._roll_out(model, request, restart, outcome.same_homes)
        else:
            self._turn_down(request, outcome.detail)
            restart()
        if trigger.cause not in ("first", "command"):
            self._triggers.rest(trigger.kind, seconds_taken, has_failed=model is None)

    def _passed(self, outcome: Outcome, trigger: Trigger) -> Model | None:
        """Counts the outcome, and uploads its model if it has one."""
        REFRESHES.labels(trigger.kind, trigger.cause, outcome.verdict).inc()
        if outcome.reason:
            REJECTIONS.labels(outcome.reason).inc()
        if outcome.warning:
            log.warning("%s", outcome.warning)
        if not outcome.model:
            if self.membership.current is None:
                raise ModelError(f"The first model could not be trained: {outcome.detail}")
            live = self.membership.current.model
            log.warning("Keeping model %s (candidate %s): %s", live.version, outcome.verdict, outcome.detail)
            return None
        model = Model.from_bytes(outcome.model)
        self._registry.upload(model)
        return model

    def _turn_down(self, request: Request | None, why: str) -> None:
        if request is None:
            return
        if self._catalogue.live is None:
            raise ModelError(why)
        self._registry.record(replace(self._catalogue.live, request=request.id, refusal=why))

    def _roll_out(
        self,
        model: Model,
        request: Request | None,
        on_live: Callable[[], None] = lambda: None,
        same_homes: bool = False,
    ) -> Steps:
        self._job = "rolling out"
        if self._store.form is None:
            self._store.form = Form.of(model)
            yield from self.membership.catch_up()
        placer = Placer(model, self._ingest.er_partitions)

        def go_live() -> None:
            on_live()
            self._store.set_note("columns", model.columns or self._store.note("columns"))
            self._store.commit()  # What was noted for this model must outlast a kill.
            live = self._catalogue.live
            if request or live is None or live.layout != placer.layout:
                self._registry.go_live(placer.layout, request)
                log.info("Model %s is live.", model.version)
            self._lease.members_are_in()
            keep_live_copy(self._store, model, self._catalogue.live)
            if manifest := self._catalogue.live_manifest:
                report_model(manifest)
            self.serving = True

        yield from self.membership.roll_out(placer, go_live, same_homes)
