"""Training on what waits on `entities`: for the first model, and for a bulk send that dwarfs the live one."""

import logging
import time
from collections.abc import Generator
from typing import NamedTuple

from msgspec.structs import replace

from snapstream.errors import ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.wire.models import Catalogue
from trainer.service.backlog import Backlog
from trainer.service.ingest import Ingest
from trainer.service.pace import BULK, LULL_SECONDS, PATIENCE_SECONDS
from trainer.service.refresh import Order, Outcome, Refresh
from trainer.service.store import Store

log = logging.getLogger(__name__)

NOTHING_TO_LEARN = (
    "There is no model and no graph, and nothing is waiting on the entities topic; send some entities, "
    "give --graph FOLDER, or run `snapstream model publish`."
)


class BacklogTraining(NamedTuple):
    outcome: Outcome
    share: float
    """Of the waiting entities, those that it has learnt from."""
    offsets: list[tuple[int, int]]
    """How far each partition of `entities` had been read."""


class ColdStart:
    def __init__(self, cluster: Cluster, catalogue: Catalogue, store: Store, ingest: Ingest) -> None:
        self._cluster, self._catalogue, self._store, self._ingest = cluster, catalogue, store, ingest
        self.is_idle = False

    def steps(self, order: Order, may_idle: bool) -> Generator[bool, None, BacklogTraining | None]:
        """Ends with None if an operator publishes a model meanwhile."""
        with Backlog(self._cluster, only_unrouted=order.live_model is not None) as backlog:
            training = self._until_trained(backlog, order, may_idle)
            try:
                while not (self._catalogue.pending and self._catalogue.pending.version):
                    yield next(training)
            except StopIteration as end:
                return end.value
            finally:
                self.is_idle = False
                training.close()
        return None

    def _until_trained(
        self, backlog: Backlog, order: Order, may_idle: bool
    ) -> Generator[bool, None, BacklogTraining]:
        useless, deadline = 0, None
        while True:
            with Refresh(self._store.folder) as refresh:
                while may_idle and backlog.count == useless:
                    self.is_idle = True
                    yield backlog.read()
                self.is_idle = False
                deadline = deadline or time.monotonic() + 2 * PATIENCE_SECONDS
                yield from self._until_lull(backlog)
                log.info("Learning from the entities topic, where %d are waiting.", backlog.count)
                self._store.commit()
                refresh.begin(replace(order, waiting=backlog.waiting))
                learnt, share, offsets = backlog.count, backlog.waiting.share, backlog.offsets
                while (outcome := refresh.poll()) is None:
                    yield backlog.read()
                    # A model of the first few would crowd a bulk send into a few communities.
                    if backlog.count > 2 * learnt + BULK and time.monotonic() < deadline:
                        log.info("Many more have come, so the training begins again.")
                        break
            if outcome and outcome.verdict != "nothing valid":
                return BacklogTraining(outcome, share, offsets)
            if outcome:
                problem = f"Nothing that waits on the entities topic is a valid entity. {outcome.detail}"
                if not may_idle:
                    raise ModelError(problem)
                log.warning("%s", problem)
                useless, deadline = learnt, None

    def _until_lull(self, backlog: Backlog) -> Generator[bool, None, None]:
        began = time.monotonic()
        while True:
            yield (has_read := backlog.read())
            waited = time.monotonic() - began
            is_calm = waited > LULL_SECONDS and backlog.pace.is_calm and self._ingest.pace.is_calm
            if (is_calm and not has_read and backlog.is_read) or waited > PATIENCE_SECONDS:
                return
