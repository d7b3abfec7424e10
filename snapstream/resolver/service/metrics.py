"""The resolver's own metrics."""

from prometheus_client import Counter, Gauge, Histogram

DELAY = Histogram(
    "snapstream_resolve_seconds",
    "From an arrival's time on `entities` until it is decided.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)
WAITING = Gauge("snapstream_resolver_waiting_records", "Arrivals whose matches are not all there yet.")
UNLEARNT = Gauge("snapstream_resolver_unlearnt_changes", "Changes since the weights were last learnt.")
LEARNING = Gauge("snapstream_resolver_learning", "1 while a round of learning is due or running.")
ROUNDS = Counter("snapstream_resolver_rounds", "Rounds of learning.", ["outcome"])
ROUND_SECONDS = Gauge("snapstream_resolver_round_seconds", "The CPU time of the last round of learning.")

for _outcome in ("done", "failed"):
    ROUNDS.labels(_outcome)
