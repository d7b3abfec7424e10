"""An entity's own features, in the forms that the teacher reads."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from snapstream.model.rows import Rows
from trainer.numerics.rows import new_seed, sample_rows, spans
from trainer.numerics.scaling import fit_scaling, mostly_zero, scale
from trainer.teachers.auto.arrays import TINY, principal_axes, unit

DIMENSIONS = 128
_NARROW = 16
_SAMPLE = 30_000
_CHUNK = 16_384


@dataclass(frozen=True)
class Features:
    vectors: np.ndarray
    """Principal components of the scaled features, largest first."""
    words: sparse.csr_array | None
    """Weighted counts, if the features are a bag of words: never negative and mostly zero."""
    by_direction: bool
    """Whether only a vector's direction counts. With a few numeric columns its length matters as much."""

    def level(self, rows: np.ndarray) -> np.ndarray:
        """Rows of unit length: each of them if only direction counts, or else on average."""
        if self.by_direction:
            return unit(rows)
        return rows / np.sqrt(np.square(rows).sum(axis=1).mean() + TINY)


def read_features(features: Rows, rng: np.random.Generator) -> Features:
    total, width = features.shape
    seen = features[sample_rows(total, _SAMPLE, rng)]
    is_bag = mostly_zero(seen) and features.min() >= 0
    by_direction = is_bag or width >= _NARROW
    scaling = fit_scaling(seen)

    def scaled(rows: Rows) -> Rows:
        return normalize(scale(scaling, rows)) if is_bag else scale(scaling, rows)

    seen = scaled(seen)
    axes = randomized_svd(seen, min(DIMENSIONS + 1, *seen.shape), n_iter=5, random_state=new_seed(rng))[2].T
    # Centring comes after the projection, so that sparse rows stay sparse.
    projected = seen @ axes
    rotation = principal_axes(projected)[1][:, :DIMENSIONS]
    axes, centre = axes @ rotation, projected.mean(axis=0) @ rotation
    vectors = np.empty((total, axes.shape[1]), dtype=np.float32)
    for span in spans(total, _CHUNK):
        part = scaled(features[span]) @ axes - centre
        vectors[span] = unit(part) if by_direction else part
    return Features(vectors, _as_words(scaled(features)) if is_bag else None, by_direction)


def _as_words(scaled: Rows) -> sparse.csr_array:
    """Each row adds up to the number of words in it, whatever units the features came in."""
    words = normalize(scaled, "l1")
    words.eliminate_zeros()
    lengths = np.diff(words.indptr)
    words.data *= np.repeat(lengths, lengths)
    return words
