"""When to learn the weights again, and resolve all records with them."""

import msgspec

QUIET_SECONDS, ENDED_SECONDS = 1, 10
CHEAP_SECONDS = 120
"""A round that takes less CPU time than this is due after any change."""
_ENOUGH_CHANGED = 0.05
_FEWEST_AMID_STREAM = 200
_LONGEST_DELAY_SECONDS = 300
_TIME_SHARE, _BURST_SECONDS = 0.25, 60
_LONGEST_PAUSE_SECONDS = 3600


class Round(msgspec.Struct):
    change: int = 0
    """It covers the records up to this change."""
    records: int = 0
    seconds: float = 0
    settings: str = ""
    moved: int = 0
    ended: float = 0


class RoundSchedule:
    """`change` is the store's count of changes. A verdict or a new setting asks for a round."""

    def __init__(self, last: Round, now: float) -> None:
        self.last = last
        self._ended, self._failures = now, 0
        self._free_at = now - _BURST_SECONDS / _TIME_SHARE

    @property
    def _follows_every_change(self) -> bool:
        return self.last.seconds < CHEAP_SECONDS

    def is_sure_to_follow(self, change: int, covered: int) -> bool:
        """No round that covers so many changes has more records than that."""
        is_enough = change - covered > _ENOUGH_CHANGED * covered
        return not self._failures and (self._follows_every_change or is_enough)

    def is_due(self, change: int, is_asked_for: bool) -> bool:
        least = 0 if self._follows_every_change else _ENOUGH_CHANGED * self.last.records
        return is_asked_for or change - self.last.change > least

    def may_start(self, change: int, is_asked_for: bool, quiet_seconds: float, now: float) -> bool:
        """For a round that is due. Amid a stream it waits a while, unless the records have doubled."""
        changes = change - self.last.change
        has_doubled = changes >= max(_FEWEST_AMID_STREAM, self.last.records)
        has_waited = quiet_seconds >= QUIET_SECONDS or now - self._ended > _LONGEST_DELAY_SECONDS
        is_bulk = changes >= max(_FEWEST_AMID_STREAM, _ENOUGH_CHANGED * self.last.records)
        if is_bulk and quiet_seconds >= ENDED_SECONDS and not self._failures:
            return True  # Someone is waiting for it, and a pause would leave the time to no one.
        return now >= self._free_at and (is_asked_for or has_doubled or has_waited)

    def finish(self, done: Round, now: float) -> None:
        """Beyond a first burst, rounds keep to their share of the time."""
        self.last, self._ended, self._failures = done, now, 0
        began = now - done.seconds
        owed_from = min(max(self._free_at, began - _BURST_SECONDS / _TIME_SHARE), began)
        self._free_at = owed_from + done.seconds / _TIME_SHARE

    def fail(self, now: float) -> float:
        """Returns the pause before the next try."""
        self._failures += 1
        pause = min(4**self._failures, _LONGEST_PAUSE_SECONDS)
        self._free_at = now + pause
        return pause
