"""The resolver's one loop: read, decide, write, and save how far it has come."""

import logging
import time
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from snapstream.closing import Closing
from snapstream.errors import SettingsError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import ANSWER_SECONDS, Connection
from snapstream.kafka.progress import ProgressReport
from snapstream.kafka.reader import Reader
from snapstream.kafka.writer import Writer
from snapstream.locking import lock_folder
from snapstream.monitoring.metrics import LAG, RECORDS_IN, RECORDS_OUT, report_refusals
from snapstream.resolver.service import metrics
from snapstream.resolver.service.decisions import decide
from snapstream.resolver.service.entities import EntityTable
from snapstream.resolver.service.ingest import Ingested, feature_width, ingest, is_ahead, newest_versions
from snapstream.resolver.service.join import Join, JoinedArrival, Part, PartCandidate, decode_parts
from snapstream.resolver.service.learning import Learning
from snapstream.resolver.service.recovery import adopt, last_values
from snapstream.resolver.service.store import DELETED, WAITING, ResolverStore, StoredRecord
from snapstream.resolver.service.verdicts import take_verdicts
from snapstream.resolver.service.watcher import Watcher
from snapstream.wire.dead_letters import encode_dead_letters
from snapstream.wire.records import GRAPH_ORIGIN, Fetched, Offsets, Origin, Outgoing, Record, unpack_origin
from snapstream.wire.resolver import ResolverClaim, encode_claim, last_claim

log = logging.getLogger(__name__)

_INPUTS = ("er", "matches", "verdicts")
_POLL_SECONDS = 0.05
_DECIDE_SECONDS = 0.08
"""Scoring has a fixed cost of some milliseconds, so amid a stream, arrivals gather for this long."""
_BATCH_BYTES = 64 << 20
"""Of a backlog on `matches`. The more arrivals are decided together, the more records they share."""
_SAVE_SECONDS = 0.2
_HANDOVER_SECONDS = 1
"""Time for a resolver that still runs elsewhere to read the new claim, and stop."""


