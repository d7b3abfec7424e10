"""What a running system is doing, read from Kafka alone."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kafka import OffsetSpec

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.topics import TOPICS
from snapstream.operations.roles import Role, RoleState, end_offsets, own_roles, read_state, users_roles
from snapstream.registry.registry import Registry
from snapstream.wire.dead_letters import read_notes
from snapstream.wire.er import ErRecord, decode_er
from snapstream.wire.models import Manifest
from snapstream.wire.records import Record

RECENT_RECORDS = 20_000
_HOTTEST = 5


def read_status(cluster: Cluster) -> dict[str, Any]:
    with Registry(cluster) as registry:
        catalogue = registry.catalogue
    # Topics that came with a later release are missing until `topics create` is run again.
    present = [name for name in TOPICS if cluster.exists(name)]
    roles = [*own_roles(cluster.connection).values(), *users_roles(cluster)]
    states = {
        role: read_state(cluster, role, end_offsets(cluster, role))
        for role in roles
        if set(role.topics) <= set(present)
    }
    workers = states[roles[0]]
    warnings = cluster.weaknesses(*present)
    if missing := TOPICS.keys() - present:
        warnings.append(
            f"The topics {', '.join(sorted(missing))} are missing; run `snapstream topics create`."
        )
    if catalogue.is_loading:
        warnings.append("The trainer has not finished loading the known entities.")
    live, manifest = catalogue.live, catalogue.live_manifest
    refusals = Counter(
        read_notes(record.headers).get("error", "unknown") for record in _recent(cluster, "dlq")
    )
    return {
        "model": _model(manifest, live.pinned) if live and manifest else None,
        "pending_request": catalogue.pending and catalogue.pending.action,
        "roles": [_role(role, state) for role, state in states.items()],
        "workers": [member._asdict() for member in cluster.members(roles[0].group)],
        "lag": {key.partition: lag for key, lag in sorted(workers.lags.items())},
        "total_lag": workers.lag,
        "hottest_communities": _hottest(cluster, manifest.width) if manifest else [],
        "refusals": dict(refusals.most_common()),
        "warnings": warnings,
    }


def _role(role: Role, state: RoleState) -> dict[str, Any]:
    return {
        "role": role.name,
        "group": role.group,
        "running": state.running,
        "lag": state.lag,
        "busy_with": state.busy_with,
    }


def _model(manifest: Manifest, pinned: bool) -> dict[str, Any]:
    return {
        "version": manifest.version,
        "pinned": pinned,
        "takes": "records" if manifest.takes_records else "vectors",
        "features": manifest.width,
        "communities": manifest.communities,
        "published": manifest.published,
    }


def _hottest(cluster: Cluster, width: int) -> list[dict[str, Any]]:
    messages = (decode_er(record, width) for record in _recent(cluster, "er"))
    load = Counter(
        each.community for each in messages if isinstance(each, ErRecord) and each.role in ("home", "probe")
    )
    return [
        {"community": community, "records": count, "share": round(count / load.total(), 4)}
        for community, count in load.most_common(_HOTTEST)
    ]


def _recent(cluster: Cluster, name: str) -> Iterator[Record]:
    """About the last 20,000 records, from each partition in proportion to its length."""
    starts, ends = cluster.offsets(name, OffsetSpec.EARLIEST), cluster.offsets(name)
    share = min(1, RECENT_RECORDS / max(1, sum(ends.values()) - sum(starts.values())))
    tails = {key: end - round((end - starts[key]) * share) for key, end in ends.items()}
    with Reader(cluster.connection, tails) as reader:
        for fetched in reader.until(ends):
            yield from fetched.records
