"""Feature matrices: reading numpy's and scipy's files, and checking what is in them."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.tables import CHUNK_ROWS, reading
from snapstream.model.parts import MAX_WIDTH
from snapstream.model.rows import Rows, real_matrix

_DAMAGE = (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile, zlib.error)


def load_dense(path: Path) -> np.ndarray:
    """Mapped, not read, so a file may be larger than memory."""
    with reading(path):
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except _DAMAGE:
            raise InputError(
                f"{path} is not a whole .npy file of numbers; save it with numpy.save."
            ) from None


def load_sparse(path: Path) -> Any:
    with reading(path):
        try:
            matrix = sparse.load_npz(path)
            if hasattr(matrix, "check_format"):  # scipy trusts a file's indices, and crashes on wrong ones.
                matrix.check_format(full_check=True)
        except _DAMAGE:
            raise InputError(
                f"{path} is not a whole sparse matrix; save it with scipy.sparse.save_npz, or a dense one "
                "as .npy."
            ) from None
    return matrix


def check_shape(matrix: Any, source: str) -> None:
    real_matrix(matrix, f"{source}: features")
    if matrix.ndim != 2:
        raise InputError(f"{source}: features have the shape {matrix.shape}; give a row for each entity.")
    if not 1 <= matrix.shape[1] <= MAX_WIDTH:
        raise InputError(f"{source}: there are {matrix.shape[1]} features; give 1 to {MAX_WIDTH:,}.")


def as_features(matrix: Any, source: str, first_row: int = 0) -> Rows:
    """Finite float32 rows. The matrix is never changed, and a dense float32 one is not copied."""
    check_shape(matrix, source)
    with np.errstate(over="ignore"):
        if sparse.issparse(matrix):
            features = sparse.csr_array(matrix.astype(np.float32, copy=True))
            features.sum_duplicates()
            features.eliminate_zeros()
        else:
            features = np.ascontiguousarray(matrix, dtype=np.float32)
    if cell := first_non_finite(features):
        raise InputError(
            f"{source}: the feature at [{first_row + cell[0]}, {cell[1]}] is NaN, infinite or too large for "
            "float32; replace it with a number."
        )
    return features


def first_non_finite(features: Rows) -> tuple[int, int] | None:
    if not isinstance(features, np.ndarray):
        for place in np.flatnonzero(~np.isfinite(features.data))[:1]:
            return int(np.searchsorted(features.indptr, place, "right")) - 1, int(features.indices[place])
        return None
    for start in range(0, len(features), CHUNK_ROWS):
        finite = np.isfinite(features[start : start + CHUNK_ROWS])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            return start + int(row), int(column)
    return None
