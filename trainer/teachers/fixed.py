"""A teacher for embeddings that were computed elsewhere."""

from typing import Any

import numpy as np

from snapstream.errors import InputError
from trainer.graph.graph import Graph
from trainer.teachers.interface import Lesson


class FixedEmbeddings:
    """Hands over the given embeddings, a row for each entity, and leaves the communities to k-means."""

    def __init__(self, embeddings: Any) -> None:
        given = np.asarray(embeddings)
        if given.ndim != 2 or given.size == 0 or given.dtype.kind not in "biuf":
            raise InputError(
                f"The teacher embeddings are {given.dtype} values of shape {given.shape}; "
                "give a matrix of numbers with a row for each entity."
            )
        with np.errstate(over="ignore"):
            self._embeddings = given.astype(np.float32)
        if not np.isfinite(self._embeddings).all():
            raise InputError("The teacher embeddings hold NaN or infinite values; replace them with numbers.")

    def teach(self, graph: Graph, communities: int, seed: int) -> Lesson:
        if len(self._embeddings) != len(graph):
            raise InputError(
                f"The teacher embeddings have {len(self._embeddings):,} rows and the graph has "
                f"{len(graph):,} entities; give a row for each entity, in the graph's order."
            )
        return Lesson(self._embeddings.copy())
