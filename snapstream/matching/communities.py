"""The reader's rules for `er`: what one partition's records add up to."""

import logging
from collections import deque
from collections.abc import Iterable

import msgspec

from snapstream.matching.arrival import Arrival, Deleted
from snapstream.matching.index import CommunityIndex
from snapstream.matching.space import FeatureSpace
from snapstream.wire.er import ErRecord, Removal, decode_er
from snapstream.wire.records import GRAPH_ORIGIN, Origin, Record

log = logging.getLogger(__name__)

PROBE_MS = 60_000
"""How long a probe stays a candidate: two copies can each probe before the other is home."""
REMEMBERED = 10_000
"""How many departed entities keep their origin here. The trainer mends any stale record that comes later."""

_PROBE, _HOME, _MEMBER = 1, 2, 4
_ROLES = {"probe": _PROBE, "home": _HOME, "member": _MEMBER}


class _Version(msgspec.Struct, gc=False):
    """The newest version of an entity that this partition has heard of, deleted or not."""

    origin: Origin
    roles: dict[int, int]
    """For each community that has a row for it, the roles that it came in."""
    routed_by: str = ""
    """The model of its latest arrival. Under another one it is not a repeat."""
    only_probed: bool = True


class Communities:
    def __init__(self, space: FeatureSpace, deleted_later: dict[str, Origin] | None = None) -> None:
        """`deleted_later` has the deletes that lie ahead on the partition: what they erase is never read."""
        self.space = space
        self._deleted_later = deleted_later or {}
        self._indexes: dict[int, CommunityIndex] = {}
        self._versions: dict[str, _Version] = {}
        self._probes: deque[tuple[int, str, int, _Version]] = deque()
        self._departed: deque[tuple[str, _Version]] = deque()

    def members(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = {}
        for name, version in self._versions.items():
            for community, roles in version.roles.items():
                if roles > _PROBE:
                    found.setdefault(community, set()).add(name)
        return found

    def read(self, records: Iterable[Record], first_new: int = 0) -> list[Arrival | Deleted]:
        """Applies the records, and returns what is new in them from offset `first_new` on."""
        self._indexes = {community: index.renewed(self.space) for community, index in self._indexes.items()}
        news = []
        for record in records:
            offset = record.offset
            while self._probes and self._probes[0][0] < record.timestamp:
                self._expire_probe(offset)
            message = decode_er(record, self.space.width)
            if message is None:
                log.error("Skipping offset %d of the er topic: snapstream did not write it.", offset)
            elif (new := self._apply(message, offset, record.timestamp)) and offset >= first_new:
                news.append(new)
        return news

    def _apply(self, message: ErRecord | Removal, offset: int, timestamp: int) -> Arrival | Deleted | None:
        name, community = message.id, message.community
        version = self._newest(message, offset) if name else None
        if version is None:
            return None
        if isinstance(message, ErRecord) and community is not None:
            return self._place(message, community, version, offset, timestamp)
        version.only_probed = False
        if community is not None and version.roles.get(community, 0) > _PROBE:
            self._remove(name, community, version, offset)
        if not version.roles:
            self._remember_departure(name, version)
        return Deleted(name, message.origin, offset) if community is None else None

    def _place(
        self, message: ErRecord, community: int, version: _Version, offset: int, timestamp: int
    ) -> Arrival | None:
        name, role = message.id, _ROLES[message.role]
        if role != _MEMBER and version.routed_by != message.model:
            version.routed_by = message.model
            for place, roles in version.roles.items():
                version.roles[place] = _MEMBER if roles > _PROBE else 0
        before = version.roles.get(community, 0)
        # An edited graph folder has no newer origin to give.
        if role == _MEMBER and community in version.roles and message.origin == GRAPH_ORIGIN:
            self._remove(name, community, version, offset)
        index = self._indexes.get(community) or self._indexes.setdefault(
            community, CommunityIndex(self.space)
        )
        if community not in version.roles:
            index.add(message, offset)
        version.roles[community] = before | role
        version.only_probed &= role == _PROBE
        if role == _MEMBER or before & role:
            return None
        if role == _PROBE:
            self._probes.append((timestamp + PROBE_MS, name, community, version))
        return Arrival(message, index, offset)

    def _newest(self, message: ErRecord | Removal, offset: int) -> _Version | None:
        """None for a stale message. A newer one, a delete too, drops every row of the older version."""
        name, origin = message.id, message.origin
        if name in self._deleted_later:
            if origin < self._deleted_later[name]:
                return None
            if message.community is None:
                del self._deleted_later[name]
        version = self._versions.get(name)
        if version is None:
            version = self._versions[name] = _Version(origin, {})
        elif origin < version.origin:
            return None
        elif origin > version.origin:
            for community in list(version.roles):
                self._remove(name, community, version, offset)
            version = self._versions[name] = _Version(origin, {}, only_probed=version.only_probed)
        return version

    def _remove(self, name: str, community: int, version: _Version, offset: int) -> None:
        del version.roles[community]
        self._indexes[community].remove(name, offset)

    def _remember_departure(self, name: str, version: _Version) -> None:
        self._departed.append((name, version))
        if len(self._departed) > REMEMBERED:
            name, version = self._departed.popleft()
            if self._versions.get(name) is version and not version.roles:
                del self._versions[name]

    def _expire_probe(self, offset: int) -> None:
        _, name, community, version = self._probes.popleft()
        if version.roles.get(community, _MEMBER) <= _PROBE:
            self._remove(name, community, version, offset)
            if version.only_probed and not version.roles:
                del self._versions[name]
            elif not version.roles:
                self._remember_departure(name, version)