class ResolverService(Closing):
    def __init__(self, connection: Connection, folder: Path, threshold: float) -> None:
        self._topic, self._claim = connection.topic, ResolverClaim(uuid.uuid4().hex, threshold)
        self._connection = connection
        self._is_ready = self._is_stopping = False
        self._width = 0
        self._turned = self._heard = self._decided = self._saved = time.monotonic()
        self._join = Join()
        with ExitStack() as parts:
            parts.enter_context(lock_folder(folder, "resolver"))
            self._cluster = parts.enter_context(Cluster(connection))
            self._cluster.require(*_INPUTS, "resolved", "resolver", "dlq")
            self._store = parts.enter_context(ResolverStore(folder))
            self._forget_other_topics()
            self._refused_before = self._cluster.committed(connection.resolver_group, "verdicts")
            self._progress = parts.enter_context(ProgressReport(connection, connection.resolver_group))
            self._progress.update(self._stored_offsets(*_INPUTS), "learning")
            self._watcher = parts.enter_context(Watcher(connection))
            self._writer = Writer(connection)
            parts.callback(self._writer.abandon)
            self._table = EntityTable(self._store, threshold)
            self._learning = parts.enter_context(Learning(folder, self._store, self._table, threshold))
            self._learning.leave_out(self._watcher.ignored)
            self._readers = parts.enter_context(ExitStack())
            self._parts = parts.pop_all()

    def close(self) -> None:
        self._parts.close()

    def stop(self) -> None:
        self._is_stopping = True
        if not self._is_ready:
            raise KeyboardInterrupt

    def health(self) -> str | None:
        seconds = time.monotonic() - self._turned
        return (
            f"The loop has stood still for {seconds:.0f} s."
            if self._is_ready and seconds > ANSWER_SECONDS
            else None
        )

    def readiness(self) -> str | None:
        return self.health() if self._is_ready else "Catching up with the topics."

    def run(self) -> None:
        self._take_over()
        self._is_ready = True
        log.info("Resolving the records on %s.", self._topic("er"))
        while not self._is_stopping:
            self._turn()
        self._save()

    def _forget_other_topics(self) -> None:
        identities = [self._cluster.identity(name) for name in (*_INPUTS, "resolved")]
        if self._store.note("topics", identities) != identities:
            log.warning("The store was made from other topics, or ones since made again. Rebuilding it.")
            self._store.clear()
        if self._store.note("topics") is None:
            self._store.set_note("topics", identities)
            self._store.set_note("made", self._claim.token)
        self._store.commit()

    def _stored_offsets(self, *names: str) -> Offsets:
        stored = self._store.offsets()
        return {key: stored.get(key, 0) for name in names for key in self._cluster.partitions(name)}

    def _open_readers(self, er: Offsets, others: Offsets) -> None:
        """Two, since an answer on `matches` can only be used once `er` has been read far enough."""
        self._readers.close()
        self._er = self._readers.enter_context(Reader(self._connection, er, thins_probes=True))
        self._others = self._readers.enter_context(Reader(self._connection, others))

    def _read_to_end(self, name: str, starts: Offsets) -> tuple[Iterable[Fetched], Offsets]:
        ends = self._cluster.offsets(name)
        return self._readers.enter_context(Reader(self._connection, starts, thins_probes=True)).until(
            ends
        ), ends

    def _take_over(self) -> None:
        """Nothing is written to `resolved` until the store agrees with it, so every entity keeps its id."""
        store = self._store
        # 1. Stop any other resolver.
        fetch, claims = self._read_to_end("resolver", dict.fromkeys(self._cluster.partitions("resolver"), 0))
        earlier = last_claim(_records(fetch))
        is_heir = earlier is not None and earlier.token != store.note("token")
        self._writer.write(encode_claim(self._topic("resolver"), self._claim))
        self._writer.flush()
        if is_heir:
            time.sleep(_HANDOVER_SECONDS)
        store.set_note("token", self._claim.token)
        store.set_note("threshold", self._claim.threshold)

        # 2. Learn which records live. A new store needs no old matches, since it resolves all records soon.
        is_new = store.note("offsets") is None
        matches = self._cluster.offsets("matches") if is_new else self._stored_offsets("matches")
        fetch, er = self._read_to_end("er", self._stored_offsets("er"))
        for fetched in fetch:
            self._ingest([fetched])
        bereft = {each.entity for each in self._unremoved() if each.entity}

        # 3. Take over what was written after the store was last saved.
        starts = self._stored_offsets("resolved")
        fetch, _ = self._read_to_end("resolved", dict.fromkeys(starts, 0) if is_heir else starts)
        rows = adopt(store, last_values(fetch))

        # 4. Mend what was left half done.
        fetch, verdicts = self._read_to_end("verdicts", self._stored_offsets("verdicts"))
        rows += self._take_verdicts(fetch)
        self._table.remove(self._unremoved())
        self._table.regroup(rows + [each.row for each in store.members(bereft)])
        self._open_readers(er, matches | verdicts | claims)
        for record in store.where("state = ?", WAITING):
            self._join.expect(record.id, unpack_origin(record.origin), self._positions())
        self._save()

    def _unremoved(self) -> list[StoredRecord]:
        return self._store.where("state = ? AND (written IS NOT NULL OR entity IS NOT NULL)", DELETED)

    def _positions(self) -> Offsets:
        positions = self._er.positions | self._others.positions
        return {key: at for key, at in positions.items() if key.topic != self._topic("resolver")}

    def _turn(self) -> None:
        if not self._learning.has_results:
            time.sleep(max(0, self._decided + _DECIDE_SECONDS - time.monotonic()))
        before, began = self._positions(), time.monotonic()
        parts, fetch = self._read_others()
        if (last_claim(_records(self._of("resolver", fetch))) or self._claim) != self._claim:
            raise SettingsError(
                "Another resolver has started on these topics, so this one stops; run only one."
            )
        self._learning.leave_out(self._watcher.ignored)
        self._take_er(self._er.poll(0), before)
        late = self._wait_for_er(parts, before)
        rows = self._take_verdicts(self._of("verdicts", fetch))
        if arrivals := self._join.add(parts, before, late):
            self._decided = time.monotonic()
        self._table.regroup(rows + self._decide(arrivals, before))
        self._write()
        _measure_delays(arrivals.values())

        now = self._turned = time.monotonic()
        if self._positions() != before or len(self._join):
            self._heard = now
        for name in self._learning.apply_some(until=now + (now - began) / 2):
            self._join.forget(name)
        if self._learning.should_start(now - self._heard):
            self._save()
            self._learning.start()
        elif now - self._saved > _SAVE_SECONDS or rows:
            self._save()
        self._write()

    def _read_others(self) -> tuple[list[Part], list[Fetched]]:
        """What has come on `matches`, and the fetches of the other topics."""
        parts, others, size = [], [], 0
        ends, timeout = self._watcher.ends["matches"], 0 if self._learning.has_results else _POLL_SECONDS
        while fetch := self._others.poll(timeout):
            answers = list(_records(self._of("matches", fetch)))
            parts += decode_parts(answers)
            others += [each for each in fetch if each.topic != self._topic("matches")]
            size, timeout = size + sum(len(each.value or b"") for each in answers), _POLL_SECONDS
            if size > _BATCH_BYTES or all(
                self._others.positions.get(key, end) >= end for key, end in ends.items()
            ):
                break
        return parts, others

    def _decide(self, arrivals: dict[str, JoinedArrival], before: Offsets) -> list[int]:
        if not arrivals:
            return []
        learning, stored = self._learning, self._store.by_id(arrivals)
        if learning.is_sure_to_follow:  # That round finds all that a second answer could bring.
            arrivals = {name: arrivals[name] for name, each in stored.items() if each.state == WAITING}
        candidates = [each for arrival in arrivals.values() for each in arrival.candidates.values()]
        stored |= self._store.by_id({each.id for each in candidates} - stored.keys())
        if ahead := [each for each in candidates if is_ahead(each.origin, stored.get(each.id))]:
            self._wait_for_er(ahead, before)
            stored = self._store.by_id({*stored, *(each.id for each in ahead)})
        progress = learning.covered, learning.is_applying
        return decide(self._store, learning.weights, arrivals, stored, *progress, self._claim.threshold)

    def _ingest(self, fetch: list[Fetched]) -> Ingested:
        self._width = self._width or feature_width(self._cluster)
        return ingest(self._store, newest_versions(_records(self._of("er", fetch)), self._width))

    def _of(self, name: str, fetch: list[Fetched]) -> list[Fetched]:
        found = [each for each in fetch if each.topic == self._topic(name)]
        if found and name in _INPUTS:
            RECORDS_IN.labels(name).inc(sum(len(each.records) for each in found))
        return found

    def _take_er(self, fetch: list[Fetched], before: Offsets) -> list[StoredRecord]:
        """Returns the new versions."""
        if not fetch:
            return []
        arrivals, members, deleted = self._ingest(fetch)
        for record in chain(members, deleted):
            self._join.forget(record.id)
        for record in arrivals:
            self._join.expect(record.id, unpack_origin(record.origin), before)
        if deleted:
            self._table.remove(deleted)
        if members:
            alone = {each.id: JoinedArrival(unpack_origin(each.origin), 0, before) for each in members}
            self._table.regroup(self._decide(alone, before))
        return arrivals + members + deleted

    def _wait_for_er(self, versions: Iterable[Part | PartCandidate], before: Offsets) -> set[str]:
        """A matcher has read all that it names from `er`, so it is there, unless it was compacted away.

        Returns the ids of those that were there already, and wait for no answer.
        """
        named: dict[str, Origin] = {}
        for each in versions:
            if each.origin > named.get(each.id, ()):
                named[each.id] = each.origin
        stored, ends = self._store.by_id(named), None
        named = {name: origin for name, origin in named.items() if is_ahead(origin, stored.get(name))}
        answered = {name for name, each in stored.items() if each.state != WAITING and name not in named}
        while named and not (ends and self._er.reached(ends)):
            if fetch := self._er.poll(_POLL_SECONDS):
                for record in self._take_er(fetch, before):
                    if record.id in named and not is_ahead(named[record.id], record):
                        del named[record.id]
                self._turned = time.monotonic()
            if named and ends is None and (not fetch or self._positions() != before):
                ends = self._cluster.offsets("er")
                self._follow_partitions(ends)
        return answered

    def _follow_partitions(self, ends: Offsets) -> None:
        if added := dict.fromkeys(ends.keys() - self._positions().keys(), 0):
            er = {key: at for key, at in added.items() if key.topic == self._topic("er")}
            others = {key: at for key, at in added.items() if key not in er}
            self._open_readers(self._er.positions | er, self._others.positions | others)

    def _take_verdicts(self, fetch: Iterable[Fetched]) -> list[int]:
        rows, refused = take_verdicts(self._store, self._table.verdicts, fetch)
        told = {key.partition: entry.offset for key, entry in self._refused_before.items()}
        if refused := [each for each in refused if each.record.offset >= told.get(each.partition, 0)]:
            report_refusals(refused)
            self._writer.write(encode_dead_letters(refused, self._topic("dlq")))
        return rows

    def _write(self) -> None:
        if changes := self._table.take_changes():
            keys = list(map(str.encode, changes))
            self._writer.write(Outgoing(self._topic("resolved"), keys, list(changes.values())))
            RECORDS_OUT.labels("resolved").inc(len(keys))

    def _save(self) -> None:
        """The store never runs ahead of `resolved`, and `_take_over` reads what `resolved` is ahead by."""
        ends = self._watcher.ends
        # 1. Every answer is acknowledged.
        self._write()
        self._writer.flush()
        # 2. The store is committed, with offsets from which the waiting arrivals would come again.
        offsets = self._positions()
        waited_for = self._join.oldest_offsets() or {}
        offsets |= {key: at for key, at in waited_for.items() if key.topic != self._topic("verdicts")}
        self._store.set_offsets(offsets | ends["resolved"])
        self._store.commit()
        # 3. Only then is it reported.
        is_learning = self._learning.is_due
        self._progress.update(offsets, "learning" if is_learning else "")
        self._saved = time.monotonic()

        inputs = ends["er"] | ends["matches"] | ends["verdicts"]
        self._follow_partitions(inputs)
        for key, end in inputs.items():
            LAG.labels(key.topic.rpartition(".")[2], key.partition).set(max(0, end - offsets.get(key, 0)))
        metrics.WAITING.set(len(self._join))
        metrics.LEARNING.set(is_learning)


def _records(fetch: Iterable[Fetched]) -> Iterable[Record]:
    return chain.from_iterable(each.records for each in fetch)


def _measure_delays(arrivals: Iterable[JoinedArrival]) -> None:
    now = time.time()
    for arrival in arrivals:
        if arrival.origin != GRAPH_ORIGIN:
            metrics.DELAY.observe(now - arrival.origin[0] / 1000)
