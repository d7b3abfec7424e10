"""Scoring pairs together, since the candidates of one record compete."""

from collections.abc import Sequence

import numpy as np

from snapstream.ragged import among
from snapstream.resolver.contexts import RIVAL
from snapstream.resolver.evidence import Evidence
from snapstream.resolver.record import SourceRecord
from snapstream.resolver.rivals import Ranking, after_competition
from snapstream.resolver.table import text_hash
from snapstream.resolver.weights import Weights


class Contest:
    """Pairs with their rivals: each other, and the `earlier` ones that the records at `owners` remember."""

    def __init__(
        self,
        records: Sequence[SourceRecord],
        evidence: Evidence,
        exclusive_sources: dict[str, bool],
        crowd: np.ndarray,
        owners: np.ndarray | None = None,
        earlier: np.ndarray | None = None,
    ) -> None:
        self.evidence = evidence
        owners = np.zeros(0, np.int64) if owners is None else owners
        earlier = np.zeros(0, RIVAL) if earlier is None else earlier
        ids = np.array([text_hash(record.id) for record in records], np.int64)
        sources = np.array([text_hash(record.source) for record in records], np.int64)
        distinct = np.array([record.distinct for record in records], bool)
        lone = np.array([exclusive_sources.get(record.source, record.distinct) for record in records], bool)

        a, b = evidence.a, evidence.b
        across = sources[a] != sources[b]
        self.exclusive = across & lone[a] & lone[b]
        self.leads = crowd[np.array([a, b])]
        self._rivalling = np.flatnonzero(self.exclusive | (across & (distinct[a] | distinct[b])))
        ends = np.array([a[self._rivalling], b[self._rivalling]])
        self._competing = distinct[ends[::-1]]
        own, other = ends.ravel(), ends[::-1].ravel()
        similarity = evidence.similarity[self._rivalling]

        self._rivals = np.zeros(len(own), RIVAL)
        self._rivals["record"], self._rivals["source"] = ids[other], sources[other]
        self._rivals["similarity"] = np.tile(similarity, 2)
        # A pair that is scored again is not its own rival.
        others = ~among(owners << 32 | earlier["record"], np.sort(own << 32 | ids[other]))
        self._rivals, self._owners = np.append(self._rivals, earlier[others]), np.append(own, owners[others])
        groups = np.unique(self._owners << 32 | self._rivals["source"], return_inverse=True)[1]
        self._ranking = Ranking.of(groups, self._rivals["similarity"])
        leads = similarity - self._ranking.rival[: len(own)].reshape(2, -1)
        self.leads[:, self.exclusive] = leads[:, self.exclusive[self._rivalling]]

    def log_odds(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Before competition and after it."""
        before = np.zeros(len(self.evidence))
        for scorer, chosen in ((weights.duplicates, ~self.exclusive), (weights.exclusive, self.exclusive)):
            if chosen.any():
                before[chosen] = scorer.log_odds(
                    self.evidence.where(chosen), self.leads.compress(chosen, axis=1)
                )
        groups, earlier = np.split(self._ranking.groups, [2 * len(self._rivalling)])
        odds = np.exp(np.minimum(self._rivals["log_odds"][len(groups) :], 25))
        claimed = np.bincount(earlier, odds, len(self._ranking.best))
        after = before.copy()
        after[self._rivalling] = after_competition(
            before[self._rivalling], groups.reshape(2, -1), self._competing, claimed
        )
        return before, after

    def best_rivals(self, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rivals worth remembering, with their owners first."""
        rivals, best = self._rivals.copy(), self._ranking.ranks < 2
        rivals["log_odds"][: 2 * len(self._rivalling)] = np.tile(log_odds[self._rivalling], 2)
        return self._owners[best], rivals[best]
