"""A round of learning: all live records resolved afresh, in a process of its own."""

import os
import pickle
import sys
import time
from array import array
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snapstream.resolver.linkage import components
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.resolution import Resolution, resolve_records
from snapstream.resolver.service.children import take_orders
from snapstream.resolver.service.store import Pair, ResolverStore

_SLICE_RECORDS = 500
"""The resolver takes in at least so many between two fetches."""


class RoundOrders(NamedTuple):
    folder: Path
    threshold: float
    ignored: list[str]


class Learnt(NamedTuple):
    """What a round says first."""

    change: int
    records: int
    weights: bytes
    questions: list[tuple[str, str]]
    seconds: float


class Slice(NamedTuple):
    """A part of the result that can be applied by itself."""

    units: list[list[list[int]]]
    """Each has clusters of rows, and with them all who were in those records' entities."""
    pairs: list[Pair]
    """All those whose lesser row is here."""
    contexts: list[tuple[int, bytes]]


def run_round(store: ResolverStore, threshold: float, ignored: list[str]) -> tuple[Learnt, Iterator[Slice]]:
    with store.snapshot():
        change, verdicts = store.note("changes", 0), store.verdicts()
        records, stored = _read_live(store)
    resolution = resolve_records(records, verdicts, threshold=threshold, ignore=ignored)
    questions = [(each.a, each.b) for each in resolution.questions]
    learnt = Learnt(change, len(records), resolution.weights.to_bytes(), questions, time.process_time())
    return learnt, _slices(stored, resolution)


def _read_live(store: ResolverStore) -> tuple[list[SourceRecord], np.ndarray]:
    """The records, and in the order of their ids, each one's row and a number for its entity."""
    records: list[SourceRecord] = []
    stored = array("q")
    numbers: dict[str | int, int] = {}
    for batch in store.live():
        records += store.source_records(batch)
        for each in batch:
            stored.extend((each.row, numbers.setdefault(each.entity or each.row, len(numbers))))
    order = sorted(range(len(records)), key=[each.id for each in records].__getitem__)
    return records, np.array(stored).reshape(-1, 2)[order]


def _slices(stored: np.ndarray, resolution: Resolution) -> Iterator[Slice]:
    count, cluster_of = len(stored), resolution.entity
    if not count:
        return
    (rows, entities), places = stored.T, np.arange(count)
    entity_of = np.unique(entities, return_index=True)[1][entities]
    unit_of = components(count, np.tile(places, 2), np.append(cluster_of, entity_of))

    order = np.lexsort((cluster_of, unit_of))
    unit_starts = np.flatnonzero(np.diff(unit_of[order], prepend=-1))
    starts = unit_starts[np.diff(unit_starts // _SLICE_RECORDS, prepend=-1) > 0]
    rank = np.empty(count, np.int64)
    rank[order] = places
    a, b = resolution.a, resolution.b
    a, b = np.where(rows[a] < rows[b], a, b), np.where(rows[a] < rows[b], b, a)
    by_rank = np.argsort(rank[a], kind="stable")
    pair_starts = np.searchsorted(rank[a][by_rank], starts)

    bounds = zip(pairwise([*starts, count]), pairwise([*pair_starts, len(a)]), strict=True)
    for (start, stop), (first, last) in bounds:
        here, paired = order[start:stop], by_rank[first:last]
        members = zip(unit_of[here].tolist(), cluster_of[here].tolist(), rows[here].tolist(), strict=True)
        units = [
            [[row for *_, row in cluster] for _, cluster in groupby(unit, lambda each: each[1])]
            for _, unit in groupby(members, lambda each: each[0])
        ]
        columns = rows[a[paired]], rows[b[paired]], resolution.log_odds[paired]
        pairs = list(zip(*(each.tolist() for each in columns), strict=True))
        contexts = map(resolution.contexts.__getitem__, here.tolist())
        yield Slice(units, pairs, list(zip(rows[here].tolist(), contexts, strict=True)))


def main() -> None:
    """Writes what was learnt, each slice, and then None."""
    orders: RoundOrders = take_orders()
    os.nice(10)
    with ResolverStore(orders.folder, writable=False) as store:
        learnt, slices = run_round(store, orders.threshold, orders.ignored)
    output = sys.stdout.buffer
    pickle.dump(learnt, output)
    for each in slices:
        pickle.dump(each, output)
    pickle.dump(None, output)
    output.flush()
