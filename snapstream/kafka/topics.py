"""Our topics: the settings that they are made with, and those that we cannot do without."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from snapstream.wire.limits import MAX_BATCH_BYTES

_DAY_MS = 86_400_000
_ROOMY = {"max.message.bytes": "1048588"}


class Topic(NamedTuple):
    settings: dict[str, str]
    partitions: int | None = None
    """None: as many as the operator asks for."""


_WEEK = {**_ROOMY, "cleanup.policy": "delete", "retention.ms": str(7 * _DAY_MS)}
_COMPACT = {**_ROOMY, "cleanup.policy": "compact", "segment.ms": str(_DAY_MS)}

TOPICS = {
    "entities": Topic({**_WEEK, "retention.bytes": "-1", "message.timestamp.type": "LogAppendTime"}),
    "edges": Topic({**_WEEK, "retention.ms": "-1", "retention.bytes": "-1"}),
    "er": Topic(
        {
            **_COMPACT,
            "min.compaction.lag.ms": str(7 * _DAY_MS),
            "max.compaction.lag.ms": str(8 * _DAY_MS),
            "delete.retention.ms": str(7 * _DAY_MS),
        }
    ),
    "lp": Topic(_WEEK),
    "matches": Topic(_WEEK),
    "dlq": Topic({**_WEEK, "retention.ms": str(30 * _DAY_MS)}, partitions=1),
    "models": Topic({**_COMPACT, "segment.bytes": str(64 << 20), "min.compaction.lag.ms": "0"}, partitions=2),
}


class _Need(NamedTuple):
    setting: str
    holds: Callable[[str], bool]
    otherwise: str


def _exactly(setting: str, value: str, otherwise: str) -> _Need:
    return _Need(setting, value.__eq__, otherwise)


_FITS = _Need(
    "max.message.bytes", lambda size: int(size) >= MAX_BATCH_BYTES, "large records would be refused"
)
_UNCOMPACTED = _exactly("cleanup.policy", "delete", "compaction would drop records that are still needed")
_NEEDS = {
    "entities": [
        _exactly("message.timestamp.type", "LogAppendTime", "a producer's clock could undo an update")
    ],
    "edges": [
        _UNCOMPACTED,
        _exactly("retention.ms", "-1", "old edges would be erased"),
        _exactly("retention.bytes", "-1", "old edges would be erased"),
    ],
    "er": [
        _FITS,
        _exactly("cleanup.policy", "compact", "retention would erase the members"),
        _Need(
            "min.compaction.lag.ms",
            lambda lag: int(lag) > 0,
            "probes would be compacted before they are read",
        ),
    ],
    "lp": [_FITS],
    "matches": [_FITS, _UNCOMPACTED],
    "dlq": [_FITS, _UNCOMPACTED],
    "models": [_FITS, _exactly("cleanup.policy", "compact", "retention would erase the live model")],
}


def harmful_settings(name: str, settings: Mapping[str, str]) -> list[str]:
    """A clause for each setting of this topic that would lose data."""
    return [
        f"{need.setting}={settings[need.setting]}, so {need.otherwise} "
        f"(set it to {TOPICS[name].settings[need.setting]})"
        for need in _NEEDS[name]
        if not need.holds(settings[need.setting])
    ]
