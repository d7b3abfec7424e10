"""A few known types, spread to all entities."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from snapstream.errors import InputError
from trainer.numerics.k_means import k_means
from trainer.numerics.rows import sample_rows, spans

_SAMPLE = 50_000


class Guide:
    def __init__(self, labels: Any) -> None:
        labels = np.asarray(labels)
        if labels.ndim != 1 or labels.dtype.kind not in "iu" or (labels < -1).any():
            raise InputError(
                "A guide must be a list of integers; give each entity a type from 0, or -1 if unknown."
            )
        self._labels = labels.astype(np.int64)
        self.known = np.flatnonzero(labels >= 0)
        self.free = labels < 0
        names, self.types = np.unique(labels[self.known], return_inverse=True)
        self.count = len(names)
        if self.count < 2:
            raise InputError("A guide needs two types or more to tell apart; label entities of another type.")

    def check(self, entities: int, communities: int) -> None:
        if len(self.free) != entities:
            raise InputError(
                f"The guide has {len(self.free):,} entries for {entities:,} entities; "
                "give one for each, and -1 where the type is unknown."
            )
        if communities < self.count:
            raise InputError(
                f"The guide has {self.count} types, which do not fit in {communities} communities; "
                f"ask for {self.count} or more."
            )

    def with_unseen_types(self, unguided: np.ndarray, most: int) -> "Guide":
        """Adds a type for each of these communities that holds far too few known entities for its size."""
        expected = np.bincount(unguided) * len(self.known) / len(unguided)
        shown = np.bincount(unguided[self.known], minlength=len(expected))
        unseen = np.flatnonzero((expected >= 5) & (shown < expected / 5))
        unseen = unseen[np.argsort(-expected[unseen], kind="stable")[:most]]
        added = self.free & np.isin(unguided, unseen)
        return Guide(np.where(added, self._labels.max() + 1 + unguided, self._labels))

    def leaning(self, views: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Log-odds of each type for each entity, by a classifier; certainty where the type is known."""

        def inputs(rows: np.ndarray | slice) -> np.ndarray:
            return np.hstack([view[rows] for view in views])

        some = sample_rows(len(self.known), _SAMPLE, rng)
        some = np.union1d(some, np.unique(self.types, return_index=True)[1])
        classifier = LogisticRegression(C=5, class_weight="balanced", max_iter=500).fit(
            inputs(self.known[some]), self.types[some]
        )
        odds = np.vstack(
            [
                classifier.predict_proba(inputs(span)).astype(np.float32)
                for span in spans(len(self.free), _SAMPLE)
            ]
        )
        np.log(odds.clip(1e-9, out=odds), out=odds)
        odds[self.known] = -1e9
        odds[self.known, self.types] = 0
        return odds


def split_types(types: np.ndarray, points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Cuts the types into `count` communities of like size, so that no community holds two types."""
    sizes = np.bincount(types)
    parts = np.ones(len(sizes), dtype=int)
    for _ in range(count - len(sizes)):
        parts[np.argmax(sizes / parts)] += 1
    communities = np.empty_like(types)
    for kind, first in enumerate(np.cumsum(parts) - parts):
        members = np.flatnonzero(types == kind)
        communities[members] = first + k_means(points[members], parts[kind], rng)
    return communities
