"""What a lookup answers, for the terminal, the page and the JSON API alike."""

from dataclasses import dataclass


@dataclass
class RecordView:
    id: str
    source: str
    entity: str | None
    """Null for the moment in which a new record waits for its matches."""
    title: str
    fields: dict[str, str]


@dataclass
class PairView:
    a: str
    b: str
    probability: float


@dataclass
class VerdictView:
    a: str
    b: str
    same: bool
    time: float
    overruled: bool
    """When it was given, the two records were resolved the other way."""


@dataclass
class EntityView:
    entity: str | None
    size: int
    offset: int
    records: list[RecordView]
    """One page of them. The lists below are about these."""
    pairs: list[PairView]
    near_misses: list[PairView]
    """The likeliest pairs with records of other entities."""
    verdicts: list[VerdictView]


@dataclass
class TermView:
    name: str
    log_odds: float
    note: str


@dataclass
class Why:
    a: RecordView
    b: RecordView
    together: bool
    reason: str
    verdict: bool | None
    probability: float
    threshold: float
    terms: list[TermView]
    """They add up to the log odds of the probability."""
