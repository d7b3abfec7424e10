"""The steps of the `auto` teacher, in order. docs/method.md explains them."""

from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.progress import track
from trainer.graph.graph import Graph
from trainer.teachers.auto.arrays import leading, one_hot, softmax
from trainer.teachers.auto.features import DIMENSIONS
from trainer.teachers.auto.guide import Guide, split_types
from trainer.teachers.auto.partitions import consensus, fill_empty, k_means, spectral_points
from trainer.teachers.auto.study import Study
from trainer.teachers.auto.voting import vote
from trainer.teachers.interface import Lesson

# How many feature components a start reads, and whether it is spectral. Large graphs get the first few.
_STARTS = ((128, False), (128, True), (64, False), (64, True), (32, False), (32, True))
_CELLS_FOR_ALL_STARTS = 12_000_000
_MOST_CELLS = 40_000_000
_ROUNDS = 10
_GUIDED_ROUNDS = 2
_GUIDE_WEIGHT = 3

Outcome = tuple[np.ndarray, np.ndarray]
"""Each entity's community, and each channel's gain."""


class AutoTeacher:
    """Finds communities from features and edges, and learns for itself which relations to believe, and how.

    `guide` holds a type for each entity, or -1 where it is unknown. No community then holds two known types.
    """

    def __init__(self, guide: Any = None) -> None:
        self._guide = None if guide is None else Guide(guide)

    def teach(self, graph: Graph, communities: int, seed: int) -> Lesson:
        if not 1 <= communities <= len(graph):
            raise InputError(
                f"The graph cannot form {communities:,} communities; ask for 1 to {len(graph):,}."
            )
        if self._guide:
            self._guide.check(len(graph), communities)
        study = Study(graph, np.random.default_rng(seed))
        blended = study.blended(DIMENSIONS)
        points = _points(study, blended, communities)
        if self._guide:
            types, gains = _guided(study, _points(study, blended, self._guide.count), self._guide)
            found = split_types(types, points, communities, study.rng)
        else:
            found, gains = _unguided(study, points, communities)
        weights = dict.fromkeys(graph.relations, 0.0)
        for channel, gain in zip(study.channels, gains, strict=True):
            weights[channel.relation] += float(gain / (gains.sum() or 1))
        return Lesson(points, fill_empty(found.astype(np.int64), points, communities), weights)


def _points(study: Study, blended: np.ndarray, count: int) -> np.ndarray:
    if study.is_huge:
        return blended
    return study.with_sizes(study.features.level(leading(blended, 2 * count)))


def _fits_in_beliefs(study: Study, count: int) -> bool:
    return not study.is_huge and study.cells(count) <= _MOST_CELLS


def _unguided(study: Study, points: np.ndarray, count: int) -> Outcome:
    if not _fits_in_beliefs(study, count):
        start = k_means(points, count, study.rng)
        return vote(study.features.vectors, study.channels, start, count, np.ones(len(points), dtype=bool))
    widest = study.features.vectors.shape[1]
    anchors, runs = {widest: points}, []
    for width, spectral in track(
        _STARTS[: 1 + _CELLS_FOR_ALL_STARTS // study.cells(count)], "Finding communities"
    ):
        width = min(width, widest)
        if width not in anchors:
            anchors[width] = _points(study, study.blended(width), count)
        anchor = anchors[width]
        shape = anchor[:, : anchor.shape[1] - study.sizes.shape[1]]
        start = k_means(spectral_points(shape, count, study.rng) if spectral else anchor, count, study.rng)
        runs.append(study.refiner.refine(one_hot(start, count).toarray(), anchor, _ROUNDS))
    beliefs, gains = zip(*runs, strict=True)
    return consensus(beliefs).argmax(axis=1), np.mean(gains, axis=0)


def _guided(study: Study, points: np.ndarray, guide: Guide) -> Outcome:
    own = study.features.vectors
    coarse = study.with_sizes(study.features.level(own[:, : 2 * guide.count]))
    leaning = guide.leaning([own, coarse, points], study.rng)
    if not _fits_in_beliefs(study, guide.count):
        return vote(own, study.channels, leaning.argmax(axis=1), guide.count, guide.free)
    beliefs, gains = study.refiner.refine(softmax(leaning), points, _GUIDED_ROUNDS, _GUIDE_WEIGHT * leaning)
    return beliefs.argmax(axis=1), gains
