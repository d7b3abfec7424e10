"""The projector: scaled features to an embedding, and an embedding to a score for each community."""

from dataclasses import dataclass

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
        hidden = len(self.second)
        both = scaled @ self.first
        both += self.first_bias
        active = np.maximum(both[:, :hidden], 0)
        embedding = active @ self.second
        embedding += both[:, hidden:]
        return embedding

    def score(self, embedding: np.ndarray) -> np.ndarray:
        """The log-probability of each community, up to a constant for the row."""
        scores = embedding @ self.centroids
        scores += self.offsets
        return scores
