"""Where the link partners of each community live."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from snapstream.model.ranking import best_first
from snapstream.model.rows import Rows, dense

_DENSE_TABLE_UP_TO = 4_000_000  # Cells. A dense table is several times quicker to mix.


class Blend(NamedTuple):
    """The few communities that each row may belong to, and its probability of each."""

    communities: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Links:
    """A kind of link is a relation and a direction: 2 x the relation's index, plus 1 if inverse."""

    rates: np.ndarray
    """Communities x kinds: how many links of that kind a member has."""
    table: sparse.csr_array
    """Row kind x K + c: the links from a member of c to each community, over that community's share."""
    background: np.ndarray
    """Kinds x communities: a little of the same for any entity, which ranks what the table leaves out."""

    def likeliest_kinds(self, blend: Blend, count: int) -> np.ndarray:
        return best_first(_weighted_sums(self.rates, blend.communities, blend.weights), count)

    def partner_scores(self, blend: Blend, kinds: np.ndarray) -> np.ndarray:
        """For each row and each of its kinds in turn: the partners to expect of a community, for its cost."""
        table_rows = kinds[:, :, None] * len(self.rates) + blend.communities[:, None, :]
        weights = blend.weights.repeat(kinds.shape[1], axis=0)
        scores = _weighted_sums(self._quick_table, table_rows.reshape(weights.shape), weights)
        scores += self.background.take(kinds.ravel(), axis=0)
        return scores

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether each kind had any edge."""
        return self.rates.max(axis=0) > 0

    @cached_property
    def _quick_table(self) -> Rows:
        small = self.table.shape[0] * self.table.shape[1] <= _DENSE_TABLE_UP_TO
        return self.table.toarray() if small else self.table


def _weighted_sums(table: Rows, picks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of `picks`, the weighted sum of those rows of the table."""
    starts = np.arange(0, picks.size + 1, picks.shape[1], dtype=np.int32)
    mixture = sparse.csr_array((weights.ravel(), picks.ravel(), starts), shape=(len(picks), table.shape[0]))
    return dense(mixture @ table)
