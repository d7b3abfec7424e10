"""One chunk of rows on its way through the model. Each step runs once, and only if it is asked for."""

from functools import cached_property

import numpy as np

from snapstream.model.links import Blend
from snapstream.model.parts import Parts
from snapstream.model.placement import Placement
from snapstream.model.ranking import Costs, best_first
from snapstream.model.rows import Rows

MAX_ER_ROUTES = 32
MAX_TARGETS = 8
_BLENDED = 6  # Link partners are predicted from this many of a row's likeliest communities.
_CLOSE = 0.9998  # A rival this likely, relative to the best, may win by float32 rounding alone.
_FIRST = 1e30
_NONE = np.empty(0, np.int32)


class ScoredRows:
    def __init__(self, parts: Parts, costs: Costs, rows: Rows) -> None:
        self._parts, self._costs = parts, costs
        self.embedding = parts.projector.embed(parts.scaling.apply(rows))
        scores = parts.projector.score(self.embedding)
        self._rows = np.arange(len(scores))
        self.home = scores.argmax(axis=1).astype(np.int32)
        self._best = scores[self._rows, self.home]
        scores -= self._best[:, None]
        self._log_odds = scores
        odds = np.exp(scores)
        self.confidence = 1 / np.einsum("ij->i", odds)
        close = odds > _CLOSE
        if np.count_nonzero(close) > len(close):
            self._break_ties(rows, np.flatnonzero(close.sum(axis=1) > 1))

    def place(self, er_budget: float, lp_budget: float) -> Placement:
        count = min(MAX_TARGETS, 2 * len(self._parts.relations))
        if count:
            kinds = self._parts.links.likeliest_kinds(self._blend, count)
            ranked, taken = self.lp_routes(kinds, lp_budget)
            seen = self._parts.links.seen.take(kinds)
            taken &= seen.reshape(-1, 1)
            counts = taken.sum(axis=1, dtype=np.int32).reshape(kinds.shape)
            targets = np.where(seen, kinds, -1), counts, ranked[taken]
        else:
            no_kinds = np.empty((len(self.home), 0), np.int32)
            targets = no_kinds, no_kinds, _NONE
        return Placement(self.embedding, self.home, self.confidence, *self.probes(er_budget), *targets)

    def probes(self, budget: float) -> tuple[np.ndarray, np.ndarray]:
        """The row and the community of each ER route besides home."""
        allowance = self._costs.allowance_with_home(budget) if budget else 0
        if not allowance:
            return _NONE, _NONE
        ranked = self._ranked[:, : self._costs.reach(allowance) + 1]
        taken = self._costs.affordable(ranked, allowance, self._luck)
        taken[:, 0] = False
        return taken.nonzero()[0].astype(np.int32), ranked[taken]

    def lp_routes(self, kinds: np.ndarray, budget: float) -> tuple[np.ndarray, np.ndarray]:
        """For each row and each of its kinds in turn: communities, best first, and which are taken."""
        if not budget:
            return self.home.repeat(kinds.shape[1])[:, None], np.ones((kinds.size, 1), bool)
        scores = self._parts.links.partner_scores(self._blend, kinds)
        ranked = best_first(scores, self._costs.reach(budget))
        return ranked, self._costs.affordable(ranked, budget, self._luck.repeat(kinds.shape[1]))

    def _break_ties(self, rows: Rows, tied: np.ndarray) -> None:
        """Rounding varies with the size of a batch, and an entity's home must not."""
        scaled = self._parts.scaling.apply(rows[tied], np.float64)
        self.home[tied] = self._parts.projector.score_precisely(scaled).argmax(axis=1)

    @cached_property
    def _ranked(self) -> np.ndarray:
        """Home, then the other communities in falling order of probability over size."""
        worth = self._log_odds - self._costs.log_shares
        worth[self._rows, self.home] = _FIRST
        return best_first(worth, min(MAX_ER_ROUTES, worth.shape[1]))

    @cached_property
    def _blend(self) -> Blend:
        communities = self._ranked[:, :_BLENDED]
        weights = np.exp(self._log_odds[self._rows[:, None], communities])
        weights /= np.einsum("ij->i", weights)[:, None]
        return Blend(communities, weights)

    @cached_property
    def _luck(self) -> np.ndarray:
        """Evenly spread from 0 to 1 over entities, yet always the same for the same features."""
        scaled = 4 * self._best
        return scaled - np.floor(scaled)
