"""Checking what a teacher hands over, and putting it into the form that distillation takes."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from snapstream.errors import InputError
from snapstream.model.rows import chunks
from trainer.numerics.k_means import k_means
from trainer.numerics.rows import CHUNK, sample_rows
from trainer.teachers.interface import Lesson

_MOST_DIMENSIONS = 128


def embeddings_of(lesson: Lesson, entities: int, rng: np.random.Generator) -> np.ndarray:
    """A float32 copy: centred, of unit mean square length, and cut to its main axes if it is very wide."""
    if not isinstance(lesson, Lesson):
        raise InputError(f"The teacher returned a {type(lesson).__name__}; have it return a trainer.Lesson.")
    given = np.asarray(lesson.embeddings)
    if given.ndim != 2 or len(given) != entities or not given.size or given.dtype.kind not in "biuf":
        raise InputError(
            f"The teacher's embeddings are {given.dtype} values of shape {given.shape}; "
            f"have it return a row of numbers for each of the {entities:,} entities."
        )
    extent = np.abs([float(given.min()), float(given.max())]).max()
    if not np.isfinite(extent):
        raise InputError("The teacher's embeddings hold NaN or infinity; have it return finite numbers.")
    sample = given[sample_rows(entities, 20_000, rng)] / (extent or 1)
    centre = sample.mean(axis=0)
    sample -= centre
    wide = given.shape[1] > _MOST_DIMENSIONS
    axes = randomized_svd(sample, _MOST_DIMENSIONS, random_state=0)[2].T if wide else np.eye(given.shape[1])
    axes /= np.sqrt(np.square(sample @ axes).sum(axis=1).mean()) or 1
    embeddings = np.empty((entities, axes.shape[1]), np.float32)
    for span, part in chunks(given, CHUNK):
        embeddings[span] = (part / (extent or 1) - centre) @ axes
    return embeddings


def communities_of(
    lesson: Lesson, embeddings: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The teacher's own communities, or else those of k-means."""
    if lesson.communities is None:
        return k_means(embeddings, count, rng).astype(np.int32)
    given = np.asarray(lesson.communities)
    if (
        given.shape != (len(embeddings),)
        or given.dtype.kind not in "iu"
        or not 0 <= given.min() <= given.max() < count
    ):
        raise InputError(
            "The teacher's communities do not fit the graph; have it return an integer from 0 to "
            f"{count - 1} for each of the {len(embeddings):,} entities."
        )
    return given.astype(np.int32)
