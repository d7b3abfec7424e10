"""A graph in memory: a feature row for each entity, and a sparse matrix for each relation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse


class Graph:
    def __init__(self, features: Any, relations: Mapping[str, Any] | None = None) -> None:
        self.features = (
            sparse.csr_array(features, dtype=np.float32)
            if sparse.issparse(features)
            else np.asarray(features, dtype=np.float32)
        )
        # Coordinates, since a row pointer for each of hundreds of relations would outweigh their edges.
        self.relations = {name: sparse.coo_array(edges) for name, edges in sorted((relations or {}).items())}

    def __len__(self) -> int:
        return int(self.features.shape[0])
