"""The claim to be the one trainer of these topics, and its hold on arrivals during a first load."""

import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec.structs import replace

from snapstream.errors import SettingsError
from snapstream.kafka.registry import Registry
from snapstream.wire.models import Claim

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._token = uuid.uuid4().hex

    @contextmanager
    def held(self, load: Callable[[], bool], has_graph: bool) -> Iterator[None]:
        """Fences any earlier trainer, but leaves things as they were if `load` fails.

        `load` returns whether the known entities go by row number.
        """
        earlier = self._registry.catalogue.trainer
        claim = replace(earlier or Claim(""), token=self._token)
        if claim.first_load != "done":
            claim = replace(claim, first_load="running" if has_graph else "none")
        if claim.first_load == "running":
            self._registry.record(claim)
            log.info("Holding arrivals back until the known entities are on er.")
        try:
            numbered_ids = load()
        except BaseException:
            self._end_hold("none")
            if earlier is None and self._own():
                self._registry.forget_trainer()
            raise
        if claim.first_load == "running":
            self._registry.catch_up()
            self.check()
        self._registry.record(replace(claim, numbered_ids=claim.numbered_ids or numbered_ids))
        try:
            yield
        finally:
            self._end_hold("none")

    def check(self) -> None:
        if not self._own():
            raise SettingsError(
                "Another trainer has started on these topics, so this one stops; run only one."
            )

    def members_are_in(self) -> None:
        self._end_hold("done")

    def _own(self) -> Claim | None:
        claim = self._registry.catalogue.trainer
        return claim if claim and claim.token == self._token else None

    def _end_hold(self, first_load: Literal["none", "done"]) -> None:
        if (claim := self._own()) and claim.first_load == "running":
            self._registry.record(replace(claim, first_load=first_load))
