"""Feature rows as callers give them, checked and cut into chunks."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from snapstream.errors import InputError

Rows: TypeAlias = np.ndarray | sparse.csr_array


def real_matrix(values: Any, what: str = "The features") -> Any:
    """A caller's lists, array or sparse matrix, not copied, once it is sure to hold real numbers."""
    try:
        matrix = values if sparse.issparse(values) else np.asarray(values)
    except (ValueError, TypeError):
        raise InputError(f"{what} have rows that differ in length; give rows of one length.") from None
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{what} must be real numbers, not {matrix.dtype}; convert them.")
    return matrix


def as_rows(features: Any, width: int) -> Rows:
    """A matrix of that width, without copying its values. A single vector counts as one row."""
    features = real_matrix(features)
    if features.ndim == 1:
        features = features.reshape(1, features.shape[0])
    if features.ndim != 2 or features.shape[1] != width:
        raise InputError(
            f"The model takes rows of {width} features, but these have the shape {features.shape}; "
            "give the features that it was trained on."
        )
    if isinstance(features, np.ndarray):
        return features
    rows = features if isinstance(features, sparse.csr_array) else sparse.csr_array(features)
    # scipy trusts indices, and would read outside the weights.
    if rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < width:
        raise InputError(f"A sparse row has an index outside 0 to {width - 1}; correct the indices.")
    return rows


def chunks(rows: Rows, size: int) -> Iterator[tuple[slice, Rows]]:
    """Consecutive runs of at most `size` rows, each with its place. An empty matrix is one empty run."""
    count = rows.shape[0]
    for start in range(0, max(count, 1), size):
        span = slice(start, min(start + size, count))
        yield span, rows if count <= size else rows[span]


def dense(rows: Rows) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def stacked(parts: Sequence[Rows]) -> Rows:
    """Sparse if any part is."""
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
    return np.concatenate(parts)
