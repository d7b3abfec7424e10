"""The reader's rules for `er`: what one partition's records add up to."""

import logging
from collections import deque
from collections.abc import Iterable
from functools import cache
from sys import intern

import msgspec

from snapstream.matching.arrival import Arrival, Deleted
from snapstream.matching.index import CommunityIndex, Member
from snapstream.matching.space import FeatureSpace
from snapstream.wire.er import PROBE_KEYS, ErRecord, Removal, decode_er
from snapstream.wire.records import GRAPH_ORIGIN, Origin, Record

log = logging.getLogger(__name__)

PROBE_MS = 60_000
"""How long a probe stays a candidate: two copies can each probe before the other is home."""
FRESH_MS, MOST_PROBES, MOST_OLDER_PROBES = 2_000, 10_000, 1_000
"""Such copies are written at about the same time, or around a stall, in which little else is written."""
REMEMBERED = 10_000
"""How many departed entities keep their origin here. The trainer mends any stale record that comes later."""

_PROBE, _HOME, _MEMBER = 1, 2, 4
_ROLES = {"probe": _PROBE, "home": _HOME, "member": _MEMBER}


class _Version(msgspec.Struct, gc=False, array_like=True):
    """The newest version of an entity that this partition has heard of, deleted or not."""

    id: str
    origin: Origin
    only_probed: bool = True
    communities: tuple[int, ...] = ()
    """Those that have a row for it."""
    routed_by: str = ""
    """The model of its latest arrival. Under another one it is not a repeat."""


class CommunitiesState(msgspec.Struct):
    """All that reading on needs."""

    versions: list[_Version]
    members: dict[int, list[Member]]
    probes: list[tuple[int, int, str]]
    departed: list[str]


