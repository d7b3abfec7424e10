"""How two values of a field agree, as one small number: the agreement pattern. It is 0 if one is missing."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist

from snapstream.resolver.frequencies import FieldFrequencies
from snapstream.resolver.sparse_rows import dots, pair_keys, products, reduce_rows, split_keys, with_values
from snapstream.resolver.table import ValueTable

_EQUAL = 16
_RARITY_STEP = 0.7
_SHAPE = (_EQUAL + 1, 22, 4, 4, 4, 2)
_SHARED_LENGTHS = np.array([10, 14, 24, 50])
_LONGEST_EDITED = 64


class Patterns(NamedTuple):
    """What each agreement pattern stands for, by its number."""

    present: np.ndarray
    equal: np.ndarray
    similarity: np.ndarray
    rarity: np.ndarray  # Minus the logarithm of the share of records that have the rarest thing in common.
    contained: np.ndarray  # How much of the shorter value is in the longer.
    length: np.ndarray  # About how many characters they share.
    numbers_agree: np.ndarray  # Both have numbers, and the same.
    number_added: np.ndarray  # One has a number that the other lacks.
    number_conflict: np.ndarray  # Each has.
    word_conflict: np.ndarray  # Each has a number or a common word, so no slip, that the other lacks.


def _patterns() -> Patterns:
    level, rarity, contained, length, numbers, words = np.indices(_SHAPE).reshape(len(_SHAPE), -1)
    parts = (
        level >= 0,
        level == _EQUAL,
        np.minimum(level / (_EQUAL - 1), 1),
        rarity * _RARITY_STEP,
        contained / 3,
        _SHARED_LENGTHS[length],
        numbers == 3,
        numbers == 1,
        numbers == 2,
        words == 1,
    )
    return Patterns(*(np.insert(part, 0, 0) for part in parts))


def ramps(values: np.ndarray, knots: list[float]) -> list[np.ndarray]:
    """Each rises from 0 to 1 between two knots, so any sum with positive weights rises with the value."""
    return [np.clip((values - low) / (high - low), 0, 1) for low, high in pairwise(knots)]


def _features(patterns: Patterns) -> np.ndarray:
    rising = ramps(patterns.similarity, [0, 0.3, 0.55, 0.8, 1])
    rarity = patterns.rarity / 5
    columns = [
        *rising,
        *(ramp - 1 for ramp in rising),
        patterns.equal,
        patterns.equal * rarity,
        patterns.similarity**2 * rarity,
        patterns.contained * rarity,
        patterns.similarity**2 * np.log(np.maximum(patterns.length / 10, 1)),
        -1.0 * patterns.number_added,
        -1.0 * patterns.number_conflict,
        -1.0 * patterns.word_conflict,
    ]
    return np.ascontiguousarray((np.array(columns) * patterns.present).T, np.float32)


PATTERNS = _patterns()
FEATURES = _features(PATTERNS)
"""Patterns x features. With weights of 0 or more, agreement never counts against a pair."""
NUMBER_CONFLICT = -2  # Its place among the features.


def agreements(table: ValueTable, field: FieldFrequencies, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    patterns = np.zeros(len(a), np.uint16)
    if (column := table.columns.get(field.name)) is None:
        return patterns
    values, places = np.unique(column.values, return_inverse=True)
    place_of = np.full(table.count, -1, np.int32)
    place_of[column.rows] = places
    x, y = place_of[a], place_of[b]
    both = np.flatnonzero((x >= 0) & (y >= 0))
    if len(both):
        keys, pair = np.unique(pair_keys(x[both], y[both]), return_inverse=True)
        patterns[both] = _compare(table, field, values, *split_keys(keys))[pair]
    return patterns


def _compare(
    table: ValueTable, field: FieldFrequencies, values: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The patterns of `values[x]` and `values[y]`."""
    trigrams = table.trigrams[values]
    trigrams = with_values(trigrams, np.log((field.filled + 1) / field.trigrams[trigrams.indices]))
    norms = np.sqrt(reduce_rows(np.add, trigrams, trigrams.data**2)) + 1e-9
    shared = [
        (reduce_rows(np.add, part, part.data), reduce_rows(np.maximum, part, part.data))
        for part in products(trigrams, x, y)
    ]
    dot, rarest = map(np.concatenate, zip(*shared, strict=True))
    similarity, rarity = dot / norms[x] / norms[y], np.sqrt(rarest)
    contained = (dot / np.minimum(norms[x], norms[y]) ** 2) ** 2

    texts, lengths = table.starts[values], table.lengths[values]
    longer = np.maximum(lengths[x], lengths[y])
    length = np.digitize(longer * similarity, [12, 18, 35])
    short = np.flatnonzero(longer <= _LONGEST_EDITED)
    edited = cpdist(texts[x[short]], texts[y[short]], scorer=OSA.normalized_similarity)
    similarity[short] = np.maximum(similarity[short], (edited - 0.25) / 0.75)

    runs = table.digit_runs[values]
    own, common = np.diff(runs.indptr), dots(runs, x, y)
    counts, sequences = table.number_sequences[values].T
    replaced = (counts[x] == counts[y]) & (sequences[x] != sequences[y])
    number_x, number_y = (own[x] > common) | replaced, (own[y] > common) | replaced
    numbers = np.where(number_x | number_y, number_x.astype(int) + number_y, 3 * (common > 0))
    words = table.words[values]
    words = with_values(words, field.words[words.indices] >= 3)
    own, common = reduce_rows(np.add, words, words.data), dots(words, x, y)
    word_conflict = (number_x | (own[x] > common)) & (number_y | (own[y] > common))

    if count := len(field.measurements):
        ends = np.sort([table.numbers[values[x]], table.numbers[values[y]]], axis=0)
        between = field.measurements.searchsorted(ends[1], "right") - field.measurements.searchsorted(ends[0])
        rarity = np.log((count + 1) / np.maximum(between, 2)) * np.isfinite(ends[1])
        similarity = rarity / np.log(max(count / 5, 10))
        contained, length, numbers, word_conflict = (np.zeros(len(x), int),) * 4

    equal = x == y
    times = np.maximum(field.values[table.hashes[values]][x[equal]], 2)
    rarity[equal] = np.log((field.filled + 1) / times)
    parts = (
        np.where(equal, _EQUAL, np.clip(np.rint(similarity * (_EQUAL - 1)), 0, _EQUAL - 1)),
        np.rint(rarity / _RARITY_STEP),
        np.rint(contained * 3),
        length,
        numbers,
        word_conflict,
    )
    return np.ravel_multi_index([part.astype(int) for part in parts], _SHAPE, mode="clip") + 1
