"""All that is known of pairs before any weight is applied."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snapstream.resolver.agreement import FEATURES, agreements, ramps
from snapstream.resolver.frequencies import Frequencies
from snapstream.resolver.profiles import Profiles, of_fields, of_vectors
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.sparse_rows import dots
from snapstream.resolver.table import ValueTable


@dataclass(frozen=True)
class Evidence:
    """Each array has a pair in each place of its last axis."""

    a: np.ndarray
    b: np.ndarray
    cosine: np.ndarray
    words: np.ndarray  # The cosine of their words.
    numbers: np.ndarray  # And of their numbers; NaN unless both have some.
    information: np.ndarray  # Of the emptier record.
    patterns: np.ndarray  # Fields x pairs.

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, pairs: np.ndarray | slice) -> "Evidence":
        return Evidence(*(values[..., pairs] for values in vars(self).values()))

    def where(self, chosen: np.ndarray) -> "Evidence":
        """No copy, if all are chosen."""
        return self if chosen.all() else self[np.flatnonzero(chosen)]

    def __add__(self, other: "Evidence") -> "Evidence":
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return Evidence(*(np.concatenate(values, axis=-1) for values in both))

    @property
    def similarity(self) -> np.ndarray:
        """What ranks a record's candidates."""
        return (
            0.7 * self.cosine
            + 0.2 * self.words
            + 0.1 * np.where(self.numbers >= 0, self.numbers, self.cosine)
        )

    def whole_features(self) -> np.ndarray:
        """Of the whole records. `Scorer.default` follows their order."""
        low, middle, high, top = ramps(self.cosine, [0, 0.3, 0.5, 0.7, 1])
        numbers = np.nan_to_num(self.numbers)
        columns = [
            low - 1,
            middle - 1,
            high,
            top,
            self.words - 0.5,
            numbers,
            np.sqrt(numbers),
            -1.0 * (self.numbers >= 0),
            -1.0 * (self.numbers < 0.999),
            *(ramp - 1 for ramp in ramps(self.information, [0, 7, 12])),
        ]
        return np.array(columns, np.float32).T

    def field_features(self) -> np.ndarray:
        return field_features(self.patterns)


def field_features(patterns: np.ndarray) -> np.ndarray:
    return FEATURES[patterns.T].reshape(patterns.shape[1], len(patterns) * FEATURES.shape[1])


@dataclass(frozen=True)
class Comparer:
    """Records that are ready to be compared, by their places."""

    table: ValueTable
    profiles: Profiles
    frequencies: Frequencies

    @classmethod
    def of(cls, records: Sequence[SourceRecord], frequencies: Frequencies) -> "Comparer":
        if are_vectors(records):
            return cls(ValueTable([]), *of_vectors(records, frequencies))
        table = ValueTable(records, frequencies.ignore, frequencies.aliases)
        return cls(table, *of_fields(table, frequencies))

    def compare(self, a: np.ndarray, b: np.ndarray, cosine: np.ndarray | None = None) -> Evidence:
        profiles = self.profiles
        cosine = words = profiles.cosines(a, b) if cosine is None else cosine
        numbers = np.full(len(a), np.nan, np.float32)
        if profiles.words is not None and profiles.digit_runs is not None:
            words = dots(profiles.words, a, b)
            numbered = np.diff(profiles.digit_runs.indptr) > 0
            both = numbered[a] & numbered[b]
            numbers[both] = dots(profiles.digit_runs, a[both], b[both])
        patterns = np.zeros((len(self.frequencies.fields), len(a)), np.uint16)
        for row, field in zip(patterns, self.frequencies.fields, strict=True):
            row[:] = agreements(self.table, field, a, b)
        information = np.minimum(profiles.information[a], profiles.information[b])
        return Evidence(a, b, cosine, words, numbers, information, patterns)


def are_vectors(records: Sequence[SourceRecord]) -> bool:
    return any(record.vector is not None for record in records)
