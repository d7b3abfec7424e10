"""Takes over from `resolved` what the store has missed: after a kill a moment's rows, after a loss all."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from scipy.special import logit

from snapstream.resolver.service.entities import digest
from snapstream.resolver.service.ingest import is_version
from snapstream.resolver.service.store import DECIDED, DELETED, WAITING, ResolverStore, StoredRecord
from snapstream.wire.records import Fetched
from snapstream.wire.resolved import Resolved, decode_resolved

_AT_ONCE = 8192
_NEARLY_SURE = 0.999
_NO_ORIGIN = b""
"""Older than any, so a record that comes back on `er` is let in."""


def last_values(fetch: Iterable[Fetched]) -> dict[str, bytes | None]:
    """What compaction would leave. Once partitions were added, a key's older values lie on another one."""
    last: dict[bytes, tuple[int, int, bytes | None]] = {}
    for _, partition, records in fetch:
        for record in records:
            before = last.get(key := record.key or b"")
            if before is None or before[0] == partition or before[1] <= record.timestamp:
                last[key] = partition, record.timestamp, record.value
    return {key.decode(errors="replace"): value for key, (_, _, value) in last.items() if key}


def adopt(store: ResolverStore, values: dict[str, bytes | None]) -> list[int]:
    """Makes the store agree with these values. Returns the rows that a half-written change has left wrong.

    `er` must have been read to its end. A live record whose value is outdated is left waiting, and a value
    without a live record is left as a deleted record that is still written.
    """
    current: list[tuple[StoredRecord, Resolved]] = []
    remaining = iter(values.items())
    while chunk := dict(islice(remaining, _AT_ONCE)):
        stored, next_row = store.by_id(chunk), store.next_row()
        changed = []
        for name, value in chunk.items():
            written = None if value is None else digest(value)
            record = stored.get(name) or StoredRecord(next_row, name, _NO_ORIGIN, "", False, DELETED, 0)
            if record.written == written:
                continue
            next_row = max(next_row, record.row + 1)
            answer = decode_resolved(value)
            record.entity = answer.entity if answer else None
            record.written, record.change = written, store.next_change()
            if record.state != DELETED:
                record.state = DECIDED if answer and is_version(answer.origin, record) else WAITING
            if answer and answer.matches and record.state == DECIDED:
                current.append((record, answer))
            changed.append(record)
        store.put(changed)
    chunks = (current[at : at + _AT_ONCE] for at in range(0, len(current), _AT_ONCE))
    return [row for each in chunks for row in _restore_pairs(store, each)]


def _restore_pairs(store: ResolverStore, answers: list[tuple[StoredRecord, Resolved]]) -> list[int]:
    """They hold the entities together until all records are resolved again."""
    partners = store.by_id({match.id for _, answer in answers for match in answer.matches})
    ends, probabilities, wrong = [], [], []
    for record, answer in answers:
        for match in answer.matches:
            partner = partners.get(match.id)
            if not partner or partner.state == DELETED or partner.entity != record.entity:
                wrong.append(record.row)
            if partner and partner.state != DELETED and not match.verdict:
                ends.append(sorted((record.row, partner.row)))
                probabilities.append(match.probability)
    log_odds = logit(np.clip(probabilities, 1 - _NEARLY_SURE, _NEARLY_SURE)).tolist()
    store.put_pairs((a, b, odds) for (a, b), odds in zip(ends, log_odds, strict=True))
    return wrong
