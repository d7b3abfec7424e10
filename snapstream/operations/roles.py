"""Each role of the pipeline: whether it runs, and how far behind it is."""

from typing import NamedTuple

from kafka import OffsetSpec

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.progress import Heartbeat
from snapstream.wire.records import Offsets


class Role(NamedTuple):
    name: str
    group: str
    topics: tuple[str, ...]
    is_one_process: bool = False
    """It then joins no group, and shows that it runs in the metadata of its offsets."""


class RoleState(NamedTuple):
    running: int
    lags: Offsets
    busy_with: str = ""

    @property
    def lag(self) -> int:
        return sum(self.lags.values())


def own_roles(connection: Connection) -> dict[str, Role]:
    roles = [
        Role("worker", connection.worker_group, ("entities",)),
        Role("trainer", connection.trainer_group, ("er", "edges"), is_one_process=True),
        Role("matcher", connection.matcher_group, ("er",)),
        Role("resolver", connection.resolver_group, ("er", "matches", "verdicts"), is_one_process=True),
        Role("linker", connection.linker_group, ("lp",)),
    ]
    return {role.name: role for role in roles}


def users_roles(cluster: Cluster) -> list[Role]:
    """Every other group that has offsets on `er` or `lp`."""
    own = {role.group for role in own_roles(cluster.connection).values()}
    return [
        Role(f"{name} consumer", group, (name,))
        for name in ("er", "lp")
        for group in cluster.groups_of(name)
        if group not in own
    ]


def end_offsets(cluster: Cluster, role: Role) -> Offsets:
    return {key: end for name in role.topics for key, end in cluster.offsets(name).items()}


def read_state(cluster: Cluster, role: Role, ends: Offsets) -> RoleState:
    """The lags are behind those offsets."""
    committed = {
        key: each for name in role.topics for key, each in cluster.committed(role.group, name).items()
    }
    lags = {
        key: max(0, end - (committed[key].offset if key in committed else 0)) for key, end in ends.items()
    }
    if any(lags.values()):
        for name in role.topics:
            for key, start in cluster.offsets(name, OffsetSpec.EARLIEST).items():
                if key in ends:
                    lags[key] = min(lags[key], max(0, ends[key] - start))
    if not role.is_one_process:
        return RoleState(len(cluster.members(role.group)), lags)
    heartbeat = max((Heartbeat.read(each.metadata or "") for each in committed.values()), default=None)
    return (
        RoleState(int(heartbeat.is_running), lags, heartbeat.busy_with) if heartbeat else RoleState(0, lags)
    )
