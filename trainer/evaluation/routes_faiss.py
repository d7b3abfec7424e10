"""The baseline for routes: a FAISS inverted file by cosine, on tf-idf where the features are counts."""

import faiss
import numpy as np
from sklearn.preprocessing import normalize

from snapstream.model.rows import Rows, chunks, dense
from trainer.numerics.rows import CHUNK, sample_rows
from trainer.numerics.scaling import fit_scaling, mostly_zero


def nearest_cells(
    known: Rows, arrivals: Rows, cells: int, probes: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each known entity's cell, and each arrival's nearest cells in order."""
    # FAISS itself trains on no more than 256 rows a cell.
    sample = known[sample_rows(known.shape[0], 256 * cells, np.random.default_rng(seed))]
    scaling = fit_scaling(sample) if mostly_zero(sample) else None

    def vectors(rows: Rows) -> np.ndarray:
        return normalize(dense(scaling.apply(rows) if scaling else rows).astype(np.float32))

    def search(rows: Rows, count: int) -> np.ndarray:
        return np.concatenate([quantizer.search(vectors(part), count)[1] for _, part in chunks(rows, CHUNK)])

    quantizer = faiss.IndexFlatIP(known.shape[1])
    index = faiss.IndexIVFFlat(quantizer, known.shape[1], cells, faiss.METRIC_INNER_PRODUCT)
    index.cp.seed, index.cp.min_points_per_centroid = seed, 1
    index.train(vectors(sample))
    return search(known, 1)[:, 0], search(arrivals, probes)
