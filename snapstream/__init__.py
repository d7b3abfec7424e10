"""Route new knowledge-graph entities to their communities, from features alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from snapstream.errors import SnapstreamError

if TYPE_CHECKING:
    from snapstream.clients.er_consumer import ErConsumer
    from snapstream.clients.lp_consumer import LpConsumer
    from snapstream.clients.producer import Producer
    from snapstream.kafka.connection import Connection
    from snapstream.matching.arrival import best_matches
    from snapstream.model import Model
    from snapstream.resolver.offline import ResolvedTables, resolve
    from snapstream.resolver.record import Verdict
    from snapstream.wire.links import Link

# Imported on first use, so that `snapstream --help` loads neither numpy nor a Kafka client.
_HOMES = {
    "Connection": "snapstream.kafka.connection",
    "ErConsumer": "snapstream.clients.er_consumer",
    "Link": "snapstream.wire.links",
    "LpConsumer": "snapstream.clients.lp_consumer",
    "Model": "snapstream.model",
    "Producer": "snapstream.clients.producer",
    "ResolvedTables": "snapstream.resolver.offline",
    "Verdict": "snapstream.resolver.record",
    "resolve": "snapstream.resolver.offline",
    "best_matches": "snapstream.matching.arrival",
}
__all__ = [
    "Connection",
    "ErConsumer",
    "Link",
    "LpConsumer",
    "Model",
    "Producer",
    "ResolvedTables",
    "SnapstreamError",
    "Verdict",
    "best_matches",
    "resolve",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
