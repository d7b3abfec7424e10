"""Choosing each row's best communities until its budget is spent.

Every row gets the same allowance. A threshold on probability would spend what the arrivals' confidence
dictates, and miss the budget as soon as they differ from the entities that it was calibrated on.
"""

from numbers import Real

import numpy as np

from snapstream.errors import InputError

_SORT_WHOLE_UP_TO = 256  # In longer rows it pays to partition first.


def best_first(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` highest finite float32 scores, best first. Overwrites `scores`.

    The column replaces each score's last bits, since numpy sorts several times faster than it argsorts.
    """
    columns = scores.shape[1]
    mask = (1 << (columns - 1).bit_length()) - 1
    bits = scores.view(np.int32)
    bits &= ~mask
    bits |= np.arange(columns, dtype=np.int32)
    if columns > max(_SORT_WHOLE_UP_TO, count):
        scores.partition(columns - count, axis=1)
        scores = scores[:, -count:]
    scores.sort(axis=1)
    return bits[:, : -count - 1 : -1] & mask


def checked_budget(budget: float | None, default: float) -> float:
    if budget is None:
        return default
    if not isinstance(budget, Real) or not 0 <= budget <= 1:
        raise InputError(f"A budget is a share of the known entities, not {budget!r}; give one from 0 to 1.")
    return float(budget)


class Costs:
    """What a route to each community costs: its share of the known entities."""

    def __init__(self, sizes: np.ndarray) -> None:
        padded = sizes + 0.5  # An empty community may fill, so it is not free.
        shares = padded / padded.sum()
        self.shares = shares.astype(np.float32)
        self.log_shares = np.log(self.shares)
        rising = np.sort(shares)
        self._cheapest = rising.cumsum()
        # An arrival spends its allowance or its home's share, whichever is more. This is the mean of that.
        squares = rising**2
        self._allowances = np.append(rising, 1)
        self._spent = np.append(rising * self._cheapest + squares.sum() - squares.cumsum(), 1)

    def allowance_with_home(self, budget: float) -> float:
        """The allowance that meets the budget on average, given that large homes overdraw theirs."""
        return 1.0 if budget == 1 else float(np.interp(budget, self._spent, self._allowances, left=0))

    def reach(self, allowance: float) -> int:
        """The most communities that a row can take."""
        return min(int(self._cheapest.searchsorted(allowance)) + 1, len(self.shares))

    def affordable(self, ranked: np.ndarray, allowance: float, luck: np.ndarray) -> np.ndarray:
        """Which of its ranked communities each row takes: the first, then others while they fit.

        One that fits in part is taken if that part exceeds the row's `luck`, from 0 to 1, so that the
        allowance is met on average however large the communities are.
        """
        if allowance >= 1:
            return np.ones(ranked.shape, bool)
        costs = self.shares.take(ranked)
        spent = costs.cumsum(axis=1)
        costs *= 1 - luck[:, None]
        spent -= costs
        taken = spent < allowance
        taken[:, 0] = True
        return taken
