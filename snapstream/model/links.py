"""Where the link partners of each community live."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Links:
    """A kind of link is a relation and a direction: 2 x the relation's index, plus 1 if inverse."""

    rates: np.ndarray
    """Communities x kinds: how often a member has that kind of link."""
    table: sparse.csr_array
    """Row kind x K + c: how the partners of community c's members spread over the communities."""
    background: np.ndarray
    """Kinds x communities: the same for any entity, which ranks what the sparse table leaves out."""

    def partners(self, odds: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        count = odds.shape[1]
        scores = self.background[kinds]
        for kind in np.unique(kinds):
            rows = kinds == kind
            scores[rows] += odds[rows] @ self.table[kind * count : (kind + 1) * count]
        return scores
