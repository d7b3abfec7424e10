"""Which of very many fields say anything about who a record is."""

import numpy as np

from snapstream.resolver.table import ValueTable

_PAIRS_A_FIELD = 2_000
_MOST_COMPARISONS = 1e8


def unrelated_fields(table: ValueTable) -> set[str]:
    """The fields that never agree together with another, where several others clearly do.

    Records that share a rare value are often duplicates, and then agree in every field that identifies them.
    Hundreds of fields that differ from copy to copy would otherwise drown those few.
    """
    names, columns = list(table.columns), list(table.columns.values())
    most = min(_PAIRS_A_FIELD, int(_MOST_COMPARISONS / len(names) ** 2))
    if most < 10:
        return set()
    ends, chances, varied = [], np.zeros(len(names)), np.zeros(len(names), bool)
    for place, column in enumerate(columns):
        order = np.argsort(column.values, kind="stable")
        repeats = np.flatnonzero(np.diff(column.values[order]) == 0)
        repeats = repeats[:: len(repeats) // most + 1]
        ends.append(column.rows[order[np.array([repeats, repeats + 1])]])
        times = np.unique(column.values, return_counts=True)[1]
        chances[place], varied[place] = ((times / times.sum()) ** 2).sum(), len(times) > table.count / 10
    a, b = np.hstack(ends)
    shared_field = np.arange(len(names)).repeat([pairs.shape[1] for pairs in ends])

    related = np.zeros(len(names), bool)
    for place, column in enumerate(columns):
        values = column.of(table.count)
        both = (values[a] >= 0) & (values[b] >= 0) & (shared_field != place)
        agreeing = np.bincount(shared_field, both & (values[a] == values[b]), len(names))
        expected = np.bincount(shared_field, both, len(names)) * chances[place]
        together = agreeing > expected + 6 * np.sqrt(expected) + 4
        related[place] |= together.any()
        related |= together
    # Two or three fields may just follow from each other, as a town does from its postcode.
    if related.sum() < 3 or (related & varied).sum() < 2:
        return set()
    return {name for name, is_related in zip(names, related, strict=True) if not is_related}
