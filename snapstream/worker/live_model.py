"""Follows the `live` pointer in a thread, so that a new model is ready before a batch first uses it."""

import logging
import time

from snapstream.errors import BrokerError, ModelError, SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.monitoring.metrics import MODEL_ERRORS, report_model
from snapstream.registry.registry import Registry
from snapstream.wire.models import Live, Manifest
from snapstream.worker.router import Budgets, Router

log = logging.getLogger(__name__)

_CHECK_SECONDS = 10
_REMINDER_SECONDS = 60


class LiveModel:
    def __init__(self, cluster: Cluster, budgets: Budgets) -> None:
        self._cluster = cluster
        self._budgets = budgets
        self._registry = Registry(cluster)
        self._tried: tuple[Live, Manifest | None] | None = None
        self._next_check = self._next_reminder = 0.0
        self.router: Router | None = None

    @property
    def waiting_for(self) -> str | None:
        """Why arrivals cannot be routed yet, if they cannot."""
        if self.router is None:
            return "Waiting for a model: run `snapstream model publish MODEL` or `snapstream trainer`."
        if self._registry.catalogue.holds_arrivals:
            return "Waiting for `snapstream trainer` to finish its first load of the known entities."
        return None

    def follow(self) -> None:
        """Runs until the process ends, or raises the reason why it must."""
        while True:
            try:
                self._swap()
                self._check_partitions()
                self._remind()
                self._registry.poll(1)
            except BrokerError as error:
                log.warning("Cannot follow the live model for now: %s", error)
                time.sleep(1)

    def _swap(self) -> None:
        catalogue = self._registry.catalogue
        live, manifest = catalogue.live, catalogue.live_manifest
        if (
            live is None
            or (live, manifest) == self._tried
            or (self.router and self.router.layout == live.layout)
        ):
            return
        self._check_partitions(now=True)
        # A worker that has no model yet is better off with the last good one than with none.
        for version in [live.version] if self.router else [live.version, *reversed(live.earlier)]:
            try:
                model = self._registry.load(version)
            except ModelError as error:
                MODEL_ERRORS.inc()
                log.error("Ignoring the model %s: %s", version, error)
                continue
            lp_partitions = len(self._cluster.partitions("lp"))
            self.router = Router(
                self._cluster.connection, model, live.er_partitions, lp_partitions, self._budgets
            )
            report_model(catalogue.manifests[version])
            log.info(
                "Routing with model %s: %d features, %d communities.", version, model.width, model.communities
            )
            break
        self._tried = (live, manifest)

    def _check_partitions(self, now: bool = False) -> None:
        """Workers keep to the pointer's count, so communities stay whole until a trainer has moved them."""
        catalogue = self._registry.catalogue
        if catalogue.live is None or not (now or time.monotonic() > self._next_check):
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        count, placed_on = len(self._cluster.partitions("er")), catalogue.live.er_partitions
        if count == placed_on:
            return
        topic = self._cluster.connection.topic("er")
        problem = (
            f"{topic} has {count} partitions, but its communities were placed on {placed_on}; "
            "run `snapstream trainer` to move them."
        )
        if count < placed_on or catalogue.trainer is None:
            raise SettingsError(problem)
        log.warning("%s", problem)

    def _remind(self) -> None:
        reason = self.waiting_for
        if not reason and not self._registry.catalogue.is_loading:
            self._next_reminder = 0
        elif time.monotonic() > self._next_reminder:
            self._next_reminder = time.monotonic() + _REMINDER_SECONDS
            if reason:
                log.info("%s", reason)
            else:
                log.warning(
                    "The trainer stopped during its first load, so arrivals are routed without waiting for "
                    "the known entities; start `snapstream trainer` again."
                )
