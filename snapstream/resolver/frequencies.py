"""How common each value, word and trigram is: agreement on a rare one counts for more."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np
from scipy import sparse

from snapstream.resolver.table import WIDTH, Column, ValueTable

MOST_FIELDS = 24
"""How many fields get weights of their own. The others count in the similarity of whole records."""
_LEAST_SHARE = 0.1


class TokenCounts(msgspec.Struct, frozen=True, dict=True):
    """How often each key occurs. Those that occur once are not kept."""

    keys: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.uint32))
    counts: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.uint32))

    @classmethod
    def of(cls, keys: np.ndarray, times: np.ndarray | None = None) -> "TokenCounts":
        if times is None and len(keys) > WIDTH // 8 and keys.max() < WIDTH:
            different, counts = np.arange(WIDTH), np.bincount(keys, minlength=WIDTH)
        else:
            different, places = np.unique(keys, return_inverse=True)
            counts = np.bincount(places, times)
        return cls(different[counts > 1].astype(np.uint32), counts[counts > 1].astype(np.uint32))

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.ones(len(keys), np.float32)
        places = np.minimum(self.keys.searchsorted(keys.astype(np.uint32)), len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.counts[places], 1).astype(np.float32)

    @cached_property
    def by_column(self) -> np.ndarray:
        """Quicker to look up, for keys below WIDTH."""
        counts = np.ones(WIDTH, np.float32)
        counts[self.keys] = self.counts
        return counts


class FieldFrequencies(msgspec.Struct, frozen=True):
    name: str
    filled: int
    different: int
    length: float  # The mean number of trigrams in a value.
    coded: bool  # Its values are codes, numbers or times.
    values: TokenCounts
    trigrams: TokenCounts
    words: TokenCounts  # Among the different values.
    measurements: np.ndarray  # Of a field of decimal numbers, such as prices: a sorted sample.

    @classmethod
    def of(cls, name: str, column: Column, table: ValueTable) -> "FieldFrequencies":
        values, times = np.unique(column.values, return_counts=True)
        trigrams = table.trigrams[values]
        numbers = table.numbers[column.values]
        numbers = np.sort(numbers[np.isfinite(numbers)])
        measured = len(numbers) > 0.9 * len(column.values) and np.mean(numbers % 1 > 0) > 0.2
        return cls(
            name,
            len(column.values),
            len(values),
            float(np.diff(trigrams.indptr) @ times / len(column.values)),
            bool(np.mean([is_code(table.texts[value]) for value in values[:: len(values) // 200 + 1]]) > 0.9),
            TokenCounts.of(table.hashes[values], times),
            TokenCounts.of(trigrams.indices, times.repeat(np.diff(trigrams.indptr))),
            TokenCounts.of(table.words[values].indices),
            numbers[:: len(numbers) // 100_000 + 1] if measured else numbers[:0],
        )


class Frequencies(msgspec.Struct, frozen=True):
    """All that comparing two records needs to know of the others."""

    records: int = 0
    ignore: list[str] = []
    aliases: dict[str, dict[str, str]] = {}  # For a source, the names by which others know its fields.
    scales: dict[str, float] = {}  # What each field counts for in a whole record.
    trigrams: TokenCounts = msgspec.field(default_factory=TokenCounts)
    words: TokenCounts = msgspec.field(default_factory=TokenCounts)
    digit_runs: TokenCounts = msgspec.field(default_factory=TokenCounts)
    usual_length: float = 0  # Of a record's vector of trigrams, before it is scaled.
    fields: list[FieldFrequencies] = []
    centre: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.float32))  # Of dense vectors.


def is_code(text: str) -> bool:
    return sum(word.isalpha() for word in text.split()) <= 1 and not text.replace(" ", "").isalpha()


def field_scales(
    table: ValueTable, sources: np.ndarray, distinct: Sequence[bool], unrelated: set[str]
) -> dict[str, float]:
    """Long text counts for less, and so does a field that few of the pairs to be judged can share."""
    shares = shared_by_pairs(table, sources, distinct)
    most = max([*shares.values(), 1e-9])
    lengths = np.diff(table.trigrams.indptr)
    return {
        name: float(
            np.clip((2 * shares[name] / most) ** 2, _LEAST_SHARE, 1)
            * min(1, 60 / max(lengths[column.values].mean(), 1)) ** 0.5
            * (0.5 / len(unrelated) ** 0.5 if name in unrelated else 1)
        )
        for name, column in table.columns.items()
    }


def shared_by_pairs(table: ValueTable, sources: np.ndarray, distinct: Sequence[bool]) -> dict[str, float]:
    """For each field, how many of the pairs that could match are of two sources that have it."""
    sizes = np.bincount(sources, minlength=len(distinct)).astype(float)
    shares = {}
    for name, column in table.columns.items():
        having = sizes * (np.bincount(sources[column.rows], minlength=len(sizes)) > 0)
        shares[name] = float(having.sum() ** 2 - (having[list(distinct)] ** 2).sum())
    return shares


def most_telling(
    table: ValueTable, sources: np.ndarray, distinct: Sequence[bool], unrelated: set[str]
) -> list[FieldFrequencies]:
    """The fields that pairs can share, or as many of them as tell records apart best."""
    shares = shared_by_pairs(table, sources, distinct)

    def information(name: str) -> float:
        times = np.unique(table.columns[name].values, return_counts=True)[1]
        return float(times @ np.log((times.sum() + 1) / times))

    names = [name for name, column in table.columns.items() if shares[name] > 0 and len(column.rows) > 1]
    names = sorted(sorted(sorted(set(names) - unrelated), key=information, reverse=True)[:MOST_FIELDS])
    return [FieldFrequencies.of(name, table.columns[name], table) for name in names]


def rarities(matrix: sparse.csr_array, counts: TokenCounts, records: int) -> np.ndarray:
    """The inverse document frequency of each stored value's column.

    Among a few records nothing is known to be common, so the count of records starts above 0.
    """
    return np.log(np.float32(records + 50) / counts.by_column[matrix.indices])
