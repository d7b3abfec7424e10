"""A pair among its records' other candidates."""

from dataclasses import dataclass

import numpy as np

from snapstream.resolver.candidates import NEAREST
from snapstream.resolver.sparse_rows import best_first, ranks_at_ends, ranks_within

_RIVAL_WEIGHT = 1.5  # Above 1, so that neither of two equal rivals comes close to even odds.
_ROUNDS = 5


@dataclass(frozen=True)
class Ranking:
    """Candidates in groups, such as all that one record has in one source."""

    groups: np.ndarray
    ranks: np.ndarray
    best: np.ndarray  # Groups x 3: the highest similarities, or 0.

    @classmethod
    def of(cls, groups: np.ndarray, similarity: np.ndarray) -> "Ranking":
        order = best_first(groups, similarity)
        ranks = np.empty(len(order), np.int64)
        ranks[order] = ranks_within(groups[order])
        best = np.zeros((groups.max(initial=0) + 1, 3), np.float32)
        best[groups[ranks < 3], ranks[ranks < 3]] = similarity[ranks < 3]
        return cls(groups, ranks, best)

    @property
    def rival(self) -> np.ndarray:
        """For each candidate, the similarity of the best other one in its group."""
        return self.best[self.groups, (self.ranks == 0).astype(int)]


def rival_groups(a: np.ndarray, b: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """2 x pairs: for each end, one number for its record together with the other end's source."""
    keys = np.array([a, b]) * (sources.max(initial=0) + 1) + sources[np.array([b, a])]
    return np.unique(keys, return_inverse=True)[1].reshape(2, -1)


def crowd_similarity(
    count: int, a: np.ndarray, b: np.ndarray, cosine: np.ndarray, rank: int = NEAREST
) -> np.ndarray:
    """Each record's cosine with its neighbour of that rank, its last if it has nearly as many, or 0."""
    sizes = np.bincount(a, minlength=count) + np.bincount(b, minlength=count)
    wanted = np.where(sizes >= 0.4 * rank, np.minimum(sizes, rank) - 1, -1).astype(np.int32)
    crowd = np.zeros(count, np.float32)
    for ends, ranks in zip((a, b), ranks_at_ends(a, b, cosine, np.zeros(count, int)), strict=True):
        chosen = np.flatnonzero(ranks == wanted[ends])
        crowd[ends[chosen]] = cosine[chosen]
    return crowd


def after_competition(
    log_odds: np.ndarray, groups: np.ndarray, competing: np.ndarray, claimed: np.ndarray | None = None
) -> np.ndarray:
    """The log-odds, given that one pair at most is true in each group, by belief propagation.

    `groups` and `competing` are 2 x pairs. `claimed` holds each group's odds from pairs that are not given.
    """
    if not competing.any():
        return log_odds
    claimed = np.zeros(groups.max() + 1) if claimed is None else claimed
    odds, shares = np.exp(np.clip(log_odds, -30, 25)), np.ones(groups.shape)
    for _ in range(_ROUNDS):
        offers = odds * shares[::-1]
        totals = np.bincount(groups.ravel(), offers.ravel(), len(claimed)) + claimed
        shares = 1 / (1 + _RIVAL_WEIGHT * competing * np.maximum(totals[groups] - offers, 0))
    return np.minimum(log_odds, 25) + np.log(shares).sum(axis=0)
