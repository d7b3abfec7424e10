"""Kinds of evidence: each fits its model to the beliefs, and scores every entity for every community.

Beliefs are probabilities, entities x communities. Scores are log-likelihoods of the same shape.
"""

import numpy as np
from scipy import sparse

from trainer.teachers.auto.arrays import TINY, softmax
from trainer.teachers.auto.channels import Channel

# Pseudo-counts of each word, shared out among the communities.
_WORD_PRIOR = 12.0
# Words are not independent witnesses: any number of them counts for at most this many.
_MOST_WORDS = 100
_TRUSTS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.5)
_TRUST_ROWS = 1_500


class Words:
    """A multinomial over words for each community."""

    def __init__(self, words: sparse.csr_array, copies: float) -> None:
        """So many entities say much the same, and together count as one witness."""
        self._words, self._copies = words, copies
        self._owners = np.repeat(np.arange(words.shape[0]), np.diff(words.indptr))
        self._lengths = words.sum(axis=1)
        self._damping = (1 / (1 + self._lengths / _MOST_WORDS))[:, None]

    def score(self, beliefs: np.ndarray) -> np.ndarray:
        words, rows = self._words, np.arange(len(beliefs))
        prior = _WORD_PRIOR / beliefs.shape[1]
        counts = words.T @ beliefs / self._copies + prior
        totals = counts.sum(axis=0)
        scores = words @ np.log(counts / totals)
        # An entity's rare words would hold it wherever it is, so its home is scored without them.
        homes = beliefs.argmax(axis=1)
        shares = beliefs[rows, homes]
        others = counts[words.indices, homes[self._owners]] - words.data * shares[self._owners]
        scores[rows, homes] = np.bincount(
            self._owners, words.data * np.log(others.clip(prior)), len(rows)
        ) - self._lengths * np.log((totals[homes] - shares * self._lengths).clip(prior))
        return scores * self._damping


class Position:
    """A round Gaussian for each community."""

    def __init__(self, points: np.ndarray) -> None:
        self._points = points
        self._squares = np.einsum("ij,ij->i", points, points)[:, None]
        self._scatter = points.T @ points

    def score(self, beliefs: np.ndarray) -> np.ndarray:
        sizes = beliefs.sum(axis=0) + TINY
        centres = beliefs.T @ self._points / sizes[:, None]
        distances = self._squares - 2 * self._points @ centres.T + np.square(centres).sum(axis=1)
        # The distance to the centre of the others, as for words.
        distances *= np.square((sizes + 1) / (sizes + 1 - beliefs))
        return distances / (-2 * spread(self._scatter, centres, sizes))


def spread(scatter: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> float:
    """The variance inside communities along a typical direction: above the mean, if a few dominate."""
    within = (scatter - (centres.T * sizes) @ centres) / sizes.sum()
    return float(np.square(within).sum() / max(np.trace(within), 1e-6)) + 1e-6


def link_scores(channel: Channel, beliefs: np.ndarray) -> np.ndarray:
    """For the channel's rows: a table of the communities that each community's neighbours are in."""
    votes = channel.votes @ beliefs
    ours = beliefs[channel.rows]
    table = ours.T @ votes
    overall = table.sum(axis=0) + 1e-6
    overall /= overall.sum()
    table += overall * len(table)
    scores = votes @ np.log(table / table.sum(axis=1, keepdims=True) / overall).T
    # An entity's home is scored without its own edges, as for words.
    rows, homes = np.arange(len(ours)), ours.argmax(axis=1)
    others = np.maximum(table[homes] - votes * ours[rows, homes, None], overall)
    others /= others.sum(axis=1, keepdims=True) * overall
    scores[rows, homes] = np.vecdot(votes, np.log(others))
    return scores


def link_trust(links: np.ndarray, own: np.ndarray, prior: np.ndarray) -> tuple[float, float]:
    """The weight at which link scores best foretell what the features alone say, and the gain in nats.

    Edges that merely echo the current beliefs foretell nothing, and get no weight.
    """
    some = slice(None, None, -(-len(links) // _TRUST_ROWS))
    by_features = softmax(own[some] + prior)
    gains = []
    for trust in _TRUSTS:
        by_links = softmax(trust * links[some] + prior)
        agreement = (by_features * by_links) @ (1 / by_links.mean(axis=0))
        gains.append(float(np.log(agreement + 1e-4).mean()))
    best = int(np.argmax(gains))
    return _TRUSTS[best], (gains[best] - gains[0]) * len(links)
