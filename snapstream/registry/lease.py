"""The claim to be the one trainer of these topics, and its hold on arrivals during a first load."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec.structs import replace

from snapstream.errors import SettingsError, SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.registry.models_topic import ModelsWriter
from snapstream.registry.registry import Registry
from snapstream.wire.models import HOLD_SECONDS, RENEWAL_KEY, Claim

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._token = uuid.uuid4().hex
        self._hold_ended = threading.Event()
        self._claim = Claim(self._token)

    @contextmanager
    def held(self, load: Callable[[], object], has_graph: bool) -> Iterator[None]:
        """Fences any earlier trainer, but leaves things as they were if `load` fails."""
        earlier = self._registry.catalogue.trainer
        claim = replace(earlier or Claim(""), token=self._token)
        if claim.first_load != "done":
            claim = replace(claim, first_load="running" if has_graph else "none")
        if claim.first_load == "running":
            self._begin_hold(claim)
        try:
            load()
        except BaseException:
            self._end_hold("none")
            if earlier is None and self._own():
                self._registry.forget_trainer()
            raise
        if claim.first_load == "running":
            self._registry.catch_up()
            self.check()
        self._record(claim)
        try:
            yield
        finally:
            self._end_hold("none")

    def check(self) -> None:
        if self._registry.catalogue.trainer is None:  # The topic was made again.
            self._record(self._claim)
        if not self._own():
            raise SettingsError(
                "Another trainer has started on these topics, so this one stops; run only one."
            )

    def members_are_lost(self) -> None:
        """Holds arrivals back again, until `members_are_in`."""
        if self._claim.first_load != "running":
            self._begin_hold(replace(self._claim, first_load="running"))

    def members_are_in(self) -> None:
        self._end_hold("done")

    def _record(self, claim: Claim) -> None:
        self._claim = claim
        self._registry.record(claim)

    def _own(self) -> Claim | None:
        claim = self._registry.catalogue.trainer
        return claim if claim and claim.token == self._token else None

    def _begin_hold(self, claim: Claim) -> None:
        self._record(claim)
        self._hold_ended = threading.Event()
        threading.Thread(target=self._renew_hold, args=[self._hold_ended], name="lease", daemon=True).start()
        log.info("Holding arrivals back until the known entities are on er.")

    def _renew_hold(self, ended: threading.Event) -> None:
        """A hold that is not renewed lapses, so a killed trainer does not stop the workers for good."""
        while not ended.wait(HOLD_SECONDS / 4):
            try:
                with Cluster(self._registry.connection) as cluster, ModelsWriter(cluster) as writer:
                    writer.write((0, RENEWAL_KEY, self._token.encode()))
            except SnapstreamError as error:
                log.warning("Cannot renew the hold on arrivals: %s", error)

    def _end_hold(self, first_load: Literal["none", "done"]) -> None:
        self._hold_ended.set()
        if (claim := self._own()) and claim.first_load == "running":
            self._record(replace(claim, first_load=first_load))
