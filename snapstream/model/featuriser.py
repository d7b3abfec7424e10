"""From records to features: the hashed trigrams of all fields in one space, each field at its weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from snapstream.model.fields import Record, cells_of
from snapstream.model.rows import stacked
from snapstream.model.text import CHUNK_ROWS, sum_trigrams, trigram_columns

FULL_LENGTH = 60
"""A field of more characters than this is damped, since long prose differs most between two copies."""


@dataclass(frozen=True, eq=False)
class Featuriser:
    width: int
    weights: Mapping[str, float]
    """Of each field that was seen in training."""
    unseen_weight: float
    """Of any other field."""
    ignored: tuple[str, ...]
    sources: tuple[str, ...]
    """Those that the weights were learnt from; "" stands for records without one."""

    def apply(self, records: Sequence[Record]) -> sparse.csr_array:
        """A row for each record, which has no entries if the record has nothing to compare."""
        if len(records) > CHUNK_ROWS:
            starts = range(0, len(records), CHUNK_ROWS)
            return stacked([self.apply(records[start : start + CHUNK_ROWS]) for start in starts])
        names, rows, fields, texts = cells_of(records, self.ignored)
        lengths, columns = trigram_columns(texts, self.width)
        weights = np.array([self.weights.get(name, self.unseen_weight) for name in names]).take(fields)
        # Before its weight and damping, each field is about of unit length.
        weights *= np.sqrt(FULL_LENGTH / (lengths.clip(min=1) * lengths.clip(min=FULL_LENGTH)))
        return sum_trigrams(rows, weights, lengths, columns, (len(records), self.width))
