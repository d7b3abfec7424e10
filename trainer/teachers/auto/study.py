"""One graph, read once into what all the steps need."""

from functools import cached_property

import numpy as np

from trainer.graph.graph import Graph
from trainer.teachers.auto.arrays import principal_axes, sample
from trainer.teachers.auto.channels import read_channels
from trainer.teachers.auto.context import Context
from trainer.teachers.auto.evidence import Position, Words
from trainer.teachers.auto.features import read_features
from trainer.teachers.auto.refinement import Refiner
from trainer.teachers.auto.ridge import fit_ridge

# Past this, the regression's copies of the vectors would take gigabytes.
_MOST_ENTITIES_IN_CONTEXT = 300_000
_SIZE_WEIGHT = 0.6
_TELLING = 0.02
_SAMPLE = 8_192


class Study:
    def __init__(self, graph: Graph, rng: np.random.Generator) -> None:
        self.is_huge = len(graph) > _MOST_ENTITIES_IN_CONTEXT
        self.features = read_features(graph.features, rng, with_words=not self.is_huge)
        self.channels = read_channels(graph, rng)
        self.rng = rng
        self._context = Context([] if self.is_huge else self.channels, len(graph), self.features.level)

    def cells(self, count: int) -> int:
        """The work in a round of EM: a score for each community, from each entity and channel of it."""
        return count * (len(self.features.vectors) + sum(len(channel.rows) for channel in self.channels))

    def blended(self, width: int) -> np.ndarray:
        """Each entity's first feature components, with what its edges say of them."""
        own = self.features.vectors
        return self._context.blend(
            own if width >= own.shape[1] else self.features.level(own[:, :width]), self.rng
        )

    def with_sizes(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([points, self.sizes * (_SIZE_WEIGHT / max(1, self.sizes.shape[1]) ** 0.5)])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Standardised logs of each entity's degrees and number of words, which unit vectors have lost.

        A size that the features do not foretell at all is likely to be chance, and is left out.
        """
        counts, words = self._context.degrees, self.features.words
        logs = np.log1p(counts if words is None else np.column_stack([counts, np.diff(words.indptr)]))
        logs = ((logs - logs.mean(axis=0)) / (logs.std(axis=0) + 1e-3)).astype(np.float32)
        rows = sample(len(logs), _SAMPLE, self.rng)
        vectors = self.features.vectors[rows]
        telling = [log.any() and fit_ridge(vectors, log)[1] > _TELLING for log in logs[rows].T]
        return logs * np.array(telling, dtype=bool)

    @cached_property
    def refiner(self) -> Refiner:
        vectors, words = self.features.vectors, self.features.words
        # Whitened, or sizes that rise together would count several times.
        variances, axes = principal_axes(self.sizes)
        sizes = Position(self.sizes @ axes / np.sqrt(variances + 0.05))
        return Refiner(Position(vectors) if words is None else Words(words), sizes, self.channels)
