"""The steps of the `auto` teacher, in order. docs/method.md explains them."""

from typing import Any

import numpy as np

from snapstream.errors import InputError
from snapstream.progress import track
from trainer.graph.graph import Graph
from trainer.numerics.k_means import k_means
from trainer.numerics.rows import membership
from trainer.teachers.auto.arrays import softmax
from trainer.teachers.auto.guide import Guide, split_types
from trainer.teachers.auto.partitions import consensus, fill_empty, spectral_points
from trainer.teachers.auto.study import Study
from trainer.teachers.auto.voting import vote
from trainer.teachers.interface import Lesson, are_fine

# How many feature components a start reads, and whether it is spectral. Large graphs get the first few.
_STARTS = ((128, False), (128, True), (96, False), (96, True), (64, False), (64, True))
_CELLS_FOR_MORE_STARTS = 12_000_000
_CELLS_A_CHANNEL = 20_000  # Even the smallest costs this much time, in Python's overhead.
_MOST_FOR_BELIEFS = 128
"""Communities. EM's work grows with the square of their number, so more are found by votes."""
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
        if self._guide:
            found, gains = _guided(study, communities, self._guide)
        else:
            found, gains = _unguided(study, communities)
        weights = dict.fromkeys(graph.relations, 0.0)
        for channel, gain in zip(study.channels, gains, strict=True):
            weights[channel.relation] += float(gain / (gains.sum() or 1))
        points = study.points(communities)
        return Lesson(points, fill_empty(found, points, communities), weights)


def _unguided(study: Study, count: int) -> Outcome:
    own = study.features.vectors
    if study.features.words is not None and not study.channels and are_fine(count, len(own)):
        # Without edges there is nothing to weigh, and settling improves fine communities more than EM does.
        return k_means(own, count, study.rng), np.zeros(0)
    if count > _MOST_FOR_BELIEFS:
        start = k_means(study.points(count), count, study.rng)
        return vote(own, study.channels, start, count, free=np.ones(len(own), dtype=bool))
    runs = []
    work = study.cells(count) + _CELLS_A_CHANNEL * len(study.channels)
    starts = _STARTS[: 1 + _CELLS_FOR_MORE_STARTS // work]
    for width, spectral in track(starts, "Finding communities", len(starts)):
        points = study.points(count, width)
        cut = (
            spectral_points(study.shape(count, width), count, study.copies, study.rng) if spectral else points
        )
        start = membership(k_means(cut, count, study.rng), count).toarray()
        runs.append(study.refiner.refine(start, points, _ROUNDS))
    return consensus([beliefs for beliefs, _ in runs]).argmax(axis=1), np.mean([gain for _, gain in runs], 0)


def _guided(study: Study, count: int, guide: Guide) -> Outcome:
    # A few spare communities are more likely meant for rare types than for halves of common ones.
    divide = count >= 2 * guide.count
    if count > guide.count:
        guide = guide.with_unseen_types(_unguided(study, count)[0], count - guide.count)
    types, gains = _spread_types(study, guide)
    return split_types(types, study.points(count), count, study.rng) if divide else types, gains


def _spread_types(study: Study, guide: Guide) -> Outcome:
    own, points = study.features.vectors, study.points(guide.count)
    coarse = study.with_sizes(study.features.level(own[:, : 2 * guide.count]))
    leaning = guide.leaning([own, coarse, points], study.rng)
    if guide.count > _MOST_FOR_BELIEFS:
        return vote(own, study.channels, leaning.argmax(axis=1), guide.count, guide.free)
    beliefs, gains = study.refiner.refine(softmax(leaning), points, _GUIDED_ROUNDS, _GUIDE_WEIGHT * leaning)
    return beliefs.argmax(axis=1), gains
