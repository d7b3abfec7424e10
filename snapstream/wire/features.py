"""Feature rows in their two compact forms, and the matrices that they come from and go to."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias, cast

import msgspec
import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.model.rows import Rows, real_matrix
from snapstream.wire.limits import Cause, Refusal

VALUE = np.dtype("<f4")
INDEX = np.dtype("<u4")


class Sparse(msgspec.Struct, gc=False, omit_defaults=True):
    """Little-endian uint32 and float32 bytes; on `entities`, either may be a list instead."""

    indices: bytes | list[int]
    values: bytes | list[float]
    width: int | None = None


Features: TypeAlias = bytes | Sparse


def to_matrix(rows: Sequence[Features], width: int) -> Rows:
    """Dense if every row is. Sparse indices are taken on trust: see `faulty_rows`."""
    forms = set(map(type, rows))
    if Sparse not in forms:
        return np.frombuffer(b"".join(cast(list[bytes], rows)), VALUE).reshape(len(rows), width)
    parts: Sequence[Any] = rows
    if bytes in forms:
        parts = [row if isinstance(row, Sparse) else _sparsified(row) for row in rows]
    values = [part.values for part in parts]
    ends = (np.cumsum([0, *map(len, values)]) // VALUE.itemsize).astype(np.int32)
    indices = np.frombuffer(bytearray().join([part.indices for part in parts]), "<i4")
    data = np.frombuffer(bytearray().join(values), VALUE)
    return sparse.csr_array((data, indices, ends), shape=(len(rows), width))


def _sparsified(row: bytes) -> Sparse:
    values = np.frombuffer(row, VALUE)
    indices = np.flatnonzero(values)
    return Sparse(indices.astype(INDEX).tobytes(), values[indices].tobytes())


def faulty_rows(matrix: Rows) -> dict[int, Refusal]:
    """The rows that hold NaN, infinity, or an index that is repeated or out of range."""
    not_finite = Refusal(Cause.NOT_FINITE, "The features hold NaN or infinity.")
    if isinstance(matrix, np.ndarray):
        finite = np.isfinite(matrix)
        return {} if finite.all() else dict.fromkeys(np.flatnonzero(~finite.all(axis=1)).tolist(), not_finite)

    def rows_of(entries: np.ndarray) -> list[int]:
        return (np.searchsorted(matrix.indptr, np.flatnonzero(entries), side="right") - 1).tolist()

    width = matrix.shape[1]
    faults = dict.fromkeys(rows_of(~np.isfinite(matrix.data)), not_finite)
    if not matrix.has_canonical_format:
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        cells = np.sort(rows << 32 | matrix.indices.astype(np.uint32))
        repeated = Refusal(Cause.BAD_INDEX, "A feature index is repeated.")
        faults.update(dict.fromkeys(rows_of(cells[1:] == cells[:-1]), repeated))
    outside = Refusal(Cause.BAD_INDEX, f"A feature index is past the model's {width} features.")
    faults.update(dict.fromkeys(rows_of((matrix.indices >= width) | (matrix.indices < 0)), outside))
    return faults


def row_bytes(matrix: np.ndarray) -> list[bytes]:
    """Each row as little-endian float32 bytes."""
    matrix = np.ascontiguousarray(matrix, VALUE)
    return matrix.view(f"V{matrix.shape[1] * VALUE.itemsize}").ravel().tolist()


def dense_start(width: int) -> msgspec.Raw:
    """What MessagePack puts before a dense row. It stands in for one that follows as a value's tail."""
    size = width * VALUE.itemsize
    return msgspec.Raw(msgspec.msgpack.encode(bytes(size))[:-size])


def to_rows(matrix: Rows, with_width: bool = False) -> list[bytes] | list[Sparse]:
    if isinstance(matrix, np.ndarray):
        return row_bytes(matrix)
    indices, values = matrix.indices.astype(INDEX).tobytes(), matrix.data.astype(VALUE).tobytes()
    ends = (matrix.indptr.astype(np.int64) * VALUE.itemsize).tolist()
    width = matrix.shape[1] if with_width else None
    return [Sparse(indices[start:end], values[start:end], width) for start, end in pairwise(ends)]


def float32_rows(features: Any) -> Rows:
    """A user's matrix, of any real type, as it goes on the wire."""
    matrix = real_matrix(features)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"The features have the shape {matrix.shape}; give a row for each entity.")
    if isinstance(matrix, np.ndarray) and matrix.dtype == VALUE:
        return matrix
    with np.errstate(over="ignore"):
        matrix = matrix.astype(VALUE)
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        matrix.sum_duplicates()
    return matrix
