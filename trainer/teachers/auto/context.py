"""What an entity's edges say of its features, whether its neighbours are like it or not."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from trainer.numerics.rows import sample_rows, spans
from trainer.teachers.auto.arrays import TINY
from trainer.teachers.auto.channels import Channel, group_channels
from trainer.teachers.auto.ridge import fit_ridge

_SAMPLE = 16_384
_MOST_PREDICTORS = 768
# A prediction counts in full once it explains this share of the variance, on rows left out of its fit.
_CONVINCING = 0.01
_PASSES = 3
_FAINT = 0.05


class Context:
    """Predicts each entity's vector from the means of its neighbours' vectors, at one hop and at two."""

    def __init__(
        self, channels: list[Channel], total: int, level: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._level = level
        self._hops: list[sparse.csr_array] = []
        self._paths = []
        self.degrees = np.zeros((total, 0), dtype=np.float32)
        for group in group_channels(channels):
            first = len(self._hops)
            for pooled in group:
                self._hops.append(_averaging(pooled, total))
                rows = np.concatenate([channel.rows for channel in pooled])
                degrees = np.concatenate([channel.degrees for channel in pooled])
                self.degrees = np.column_stack([self.degrees, np.bincount(rows, degrees, total)])
            # Each walk of two hops in the group, with the chance that it ends where it began.
            self._paths += [
                (near, far, (self._hops[near] * self._hops[far].T).sum(axis=1)[:, None])
                for near in range(first, len(self._hops))
                for far in range(first, len(self._hops))
            ]

    def means(self, rows: np.ndarray) -> list[np.ndarray]:
        """The mean over each entity's neighbours, for each group of relations and direction."""
        return [hop @ rows for hop in self._hops]

    def blend(self, own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Own and predicted vectors, added. Each pass reads the last one's result, and so sees further."""
        blended = own
        for _ in range(_PASSES if self._hops else 0):
            width = min(_MOST_PREDICTORS, max(len(own), 192)) // (len(self._hops) + len(self._paths))
            # In steps, since each array is as large as the features, and this is where memory peaks.
            blended = np.ascontiguousarray(blended[:, :width])
            blended = self._predict(own, blended, rng)
            blended += own
            blended = self._level(blended)
        return blended

    def _predict(self, own: np.ndarray, heard: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means = self.means(heard)

        def predictors(rows: np.ndarray | slice) -> np.ndarray:
            # The walk out and back to oneself would hand the regression its answer.
            further = [
                self._hops[near][rows] @ means[far] - back[rows] * heard[rows]
                for near, far, back in self._paths
            ]
            return np.hstack([mean[rows] for mean in means] + further)

        rows = sample_rows(len(own), _SAMPLE, rng)
        seen, wanted = predictors(rows), own[rows]
        ridge = fit_ridge(seen, wanted)
        trust = min(1.0, ridge.explained / _CONVINCING)
        said, squares = np.empty_like(own), np.empty((len(own), 1), own.dtype)
        for span in spans(len(own), _SAMPLE):
            said[span] = ridge.predict(seen if len(rows) == len(own) else predictors(span))
            squares[span] = np.square(said[span]).sum(axis=1, keepdims=True)
        said *= trust
        # Near unit length, but a faint prediction stays faint: an isolated entity's is only the intercept.
        said /= np.sqrt(squares + _FAINT * squares.mean() + TINY)
        return said


def _averaging(channels: list[Channel], total: int) -> sparse.csr_array:
    """The square matrix that takes the mean over each entity's neighbours in these channels."""
    sources = np.concatenate([np.repeat(c.rows, np.diff(c.votes.indptr)) for c in channels])
    targets = np.concatenate([c.votes.indices for c in channels])
    weights = np.concatenate([c.votes.data for c in channels])
    return normalize(sparse.csr_array((weights, (sources, targets)), shape=(total, total)), "l1")
