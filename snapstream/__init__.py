"""Route new knowledge-graph entities to their communities, from features alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from snapstream.errors import SnapstreamError

if TYPE_CHECKING:
    from snapstream.model import Model

# Imported on first use, so that `snapstream --help` loads neither numpy nor a Kafka client.
_HOMES = {"Model": "snapstream.model"}
__all__ = ["Model", "SnapstreamError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
