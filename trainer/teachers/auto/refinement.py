"""Damped EM over the evidence of features, sizes and edges."""

from dataclasses import dataclass

import numpy as np

from trainer.teachers.auto.arrays import TINY, softmax
from trainer.teachers.auto.channels import Channel
from trainer.teachers.auto.evidence import Position, Words, link_scores, link_trust

_ANCHOR_WEIGHT = 0.3
_TRUST_EVERY = 4


@dataclass(frozen=True)
class Refiner:
    own: Words | Position
    sizes: Position
    channels: list[Channel]

    def refine(
        self, beliefs: np.ndarray, anchor: np.ndarray, rounds: int, leaning: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Better beliefs, and each channel's gain. `leaning` is added to every round's scores."""
        position = Position(anchor)
        trusts, gains = np.zeros((2, len(self.channels)), dtype=np.float32)
        for step in range(rounds):
            prior = np.log(beliefs.mean(axis=0) + TINY)
            own = self.own.score(beliefs)
            scores = own + _ANCHOR_WEIGHT * position.score(beliefs) + self.sizes.score(beliefs)
            for index, channel in enumerate(self.channels):
                links = link_scores(channel, beliefs)
                if step % _TRUST_EVERY == 0:
                    trusts[index], gains[index] = link_trust(links, own[channel.rows], prior)
                scores[channel.rows] += trusts[index] * links
            beliefs = np.ascontiguousarray((beliefs + softmax(scores + prior + leaning)) / 2)
        return beliefs, gains
