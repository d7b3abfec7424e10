"""Feature scaling: whatever finite numbers come in, a row of at most unit length goes out."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.model.rows import Rows

LARGEST = float(np.finfo(np.float32).max)
SOFTENING = 4
"""Over the width, this is added to a row's squared length, so narrow rows keep what their length says."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each feature is damped if `log`, centred and weighted; then the row is divided by its length."""

    log: bool
    """Whether values become sign(x) log(1 + |x|), as suits counts."""
    centre: np.ndarray
    """All zero for a model of sparse features, so that they stay sparse."""
    weight: np.ndarray

    @cached_property
    def centred(self) -> bool:
        return bool(self.centre.any())

    def apply(self, rows: Rows, dtype: type = np.float32) -> Rows:
        """Scaled copies of the rows. NaN and infinity are refused."""
        with np.errstate(all="ignore"):
            if isinstance(rows, np.ndarray):
                return self._dense(rows, dtype)
            if self.centred:
                return self._dense(_summed(rows).toarray(), dtype)
            return self._sparse(_summed(rows), dtype)

    def _dense(self, rows: np.ndarray, dtype: type) -> np.ndarray:
        # Through float32 in either precision, since that is what a row is on the wire.
        values: np.ndarray = rows.astype(np.float32, order="C", copy=False).astype(dtype, copy=False)
        scaled = (damp(values) if self.log else values) - self.centre
        scaled *= self.weight
        squares = np.vecdot(scaled, scaled)
        scaled *= self._shrinkage(squares)[:, None]
        # One sum shows NaN, infinity and overflow alike, which spares ordinary rows a pass of their own.
        if not math.isfinite(squares.sum()):
            unusual = ~np.isfinite(squares)
            _require_finite(values[unusual])
            scaled[unusual] = self._dense(rows[unusual], np.float64)
        return scaled

    def _sparse(self, rows: sparse.csr_array, dtype: type) -> sparse.csr_array:
        values = rows.data.astype(np.float32, copy=False)
        _require_finite(values)
        values = (damp(values.astype(dtype, copy=False)) if self.log else values).astype(np.float64)
        values *= self.weight.take(rows.indices)
        counts = np.diff(rows.indptr)
        filled = counts > 0
        squares = np.add.reduceat(values * values, rows.indptr[:-1][filled])
        values *= self._shrinkage(squares).repeat(counts[filled])
        return sparse.csr_array((values.astype(dtype), rows.indices, rows.indptr), shape=rows.shape)

    def _shrinkage(self, squares: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(squares + SOFTENING / len(self.weight))


def damp(values: np.ndarray) -> np.ndarray:
    damped = np.abs(values)
    np.log1p(damped, out=damped)
    return np.copysign(damped, values, out=damped)


def _summed(rows: sparse.csr_array) -> sparse.csr_array:
    """Repeated indices add up, as they do in the dense form of the row."""
    if rows.has_canonical_format:
        return rows
    _require_finite(rows.data)
    rows = sparse.csr_array(
        (rows.data.astype(np.float64), rows.indices.copy(), rows.indptr.copy()), rows.shape
    )
    rows.sum_duplicates()
    rows.data.clip(-LARGEST, LARGEST, out=rows.data)
    return rows


def _require_finite(values: np.ndarray) -> None:
    if values.size and not -LARGEST <= float(values.min()) <= float(values.max()) <= LARGEST:
        raise InputError(
            "A feature is NaN, infinite or too large for float32; replace it with a finite number."
        )
