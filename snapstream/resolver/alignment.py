"""Finding fields that two sources call by different names."""

from itertools import combinations, product

import numpy as np
from scipy import sparse

from snapstream.resolver.candidates import nearest_sparse
from snapstream.resolver.frequencies import Frequencies
from snapstream.resolver.profiles import Profiles, of_fields
from snapstream.resolver.sparse_rows import dots, unit_rows, with_values
from snapstream.resolver.table import ValueTable

_SAMPLE = 1_000
_FEWEST_PAIRS = 8
_LEAST_LIFT = 0.3
_MOST_NAMES = 40


def aliases(table: ValueTable, sources: np.ndarray, names: list[str]) -> dict[str, dict[str, str]]:
    """For each source, the fields of earlier sources that its own stand for.

    Two fields are one if neither source has both, and they agree in records that are much alike.
    """
    having = [
        {name for name, column in table.columns.items() if (sources[column.rows] == source).any()}
        for source in range(len(names))
    ]
    if all(fields == having[0] for fields in having):
        return {}
    profiles = of_fields(table, Frequencies(), counting=True)[0]
    values = unit_rows(with_values(table.trigrams, np.ones(table.trigrams.nnz)))
    found: dict[str, dict[str, str]] = {name: {} for name in names}
    for earlier, later in combinations(range(len(names)), 2):
        known = found[names[earlier]]
        renamed = found[names[later]]
        own = sorted(having[later] - having[earlier] - set(renamed) - set(known.values()))
        theirs = sorted(having[earlier] - having[later])
        if not own or not theirs or max(len(own), len(theirs)) > _MOST_NAMES:
            continue
        a, b = _alike(profiles, np.flatnonzero(sources == later), np.flatnonzero(sources == earlier))
        of_a = {name: table.columns[name].of(table.count)[a] for name in own}
        of_b = {name: table.columns[name].of(table.count)[b] for name in theirs}
        lifts = [
            (_lift(values, of_a[name], of_b[other]), name, other) for name, other in product(own, theirs)
        ]
        for lift, name, other in sorted(lifts, reverse=True):
            alias = known.get(other, other)
            if (
                lift > _LEAST_LIFT
                and name not in renamed
                and alias not in {*renamed.values(), *having[later]}
            ):
                renamed[name] = alias
    return {source: renamed for source, renamed in found.items() if renamed}


def _alike(profiles: Profiles, some: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a sample of records, the half whose nearest among the others is nearest, and those."""
    some = some[:: len(some) // _SAMPLE + 1]
    rows, columns = next(nearest_sparse(profiles.trigrams[some], profiles.trigrams[others], 1))
    a, b = some[rows], others[columns]
    best = np.argsort(-profiles.cosines(a, b), kind="stable")[: len(a) // 2]
    return a[np.sort(best)], b[np.sort(best)]


def _lift(values: sparse.csr_array, x: np.ndarray, y: np.ndarray) -> float:
    """How much more alike the values are in these pairs than with their partners exchanged."""
    both = (x >= 0) & (y >= 0)
    if both.sum() < _FEWEST_PAIRS:
        return 0
    x, y = x[both], y[both]
    by_chance = dots(values, x, np.roll(y, len(y) // 2)).mean()
    return float((dots(values, x, y).mean() - by_chance) / max(1 - by_chance, 0.2))
