"""The reader's rules for `er`: what one partition's records add up to."""

import logging
from collections import deque
from collections.abc import Iterable

import msgspec

from snapstream.clients.arrival import Arrival
from snapstream.clients.pool import Pool
from snapstream.wire.er import ErRecord, Removal, decode_er
from snapstream.wire.records import GRAPH_ORIGIN, Origin, Record

log = logging.getLogger(__name__)

PROBE_MS = 60_000
"""How long a probe stays a candidate: two copies can each probe before the other is home."""

_PROBE, _HOME, _MEMBER = 1, 2, 4
_ROLES = {"probe": _PROBE, "home": _HOME, "member": _MEMBER}


class _Version(msgspec.Struct, gc=False):
    """The newest version of an entity that this partition has heard of, deleted or not."""

    origin: Origin
    roles: dict[int, int]
    """For each community that has a row for it, the roles that it came in."""
    only_probed: bool


class Communities:
    def __init__(self, width: int) -> None:
        self._width = width
        self._pools: dict[int, Pool] = {}
        self._versions: dict[str, _Version] = {}
        self._probes: deque[tuple[int, str, int, _Version]] = deque()

    def members(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = {}
        for name, version in self._versions.items():
            for community, roles in version.roles.items():
                if roles != _PROBE:
                    found.setdefault(community, set()).add(name)
        return found

    def read(self, records: Iterable[Record], first_new: int = 0) -> list[Arrival]:
        """Applies the records, and returns the arrivals from offset `first_new` on, less any repeats."""
        self._pools = {community: pool.compacted() for community, pool in self._pools.items()}
        arrivals = []
        for record in records:
            offset = record.offset
            while self._probes and self._probes[0][0] < record.timestamp:
                self._expire_probe(offset)
            message = decode_er(record, self._width)
            if message is None:
                log.error("Skipping offset %d of the er topic: snapstream did not write it.", offset)
            elif (pool := self._apply(message, offset, record.timestamp)) and offset >= first_new:
                assert isinstance(message, ErRecord)
                arrivals.append(Arrival(message, pool, offset))
        return arrivals

    def _apply(self, message: ErRecord | Removal, offset: int, timestamp: int) -> Pool | None:
        """The pool to match the message against, if it is a new arrival."""
        name, community = message.id, message.community
        version = self._newest(message, offset) if name else None
        if version is None or community is None:
            return None
        before = version.roles.get(community, 0)
        if isinstance(message, Removal):
            if before > _PROBE:
                self._remove(name, community, version, offset)
            return None
        role = _ROLES.get(message.role)
        if role is None or message.features is None:
            return None
        if before and message.origin == GRAPH_ORIGIN:  # An edited graph folder has no newer origin to give.
            self._remove(name, community, version, offset)
        pool = self._pools.get(community) or self._pools.setdefault(community, Pool(self._width))
        if community not in version.roles:
            pool.add(name, message.features, message.attrs, offset)
        version.roles[community] = before | role
        if role == _MEMBER or before & role:
            return None
        if role == _PROBE:
            self._probes.append((timestamp + PROBE_MS, name, community, version))
        return pool

    def _newest(self, message: ErRecord | Removal, offset: int) -> _Version | None:
        """None for a stale message. A newer one, a delete too, drops every row of the older version."""
        is_probe = isinstance(message, ErRecord) and message.role == "probe"
        version = self._versions.get(message.id)
        if version is None:
            version = self._versions[message.id] = _Version(message.origin, {}, is_probe)
        elif message.origin < version.origin:
            return None
        elif message.origin > version.origin:
            for community in list(version.roles):
                self._remove(message.id, community, version, offset)
            version = self._versions[message.id] = _Version(message.origin, {}, version.only_probed)
        version.only_probed &= is_probe
        return version

    def _remove(self, name: str, community: int, version: _Version, offset: int) -> None:
        del version.roles[community]
        self._pools[community].remove(name, offset)

    def _expire_probe(self, offset: int) -> None:
        _, name, community, version = self._probes.popleft()
        if version.roles.get(community) == _PROBE:
            self._remove(name, community, version, offset)
            if version.only_probed and not version.roles:
                del self._versions[name]
