"""Starts rounds of learning, and takes in their results a slice at a time, between fetches."""

import json
import logging
import pickle
import queue
import subprocess
import threading
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from snapstream.closing import Closing
from snapstream.errors import ModelError
from snapstream.resolver.service import metrics
from snapstream.resolver.service.children import end_child, start_child
from snapstream.resolver.service.entities import Cluster, EntityTable
from snapstream.resolver.service.rounds import Learnt, RoundOrders, Slice
from snapstream.resolver.service.schedule import Round, RoundSchedule
from snapstream.resolver.service.store import DECIDED, DELETED, WAITING, ResolverStore
from snapstream.resolver.weights import Weights

log = logging.getLogger(__name__)

_FAILED = object()


class Learning(Closing):
    def __init__(self, folder: Path, store: ResolverStore, table: EntityTable, threshold: float) -> None:
        self._store, self._table = store, table
        self._orders = RoundOrders(folder, threshold, [])
        self._weights = stored_weights(store)
        self._schedule = RoundSchedule(
            Round(**store.note("round", {})) if self._weights else Round(), time.monotonic()
        )
        self._child: subprocess.Popen[bytes] | None = None
        self._results: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._round = self._schedule.last
        """The one that is running, or else the last."""
        self.is_applying = False

    def close(self) -> None:
        if self._child:
            end_child(self._child)
            self._child = None

    def leave_out(self, fields: list[str]) -> None:
        self._orders = self._orders._replace(ignored=fields)

    @property
    def weights(self) -> Weights:
        return self._weights or Weights.untrained(self._orders.ignored)

    @property
    def covered(self) -> int:
        """The last change that a round has seen, or is about to."""
        return self._round.change

    @property
    def is_sure_to_follow(self) -> bool:
        """Whether a round will see all that has changed so far."""
        return self._schedule.is_sure_to_follow(self._store.changes, self.covered)

    @property
    def has_results(self) -> bool:
        return not self._results.empty()

    @property
    def is_due(self) -> bool:
        """Or running."""
        return bool(self._child) or self._schedule.is_due(self._store.changes, self._is_asked_for())

    @property
    def _settings(self) -> str:
        return json.dumps([self._orders.threshold, self._orders.ignored])

    def _is_asked_for(self) -> bool:
        last = self._schedule.last
        has_new_settings = bool(last.change) and self._settings != last.settings
        return has_new_settings or self._store.note("verdict change", 0) > last.change

    def should_start(self, quiet_seconds: float) -> bool:
        if self._child or not self.is_due:
            return False
        return self._schedule.may_start(
            self._store.changes, self._is_asked_for(), quiet_seconds, time.monotonic()
        )

    def start(self) -> None:
        """The store must have been committed."""
        self._round = Round(self._store.changes, settings=self._settings)
        self._child = start_child("snapstream.resolver.service.rounds", self._orders)
        arguments = self._child.stdout, self._results
        threading.Thread(target=_receive, args=arguments, name="round", daemon=True).start()

    def apply_some(self, until: float) -> list[str]:
        """One result, and more until then. Returns the ids that need wait for their matches no longer."""
        metrics.UNLEARNT.set(self._store.changes - self._schedule.last.change)
        settled = []
        while self.has_results:
            settled += self._apply_next()
            if time.monotonic() > until:
                break
        return settled

    def _apply_next(self) -> list[str]:
        result, began, settled = self._results.get(), time.thread_time(), []
        if isinstance(result, Learnt):
            self._round.change, self._round.records, self._round.seconds = (
                result.change,
                result.records,
                result.seconds,
            )
            self._weights, self.is_applying = Weights.from_bytes(result.weights), True
            self._store.set_note("weights", result.weights)
            self._store.set_note("review", result.questions)
            self._store.must_erase = True  # The earlier weights can hold numbers of records since deleted.
        elif isinstance(result, Slice):
            settled = self._apply(result)
            self._round.seconds += time.thread_time() - began
        else:
            self._finish(has_failed=result is _FAILED)
        return settled

    def _apply(self, result: Slice) -> list[str]:
        """What has changed since the round began keeps its own pairs, and is clustered by the pairs."""
        store = self._store
        rows = [row for row, _ in result.contexts]
        earlier = store.pairs_from(rows)
        named = store.by_row({*rows, *(b for _, b, _ in chain(earlier, result.pairs))})
        fresh = {each.row: each for each in named if each.state != DELETED and each.change <= self.covered}
        kept = {each[:2] for each in result.pairs}
        store.drop_pairs(
            each for each in earlier if each[:2] not in kept and each[0] in fresh and each[1] in fresh
        )
        store.put_pairs(each for each in result.pairs if each[0] in fresh and each[1] in fresh)
        store.put_contexts(each for each in result.contexts if each[0] in fresh)

        here = [fresh[row] for row in rows if row in fresh]
        settled = [each for each in here if each.state == WAITING]
        for record in settled:
            record.state = DECIDED
        store.put_states(settled)

        sizes = store.sizes({each.entity for each in here if each.entity})
        clusters: list[Cluster] = []
        disturbed: list[int] = []
        for unit in result.units:
            members = [fresh.get(row) for row in chain.from_iterable(unit)]
            entities = [each.entity for each in members if each and each.entity]
            if all(members) and sum(sizes[each] for each in set(entities)) == len(entities):
                clusters += [[fresh[row] for row in cluster] for cluster in unit]
            else:
                disturbed += chain.from_iterable(unit)
        self._round.moved += self._table.assign(clusters, result.pairs)
        if disturbed:
            self._table.regroup(disturbed)
            store.next_change()  # So that another round is due.
        return [each.id for each in settled]

    def _finish(self, has_failed: bool) -> None:
        self.close()
        self.is_applying = False
        metrics.ROUNDS.labels("failed" if has_failed else "done").inc()
        if has_failed:
            pause = self._schedule.fail(time.monotonic())
            self._round = self._schedule.last
            log.error(
                "A round of learning stopped early, maybe for lack of memory. Resolving goes on with the "
                "weights as they were, and the next try is in %d s.",
                pause,
            )
            return
        done = self._round
        done.ended = time.time()
        self._schedule.finish(done, time.monotonic())
        self._store.set_note("round", msgspec.structs.asdict(done))
        metrics.ROUND_SECONDS.set(done.seconds)
        log.info(
            "Learnt the weights from %d records in %.1f s; %d changed entity.",
            done.records,
            done.seconds,
            done.moved,
        )


def stored_weights(store: ResolverStore) -> Weights | None:
    """None too for those of another release."""
    with suppress(ModelError):
        return Weights.from_bytes(store.note("weights", b""))
    return None


def _receive(pipe: IO[bytes], results: "queue.SimpleQueue[Any]") -> None:
    with pipe:
        try:
            while (result := pickle.load(pipe)) is not None:
                results.put(result)
                while results.qsize() > 16:
                    time.sleep(0.01)
            results.put(None)
        except (EOFError, pickle.UnpicklingError):
            results.put(_FAILED)