class Communities:
    def __init__(self, space: FeatureSpace, deleted_later: dict[str, Origin] | None = None) -> None:
        """`deleted_later` has the deletes that lie ahead on the partition: what they erase is never read."""
        self.space = space
        self._deleted_later = deleted_later or {}
        self._indexes: dict[int, CommunityIndex] = {}
        self._versions: dict[str, _Version] = {}
        self._probes: deque[tuple[int, int, _Version]] = deque()
        self._departed: deque[_Version] = deque()

    def members(self) -> dict[int, set[str]]:
        found = {
            community: {name for name in index.rows if index[name].roles > _PROBE}
            for community, index in self._indexes.items()
        }
        return {community: names for community, names in found.items() if names}

    def state(self) -> CommunitiesState:
        return CommunitiesState(
            list(self._versions.values()),
            {community: [index[name] for name in index.rows] for community, index in self._indexes.items()},
            [(came, place, each.id) for came, place, each in self._probes if place in each.communities],
            [each.id for each in self._departed if self._versions.get(each.id) is each],
        )

    def restore(self, state: CommunitiesState) -> None:
        """In place of reading the records that led to that state."""
        versions = self._versions = {each.id: each for each in state.versions}
        for version in state.versions:
            version.routed_by = intern(version.routed_by)
        for community, members in state.members.items():
            index = self._indexes[community] = CommunityIndex(self.space)
            for member in members:
                member.id, member.origin = versions[member.id].id, versions[member.id].origin
                index.add(member, -1)
        self._probes = deque((came, community, versions[name]) for came, community, name in state.probes)
        self._departed = deque(versions[name] for name in state.departed)
        for name in self._deleted_later.keys() & versions.keys():
            if versions[name].origin < self._deleted_later[name]:
                self._remove_everywhere(versions[name], -1)

    def read(
        self, records: Iterable[Record], first_new: int = 0, first_time: float = 0
    ) -> list[Arrival | Deleted]:
        """Applies the records, and returns what is new in them from offset `first_new` on.

        Earlier probes that are too old by then, which is at `first_time`, are not even unpacked.
        """
        self._indexes = {community: index.renewed(self.space) for community, index in self._indexes.items()}
        news: list[Arrival | Deleted] = []
        probes, width = self._probes, self.space.width
        for record in records:
            offset = record.offset
            is_replayed_probe = offset < first_new and record.key in PROBE_KEYS
            if is_replayed_probe and _has_expired(first_time - record.timestamp, first_new - offset):
                continue
            while probes and _has_expired(record.timestamp - probes[0][0], len(probes)):
                self._expire_probe(offset)
            message = decode_er(record, width)
            if message is None:
                log.error("Skipping offset %d of the er topic: snapstream did not write it.", offset)
            elif not message.id or (version := self._newest(message, offset)) is None:
                continue
            elif type(message) is ErRecord and (community := message.community) is not None:
                if self._place(message, community, version, record) and offset >= first_new:
                    news.append(Arrival(message, self._indexes[community], offset))
            else:
                self._withdraw(version, message.community, offset)
                if message.community is None and offset >= first_new:
                    news.append(Deleted(message.id, message.origin, offset))
        return news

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
            version = self._versions[name] = _Version(name, origin)
        elif origin < version.origin:
            return None
        elif origin > version.origin:
            self._remove_everywhere(version, offset)
            version = self._versions[name] = _Version(version.id, origin, version.only_probed)
        return version

    def _place(self, message: ErRecord, community: int, version: _Version, record: Record) -> bool:
        """Whether it is an arrival, and no repeat."""
        name, role = version.id, _ROLES[message.role]
        if role != _MEMBER and version.routed_by != message.model:
            version.routed_by = intern(message.model)
            for place in version.communities:
                member = self._indexes[place][name]
                member.roles = _MEMBER if member.roles > _PROBE else 0
        if (index := self._indexes.get(community)) is None:
            index = self._indexes[community] = CommunityIndex(self.space)
        before = 0
        if community in version.communities:
            before = index[name].roles
            index[name].roles |= role
            if role == _MEMBER and message.origin == GRAPH_ORIGIN:  # An edited folder has no newer origin.
                self._remove(version, community, record.offset)
        if community not in version.communities:
            content = intern(message.source), message.distinct, bytes(message.attrs), message.features
            index.add(Member(name, version.origin, *content, before | role), record.offset)
            version.communities += _alone(community)
        if role != _PROBE:
            version.only_probed = False
        elif not before & role:
            self._probes.append((record.timestamp, community, version))
        return role != _MEMBER and not before & role

    def _withdraw(self, version: _Version, community: int | None, offset: int) -> None:
        version.only_probed = False
        if community in version.communities and self._indexes[community][version.id].roles > _PROBE:
            self._remove(version, community, offset)
        if not version.communities:
            self._remember_departure(version)

    def _remove(self, version: _Version, community: int, offset: int) -> None:
        at = version.communities.index(community)
        version.communities = version.communities[:at] + version.communities[at + 1 :]
        self._indexes[community].remove(version.id, offset)

    def _remove_everywhere(self, version: _Version, offset: int) -> None:
        for community in version.communities:
            self._indexes[community].remove(version.id, offset)
        version.communities = ()

    def _remember_departure(self, version: _Version) -> None:
        self._departed.append(version)
        if len(self._departed) > REMEMBERED:
            version = self._departed.popleft()
            if self._versions.get(version.id) is version and not version.communities:
                del self._versions[version.id]

    def _expire_probe(self, offset: int) -> None:
        _, community, version = self._probes.popleft()
        if community in version.communities and self._indexes[community][version.id].roles <= _PROBE:
            self._remove(version, community, offset)
            if version.only_probed and not version.communities:
                del self._versions[version.id]
            elif not version.communities:
                self._remember_departure(version)


def _has_expired(age: float, later_ones: int) -> bool:
    return age > PROBE_MS or later_ones > (MOST_PROBES if age < FRESH_MS else MOST_OLDER_PROBES)


@cache
def _alone(community: int) -> tuple[int]:
    """Most entities have one community on a partition, so they share its tuple."""
    return (community,)
