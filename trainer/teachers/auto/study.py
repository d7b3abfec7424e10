"""One graph, read once into what all the steps need."""

from functools import cached_property

import numpy as np
from sklearn.preprocessing import normalize

from snapstream.model.rows import chunks
from trainer.graph.graph import Graph
from trainer.numerics.rows import CHUNK, sample_rows
from trainer.teachers.auto.arrays import leading, principal_axes
from trainer.teachers.auto.channels import read_channels
from trainer.teachers.auto.context import Context
from trainer.teachers.auto.evidence import Position, Words
from trainer.teachers.auto.features import DIMENSIONS, read_features
from trainer.teachers.auto.refinement import Refiner
from trainer.teachers.auto.ridge import fit_ridge

_SIZE_WEIGHT = 0.6
# A size counts in full once this share of its variance is foretold.
_TELLING = 0.1
_SAMPLE = 8_192
_COPIES_SAMPLE, _NEAR_COPY = 100, 0.75


class Study:
    def __init__(self, graph: Graph, rng: np.random.Generator) -> None:
        self.features = read_features(graph.features, rng)
        self.channels = read_channels(graph, rng)
        self.rng = rng
        self._blends: dict[int, np.ndarray] = {}
        self._context = Context(self.channels, len(graph), self.features.level)

    def cells(self, count: int) -> int:
        """The work in a round of EM: a score for each community, from each entity and channel of it."""
        return count * (len(self.features.vectors) + sum(len(channel.rows) for channel in self.channels))

    def shape(self, count: int, width: int = DIMENSIONS) -> np.ndarray:
        """The first `width` feature components with what edges say of them, cut down to suit `count`."""
        own, level = self.features.vectors, self.features.level
        width = min(width, own.shape[1])
        if width not in self._blends:
            self._blends[width] = self._context.blend(level(own[:, :width]), self.rng)
        return level(leading(self._blends[width], 2 * count))

    def points(self, count: int, width: int = DIMENSIONS) -> np.ndarray:
        """Where each entity lies: its shape and its sizes."""
        return self.with_sizes(self.shape(count, width))

    def with_sizes(self, points: np.ndarray) -> np.ndarray:
        return np.hstack([points, self.sizes * (_SIZE_WEIGHT / max(1, self.sizes.shape[1]) ** 0.5)])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each entity's degrees and number of words, which unit vectors have lost.

        A size counts only as far as the other side foretells it: features a degree, and edges a length.
        """
        degrees, words = _standard_logs(self._context.degrees), self.features.words
        sizes = [self._foretold(degree[:, None], self.features.vectors) for degree in degrees.T]
        if words is not None and sizes:
            lengths = _standard_logs(np.diff(words.indptr)[:, None])
            sizes.append(self._foretold(lengths, np.hstack([degrees, *self._context.means(lengths)])))
        return np.hstack(sizes) if sizes else degrees

    def _foretold(self, size: np.ndarray, by: np.ndarray) -> np.ndarray:
        rows = sample_rows(len(size), _SAMPLE, self.rng)
        return size * min(1.0, fit_ridge(by[rows], size[rows]).explained / _TELLING)

    @cached_property
    def copies(self) -> float:
        """How many near copies of a usual entity the graph holds, itself included."""
        if self.features.words is None:
            return 1
        rows = normalize(self.features.words)
        some = rows[:: len(self.features.vectors) // _COPIES_SAMPLE + 1].toarray().T
        near = sum((part @ some > _NEAR_COPY).sum(axis=0) for _, part in chunks(rows, CHUNK))
        return max(1, float(np.median(near)))

    @cached_property
    def refiner(self) -> Refiner:
        vectors, words = self.features.vectors, self.features.words
        # Whitened, or sizes that rise together would count several times.
        variances, axes = principal_axes(self.sizes)
        sizes = Position(self.sizes @ axes / np.sqrt(variances + 0.05))
        return Refiner(
            Position(vectors) if words is None else Words(words, self.copies), sizes, self.channels
        )


def _standard_logs(counts: np.ndarray) -> np.ndarray:
    logs = np.log1p(counts)
    return ((logs - logs.mean(axis=0)) / (logs.std(axis=0) + 1e-3)).astype(np.float32)
