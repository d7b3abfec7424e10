"""What a teacher is given, and what it hands to the projector."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from trainer.graph.graph import Graph


@dataclass(frozen=True)
class Lesson:
    """What a teacher learned about each entity of a graph, in the graph's row order."""

    embeddings: np.ndarray
    """Entities x dimensions. Entities of one community lie close together."""
    communities: np.ndarray | None = None
    """An integer for each entity. Left out, k-means on the embeddings decides."""
    relation_weights: dict[str, float] = field(default_factory=dict)
    """How much each relation counted, for the training report."""


class Teacher(Protocol):
    """Any object with this method can be passed to `trainer.train` as `teacher=`."""

    def teach(self, graph: Graph, communities: int, seed: int) -> Lesson:
        """Learn that many communities. The same seed gives the same lesson, and the graph is not changed."""
        ...


def are_fine(count: int, entities: int) -> bool:
    """Many small communities, which bound a consumer's work, as against a few that stand for types."""
    return count > 20 or 2 * count**2 >= entities
