"""When a refresh is due, which kind, and why."""

import time
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from snapstream.model import Model
from trainer.communities.count import count_due
from trainer.projector.drift import DRIFT_THRESHOLD
from trainer.service.metrics import RefreshCause
from trainer.service.refresh import Kind
from trainer.service.store import Store

_SETTLED_SECONDS = 5
_LEAST_DRIFT_GROWTH = 0.02
_LEAST_HELD = 0.9
_MOST_SOURCES = 16
"""Beyond this many, one more changes the fields' weights too little to be worth a training."""
_FEW_CHANGES, _REST_SECONDS = 1000, 20
"""After a refresh, so few changes wait this long for the next: each costs seconds, however small."""
_FEW_TO_RESIZE = 100
_LEAST_FLOOD, _FLOOD_GROWTH = 5000, 50


@dataclass(frozen=True)
class Policy:
    """0 turns a trigger off. The first also stands for a change of size, and the second for a new source."""

    refresh_growth: float = 0
    retrain_growth: float = 0
    refresh_every: float = 0
    retrain_every: float = 0
    retrain_on_drift: bool = False


class Trigger(NamedTuple):
    kind: Kind
    cause: RefreshCause
    why: str


class Mark(NamedTuple):
    """The store as a refresh found it."""

    time: float
    entity_changes: int
    edge_changes: int
    entities: int
    edges: int


class Triggers:
    def __init__(self, store: Store, policy: Policy) -> None:
        self._store, self._policy = store, policy
        self._drifting = False
        self._tried_sources: set[str] = set()
        self._rested_at = self._rested_for_few_at = 0.0
        self._last_failed = False

    def mark(self, coming: int = 0) -> Mark:
        """`coming` entities have been learnt from but not routed yet, so their arrival is no growth."""
        store = self._store
        entity_changes, entities = store.changes("entity") + coming, store.count_live() + coming
        return Mark(time.time(), entity_changes, store.changes("edge"), entities, store.count_edges())

    def restart(self, kind: Kind, mark: Mark, after_drift: bool = False) -> None:
        """Growth and time count from this mark on; a full refresh stands for a light one too."""
        for each in {kind, "light"}:
            self._store.set_note(f"last {each}", mark)
        if kind == "full":
            self._drifting = after_drift

    def rest(self, kind: Kind, seconds_taken: float, has_failed: bool) -> None:
        """At most half the time goes to refreshes that nobody asked for."""
        self._rested_at = time.monotonic() + seconds_taken
        self._rested_for_few_at = time.monotonic() + _REST_SECONDS
        self._last_failed = has_failed
        if kind == "full" and has_failed:
            self._tried_sources.update(islice(self._store.unlearnt_sources(), 2 * _MOST_SOURCES))

    def _since(self, kind: Kind) -> tuple[float, float, int]:
        """Seconds, changes as a share of what there was, and their number."""
        if self._store.note(f"last {kind}") is None:
            self.restart("full", self.mark())
        then = Mark(*self._store.note(f"last {kind}"))
        entities = max(self._store.changes("entity") - then.entity_changes, 0)
        edges = abs(self._store.changes("edge") - then.edge_changes)
        growth = max(entities / max(then.entities, 1), edges / max(then.edges, then.entities, 1))
        return time.time() - then.time, growth, entities + edges

    def due(
        self, model: Model, entities: int, may_retrain: bool, drift: float, quiet_seconds: float
    ) -> Trigger | None:
        """`entities` counts the live ones. Unless `may_retrain`, only light refreshes come due."""
        changes, now = self._since("light")[2], time.monotonic()
        # A model that has learnt from more than ever reached the store would lose by a refresh.
        if not entities or self._store.changes("entity") < _LEAST_HELD * model.sizes.sum():
            return None
        if may_retrain and (trigger := self._new_source(model)):
            return trigger
        count = count_due(model, entities) if self._policy.refresh_growth and changes else None
        is_resting = now < self._rested_at or (changes < _FEW_CHANGES and now < self._rested_for_few_at)
        is_urgent = count and (changes >= _FEW_TO_RESIZE or not 0.5 < count / model.communities < 2)
        if is_resting and (self._last_failed or not is_urgent):
            return None
        if may_retrain and (trigger := self._drifted(drift, quiet_seconds) or self._aged("full")):
            return trigger
        if count:
            why = f"{entities:,} entities call for {count:,} communities, not {model.communities:,}"
            return Trigger("full" if may_retrain and self._policy.retrain_growth else "light", "size", why)
        return self._aged("light")

    def flood(self, model: Model) -> Trigger | None:
        """The work of matching grows with the square of a community's size, so this one cannot wait."""
        learnt, store = int(model.sizes.sum()), self._store
        least = max(_LEAST_FLOOD, _FLOOD_GROWTH * learnt)
        if (
            not self._policy.retrain_growth
            or self._last_failed
            or store.last_row() < least
            or store.count_live() < least
        ):
            return None
        return Trigger(
            "full", "flood", f"a bulk send dwarfs the {learnt:,} entities that the model learnt from"
        )

    def _new_source(self, model: Model) -> Trigger | None:
        if self._policy.retrain_growth and model.takes_records and len(model.sources) < _MOST_SOURCES:
            for source in self._store.unlearnt_sources():
                if source not in model.sources and source not in self._tried_sources:
                    return Trigger("full", "source", f"the model has seen no record of the source {source!r}")
        return None

    def _drifted(self, drift: float, quiet_seconds: float) -> Trigger | None:
        growth = self._since("full")[1]
        if self._policy.retrain_on_drift and drift > DRIFT_THRESHOLD and growth >= _LEAST_DRIFT_GROWTH:
            return Trigger("full", "drift", f"arrivals have drifted to {drift:.2f}, past {DRIFT_THRESHOLD:g}")
        if self._drifting and growth and quiet_seconds > _SETTLED_SECONDS:
            return Trigger("full", "growth", "more of the drifting stream came after the last training began")
        return None

    def _aged(self, kind: Kind) -> Trigger | None:
        policy, is_full = self._policy, kind == "full"
        seconds, growth, _ = self._since(kind)
        if 0 < (policy.retrain_growth if is_full else policy.refresh_growth) <= growth:
            return Trigger(kind, "growth", f"the graph has changed by {growth:.0%} since the last one")
        if 0 < (policy.retrain_every if is_full else policy.refresh_every) <= seconds and growth:
            return Trigger(kind, "timer", f"{seconds:.0f} s have passed since the last one")
        return None
