"""When a refresh is due, which kind, and why."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from trainer.projector.drift import DRIFT_THRESHOLD
from trainer.service.store import Store

Kind = Literal["light", "full"]

_SETTLED_SECONDS = 5
_LEAST_DRIFT_GROWTH = 0.02


@dataclass(frozen=True)
class Policy:
    """0 turns a trigger off."""

    refresh_growth: float = 0
    retrain_growth: float = 0
    refresh_every: float = 0
    retrain_every: float = 0
    retrain_on_drift: bool = False


class Trigger(NamedTuple):
    kind: Kind
    cause: Literal["first", "command", "growth", "drift", "timer"]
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

    def mark(self) -> Mark:
        return Mark(
            time.time(), self._store.changes("entity"), self._store.changes("edge"), *self._store.size()
        )

    def restart(self, kind: Kind, mark: Mark, after_drift: bool = False) -> None:
        """Growth and time count from this mark on; a full refresh stands for a light one too."""
        for each in {kind, "light"}:
            self._store.set_note(f"last {each}", mark)
        if kind == "full":
            self._drifting = after_drift

    def _since(self, kind: Kind) -> tuple[float, float]:
        """Seconds, and changes as a share of what there was."""
        if self._store.note(f"last {kind}") is None:
            self.restart("full", self.mark())
        then = Mark(*self._store.note(f"last {kind}"))
        entities = (self._store.changes("entity") - then.entity_changes) / max(then.entities, 1)
        edges = abs(self._store.changes("edge") - then.edge_changes) / max(then.edges, then.entities, 1)
        return time.time() - then.time, max(entities, edges)

    def due(self, drift: float, quiet_seconds: float) -> Trigger | None:
        policy = self._policy
        _, growth = self._since("full")
        if policy.retrain_on_drift and drift > DRIFT_THRESHOLD and growth >= _LEAST_DRIFT_GROWTH:
            return Trigger("full", "drift", f"arrivals have drifted to {drift:.2f}, past {DRIFT_THRESHOLD:g}")
        if self._drifting and growth and quiet_seconds > _SETTLED_SECONDS:
            return Trigger("full", "growth", "more of the drifting stream came after the last training began")
        limits: list[tuple[Kind, float, float]] = [
            ("full", policy.retrain_growth, policy.retrain_every),
            ("light", policy.refresh_growth, policy.refresh_every),
        ]
        for kind, most_growth, most_seconds in limits:
            seconds, growth = self._since(kind)
            if 0 < most_growth <= growth:
                return Trigger(kind, "growth", f"the graph has changed by {growth:.0%} since the last one")
            if 0 < most_seconds <= seconds and growth:
                return Trigger(kind, "timer", f"{seconds:.0f} s have passed since the last one")
        return None
