"""Each whole record as vectors of unit length, whose products are the records' similarities."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.resolver.frequencies import Frequencies, TokenCounts, rarities
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.sparse_rows import dots, reduce_rows, scrambled, unit_rows, with_values
from snapstream.resolver.table import WIDTH, ValueTable, text_hash

_PLENTY = 100.0


@dataclass(frozen=True)
class Profiles:
    trigrams: sparse.csr_array | np.ndarray  # Or the user's own vectors.
    words: sparse.csr_array | None
    digit_runs: sparse.csr_array | None
    information: np.ndarray  # Small for a record of a few common words, or one far emptier than most.

    def cosines(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.clip(dots(self.trigrams, a, b), 0, 1)


def of_fields(
    table: ValueTable, known: Frequencies, *, counting: bool = False
) -> tuple[Profiles, Frequencies]:
    """With `counting`, tokens are weighed by how common they are in this table, and the counts returned."""
    lengths = np.maximum(np.diff(table.trigrams.indptr), 1)
    # A long value is damped, and a short one counts as if it had a few trigrams.
    damping = np.sqrt(np.clip(lengths, 6, 24) / lengths)
    rows, values, scales, marks = ([np.zeros(0, int)] for _ in range(4))
    for name, column in table.columns.items():
        rows.append(column.rows)
        values.append(column.values)
        scales.append(np.full(len(column.rows), known.scales.get(name, 1)))
        marks.append(np.full(len(column.rows), text_hash(name) >> 1))
    row, value, scale, mark = map(np.concatenate, (rows, values, scales, marks))
    row, value = row.astype(np.int32), value.astype(np.int32)
    cells = sparse.csr_array((scale * damping[value], (row, value)), (table.count, len(lengths)), np.float32)

    # A value as short as "7" or "no" says something only together with its field.
    short = lengths[value] <= 4
    tagged = (scrambled(mark[short] << 32 | table.hashes[value[short]]) % WIDTH).astype(np.int32)
    tags = sparse.csr_array((1.5 * scale[short], (row[short], tagged)), (table.count, WIDTH), np.float32)
    sums = {
        "trigrams": cells @ with_values(table.trigrams, np.ones(table.trigrams.nnz)) + tags,
        "words": cells @ table.words,
        "digit_runs": cells @ table.digit_runs,
    }
    if counting:
        counts = {kind: TokenCounts.of(matrix.indices) for kind, matrix in sums.items()}
        known = msgspec.structs.replace(known, records=table.count, **counts)
    for kind, matrix in sums.items():
        matrix.sort_indices()
        matrix.data = np.minimum(matrix.data, 2.5) * rarities(matrix, getattr(known, kind), known.records)
    norms = np.sqrt(reduce_rows(np.add, sums["trigrams"], sums["trigrams"].data ** 2))
    if counting and norms.any():
        known = msgspec.structs.replace(known, usual_length=float(np.median(norms[norms > 0])))
    information = norms * np.minimum(norms / max(0.75 * known.usual_length, 1e-9), 1) ** 4
    trigrams, words, digit_runs = map(unit_rows, sums.values())
    return Profiles(trigrams, words, digit_runs, information), known


def of_vectors(
    records: Sequence[SourceRecord], known: Frequencies, *, counting: bool = False
) -> tuple[Profiles, Frequencies]:
    """Dense vectors are centred, since many kinds of embedding put everything close together."""
    vectors = [np.zeros(0) if record.vector is None else record.vector for record in records]
    matrix: sparse.csr_array | np.ndarray
    if any(record.indices is not None for record in records) or len(set(map(len, vectors))) > 1:
        columns = [
            np.arange(len(vector)) if record.indices is None else record.indices
            for record, vector in zip(records, vectors, strict=True)
        ]
        indices, starts = np.concatenate(columns).astype(np.int32), np.cumsum([0, *map(len, vectors)])
        values = np.concatenate(vectors).astype(np.float32)
        width = max(int(indices.max(initial=0)) + 1, len(known.centre))
        matrix = sparse.csr_array((values, indices, starts.astype(np.int32)), (len(records), width))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if len(known.centre):
            matrix = matrix.toarray()
    else:
        matrix = np.array(vectors, np.float32)
        if (counting or not len(known.centre)) and np.count_nonzero(matrix) < matrix.size / 4:
            matrix = sparse.csr_array(matrix)
    if not np.isfinite(matrix if isinstance(matrix, np.ndarray) else matrix.data).all():
        raise InputError("A vector holds NaN or an infinite number; replace it.")
    if not isinstance(matrix, np.ndarray):
        return Profiles(unit_rows(matrix), None, None, _PLENTY * (np.diff(matrix.indptr) > 0)), known

    filled = np.asarray(matrix.any(axis=1))
    matrix = _unit(matrix)
    if counting:
        centre = matrix.sum(axis=0) / np.float32(len(matrix) + 20)
        known = msgspec.structs.replace(known, records=len(matrix), centre=centre)
    if len(known.centre) == matrix.shape[1]:
        matrix = _unit(matrix - known.centre) * filled[:, None]
    return Profiles(matrix, None, None, _PLENTY * filled), known


def _unit(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)
