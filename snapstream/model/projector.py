"""The projector: scaled features to an embedding, and an embedding to a score for each community."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from snapstream.model.rows import Rows


@dataclass(frozen=True, eq=False)
class Projector:
    """An MLP with one hidden layer and a linear path beside it, then a centroid for each community."""

    first: np.ndarray
    """Features x (hidden + dimensions): the hidden layer and the linear path, in one product."""
    first_bias: np.ndarray
    second: np.ndarray
    """Hidden x dimensions."""
    centroids: np.ndarray
    """Dimensions x communities."""
    offsets: np.ndarray
    """Added to each community's score. It stands for the centroid's own length, and holds the balance."""

    def embed(self, scaled: Rows) -> np.ndarray:
        both = scaled @ self.first
        both += self.first_bias
        # One pass over whole rows is quicker than a ReLU on a slice of them.
        np.maximum(both, self._floor, out=both)
        hidden = len(self.second)
        embedding = both[:, :hidden] @ self.second
        embedding += both[:, hidden:]
        return embedding

    def score(self, embedding: np.ndarray) -> np.ndarray:
        """The log-probability of each community, up to a constant for the row."""
        scores = embedding @ self.centroids
        scores += self.offsets
        return scores

    def score_precisely(self, scaled: Rows) -> np.ndarray:
        """Scores in the rows' own precision. Only the weights that sparse rows touch are widened to it."""
        if isinstance(scaled, np.ndarray):
            return self.score(self.embed(scaled))
        used = np.unique(scaled.indices)
        return replace(self, first=self.first[used]).score_precisely(scaled[:, used].toarray())

    @cached_property
    def _floor(self) -> np.ndarray:
        return np.where(np.arange(len(self.first_bias)) < len(self.second), 0, -np.inf).astype(np.float32)
