"""Feature scaling: whatever finite numbers come in, a row of at most unit length goes out."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.model.rows import Rows

LARGEST = float(np.finfo(np.float32).max)
# Squared lengths between these are exact enough in float32; the rare others are redone in float64.
SHORTEST, LONGEST = 1e-24, 1e30


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each feature is damped if `log`, centred and weighted; then the row gets unit length."""

    log: bool
    """Whether values become sign(x) log(1 + |x|), as suits counts."""
    centre: np.ndarray
    """All zero for a model of sparse features, so that they stay sparse."""
    weight: np.ndarray

    def apply(self, rows: Rows, dtype: type = np.float32) -> Rows:
        """Scaled copies of the rows. NaN and infinity are refused."""
        with np.errstate(all="ignore"):
            if isinstance(rows, np.ndarray):
                return self._dense(rows, dtype)
            if self.centre.any():
                return self._dense(_summed(rows).toarray(), dtype)
            return self._sparse(_summed(rows), dtype)

    def _dense(self, rows: np.ndarray, dtype: type) -> np.ndarray:
        if dtype is np.float64:
            _require_finite(rows)
        scaled = self._damped(rows.astype(dtype, copy=False)) - self.centre
        scaled *= self.weight
        squares = np.einsum("ij,ij->i", scaled, scaled)
        scaled *= _inverse_lengths(squares)[:, None]
        if dtype is np.float32 and len(rows) and not SHORTEST < squares.min() <= squares.max() < LONGEST:
            extreme = ~((squares > SHORTEST) & (squares < LONGEST))
            scaled[extreme] = self._dense(rows[extreme], np.float64)
        return scaled

    def _sparse(self, rows: sparse.csr_array, dtype: type) -> sparse.csr_array:
        _require_finite(rows.data)
        values = self._damped(rows.data.astype(np.float64))
        values *= self.weight.take(rows.indices)
        counts = np.diff(rows.indptr)
        squares = np.zeros(len(counts))
        filled = counts > 0
        squares[filled] = np.add.reduceat(values * values, rows.indptr[:-1][filled])
        values *= np.repeat(_inverse_lengths(squares), counts)
        return sparse.csr_array((values.astype(dtype), rows.indices, rows.indptr), shape=rows.shape)

    def _damped(self, values: np.ndarray) -> np.ndarray:
        return np.copysign(np.log1p(np.abs(values)), values) if self.log else values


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


def _inverse_lengths(squares: np.ndarray) -> np.ndarray:
    """Finite for a row of zeros too, which so stays as it is."""
    return 1 / np.sqrt(squares + np.finfo(squares.dtype).tiny)


def _require_finite(values: np.ndarray) -> None:
    if values.size and not -LARGEST <= float(values.min()) <= float(values.max()) <= LARGEST:
        raise InputError(
            "A feature is NaN, infinite or too large for float32; replace it with a finite number."
        )
