"""Our topics: the settings that they are made with, and those that we cannot do without."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from snapstream.wire.limits import MAX_BATCH_BYTES

log = logging.getLogger(__name__)

SAFE_REPLICAS = 3

_DAY_MS = 86_400_000
_ROOMY = {"max.message.bytes": "1048588"}


class Topic(NamedTuple):
    settings: dict[str, str]
    partitions: int | None = None
    """None: as many as the operator asks for."""


_WEEK = {**_ROOMY, "cleanup.policy": "delete", "retention.ms": str(7 * _DAY_MS)}
_COMPACT = {**_ROOMY, "cleanup.policy": "compact", "segment.ms": str(_DAY_MS)}
# The broker then unpacks a compressed batch, and refuses one that would fill its reader's memory.
_FOR_GOOD = {**_WEEK, "retention.ms": "-1", "retention.bytes": "-1", "compression.type": "uncompressed"}
_STATE = {**_COMPACT, "segment.bytes": str(64 << 20), "min.compaction.lag.ms": "0"}
_TABLE = {**_COMPACT, "max.compaction.lag.ms": str(7 * _DAY_MS), "delete.retention.ms": str(7 * _DAY_MS)}

TOPICS = {
    "entities": Topic({**_WEEK, "retention.bytes": "-1", "message.timestamp.type": "LogAppendTime"}),
    "edges": Topic(_FOR_GOOD),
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
    "resolved": Topic(_TABLE),
    "verdicts": Topic(_FOR_GOOD, partitions=1),
    "links": Topic(_TABLE),
    "graph": Topic(_STATE, partitions=1),
    "resolver": Topic(_STATE, partitions=1),
    "dlq": Topic({**_WEEK, "retention.ms": str(30 * _DAY_MS)}, partitions=1),
    "models": Topic(_STATE, partitions=2),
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
_KEPT = [
    _UNCOMPACTED,
    _exactly("retention.ms", "-1", "old records would be erased"),
    _exactly("retention.bytes", "-1", "old records would be erased"),
]
_NEEDS = {
    "entities": [
        _exactly("message.timestamp.type", "LogAppendTime", "a producer's clock could undo an update")
    ],
    "edges": _KEPT,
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
    "resolved": [_FITS, _exactly("cleanup.policy", "compact", "retention would erase the answers")],
    "verdicts": _KEPT,
    "links": [_FITS],
    "graph": [_FITS, _exactly("cleanup.policy", "compact", "retention would erase the known edges")],
    "resolver": [_FITS, _exactly("cleanup.policy", "compact", "retention would erase the weights")],
    "dlq": [_FITS, _UNCOMPACTED],
    "models": [_FITS, _exactly("cleanup.policy", "compact", "retention would erase the live model")],
}


def harmful_settings(name: str, settings: Mapping[str, str]) -> list[str]:
    """A clause for each setting of this topic that would lose data."""
    for need in _NEEDS[name]:
        if need.setting not in settings:
            log.warning(
                "The broker does not report %s of the %s topic. Unless it acts as with %s, %s.",
                *(need.setting, name, TOPICS[name].settings[need.setting], need.otherwise),
            )
    return [
        f"{need.setting}={settings[need.setting]}, so {need.otherwise} "
        f"(set it to {TOPICS[name].settings[need.setting]})"
        for need in _NEEDS[name]
        if need.setting in settings and not need.holds(settings[need.setting])
    ]


def replica_settings(replicas: int) -> dict[str, str]:
    """Writes go on while one broker is away and, given three replicas, each is on two brokers."""
    in_sync = 2 if replicas >= SAFE_REPLICAS else 1
    return {"min.insync.replicas": str(in_sync), "unclean.leader.election.enable": "false"}


def weak_settings(replicas: int, brokers: int, settings: Mapping[str, str]) -> list[str]:
    """A clause for each way in which a topic is less safe than this cluster allows."""
    weak = []
    if replicas < min(brokers, SAFE_REPLICAS):
        weak.append(f"a replication factor of {replicas} on {brokers} brokers")
    if replicas >= SAFE_REPLICAS and settings.get("min.insync.replicas") == "1":
        weak.append("min.insync.replicas=1")
    if replicas > 1 and settings.get("unclean.leader.election.enable") == "true":
        weak.append("unclean.leader.election.enable=true")
    return weak
