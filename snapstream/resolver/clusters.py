"""From scored pairs to entities, honouring verdicts and distinct sources."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from scipy.special import expit

from snapstream.resolver.linkage import average_linkage, components
from snapstream.resolver.record import Verdict

LEAST_PROBABILITY = 0.02
"""Less likely pairs make no difference to the clusters, and need not be kept."""


class _Sourced(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def distinct(self) -> bool: ...


def cluster_places(
    originals: np.ndarray,
    distinct_source: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    log_odds: np.ndarray,
    answers: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """Each record's entity, named by the place of its first record."""
    count, probability = len(originals), expit(log_odds)
    kept = probability >= min(LEAST_PROBABILITY, threshold)
    # Exact copies count as one record, or their number alone would keep others from joining them.
    copied = (originals[a] == originals[b]) & (probability > threshold)
    nodes = components(count, a[copied], b[copied])
    node_count = nodes.max(initial=-1) + 1
    marks = np.full(node_count, -1)
    marks[nodes] = distinct_source
    same, different = (nodes[answers[answers[:, 2] == answer, :2]].T for answer in (1, 0))
    x, y = np.hstack([nodes[np.array([a[kept], b[kept]])], different])
    probability = np.append(probability[kept], np.full(different.shape[1], -np.inf))
    groups = average_linkage(np.arange(node_count), x, y, probability, threshold, marks)
    if same.size:
        # A verdict joins its records' whole entities. Where that cannot be, they form anew around it.
        groups = components(node_count, *groups[same])[groups]
        vouched = components(node_count, *same)
        redone = np.isin(groups, _broken(groups, vouched, different, marks))
        inside = redone[x] & redone[y]
        anew = average_linkage(vouched, x[inside], y[inside], probability[inside], threshold, marks)
        groups = np.where(redone, anew + node_count, groups)
    _, firsts, entity = np.unique(groups[nodes], return_index=True, return_inverse=True)
    return firsts[entity]


def _broken(groups: np.ndarray, vouched: np.ndarray, different: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The groups with records said to differ, or two of a distinct source that no verdict joins."""
    held = np.unique(np.array([groups, marks, vouched])[:, marks >= 0], axis=1)
    twice = (held[:2, 1:] == held[:2, :-1]).all(axis=0)
    first, second = groups[different]
    return np.append(held[0, 1:][twice], first[first == second])


def placed_verdicts(verdicts: Iterable[Verdict], places: dict[str, int]) -> np.ndarray:
    """Verdicts x 3, in order: two places, the lesser first, and 1 for the same or 0."""
    answers = {
        (*sorted((places[verdict.a], places[verdict.b])), verdict.same)
        for verdict in verdicts
        if verdict.a in places and verdict.b in places and verdict.a != verdict.b
    }
    return np.array(sorted(answers), np.int64).reshape(-1, 3)


def first_copies(records: Sequence[_Sourced], contents: Iterable[bytes], answers: np.ndarray) -> np.ndarray:
    """The place of the first record of its source that says the very same. One with a verdict is its own."""
    judged = set(answers[:, :2].ravel().tolist())
    firsts: dict[tuple[str, bytes], int] = {}
    originals = np.arange(len(records))
    for place, (record, content) in enumerate(zip(records, contents, strict=True)):
        if content and not record.distinct and place not in judged:
            originals[place] = firsts.setdefault((record.source, content), place)
    return originals


def distinct_sources(records: Sequence[_Sourced]) -> np.ndarray:
    """A number for each record's source if that is distinct, or -1."""
    numbers: dict[str, int] = {}
    return np.array(
        [numbers.setdefault(each.source, len(numbers)) if each.distinct else -1 for each in records], int
    )
