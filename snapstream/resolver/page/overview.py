"""The state of the whole system, for the page's first screen."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.operations.roles import end_offsets, own_roles, read_state
from snapstream.operations.tail import tail_records
from snapstream.registry.registry import Registry
from snapstream.resolver.service.store import ResolverStore
from snapstream.wire.dead_letters import read_notes

_BINS = 10
_SIZES = (1, 2, 3, 4, 6, 11, 101)
_REFUSALS = 8


@dataclass
class Bin:
    label: str
    count: int


@dataclass
class StoreCounts:
    records: int
    entities: int
    merged_entities: int
    verdicts: int
    sizes: list[Bin]
    probabilities: list[Bin]
    """Of the pairs that are kept, which leaves out the least likely."""


@dataclass
class RoleView:
    role: str
    running: int | None
    """How many processes. Null where the broker cannot tell, as the demo's cannot."""
    lag: int
    busy_with: str


@dataclass
class ModelView:
    version: str
    takes: str
    communities: int
    published: float


@dataclass
class RefusalView:
    time: float
    topic: str
    key: str
    cause: str
    detail: str


@dataclass
class SystemView:
    roles: list[RoleView]
    model: ModelView | None
    refusals: list[RefusalView]
    problem: str | None = None
    """Why Kafka could not be asked."""


@dataclass
class Overview:
    counts: StoreCounts
    system: SystemView
    threshold: float
    learnt_at: float | None
    learnt_from: int


def count_store(store: ResolverStore) -> StoreCounts:
    each_size = "SELECT count(*) AS size FROM records WHERE entity IS NOT NULL GROUP BY entity"
    found = store.query(f"SELECT size, count(*) FROM ({each_size}) GROUP BY size")
    sizes = []
    for least, beyond in zip(_SIZES, (*_SIZES[1:], np.inf), strict=True):
        label = (
            f"{least}+"
            if beyond == np.inf
            else str(least)
            if beyond == least + 1
            else f"{least}-{beyond - 1}"
        )
        sizes.append(Bin(label, sum(count for size, count in found if least <= size < beyond)))
    edges = logit(np.arange(1, _BINS) / _BINS).tolist()
    sums = ", ".join(["total(log_odds >= ?)"] * len(edges))
    (at_least,) = store.query(f"SELECT count(*), {sums}, 0 FROM pairs", *edges)
    probabilities = [
        Bin(f"{place / _BINS:.1f}", int(at_least[place] - at_least[place + 1])) for place in range(_BINS)
    ]
    entities = sum(count for _, count in found)
    ((verdicts,),) = store.query("SELECT count(*) FROM verdicts")
    records = sum(size * count for size, count in found)
    return StoreCounts(records, entities, entities - sizes[0].count, verdicts, sizes, probabilities)


def ask_kafka(connection: Connection) -> SystemView:
    view, knows_members = SystemView([], None, []), "Embedded" not in connection.admin_client
    try:
        with Cluster(connection) as cluster:
            with Registry(cluster) as registry:
                if live := registry.catalogue.live_manifest:
                    takes = "records" if live.takes_records else "vectors"
                    view.model = ModelView(live.version, takes, live.communities, live.published)
            for role in own_roles(connection).values():
                state = read_state(cluster, role, end_offsets(cluster, role))
                running = state.running if role.is_one_process or knows_members else None
                view.roles.append(RoleView(role.name, running, state.lag, state.busy_with))
            for record in reversed(list(tail_records(cluster, "dlq", last=_REFUSALS))):
                notes, key = read_notes(record.headers), (record.key or b"")[:200].decode(errors="replace")
                topic = notes.get("topic", "").rpartition(".")[2]
                cause = notes.get("error", "unknown"), notes.get("detail", "")
                view.refusals.append(RefusalView(record.timestamp / 1000, topic, key, *cause))
    except SnapstreamError as error:
        view.problem = str(error)
    return view
