"""What a running system is doing, read from Kafka alone."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kafka import OffsetSpec

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.registry import Registry
from snapstream.wire.dead_letters import read_notes
from snapstream.wire.er import ErRecord, decode_er
from snapstream.wire.models import Manifest
from snapstream.wire.records import Record

RECENT_RECORDS = 20_000
_HOTTEST = 5


def read_status(cluster: Cluster) -> dict[str, Any]:
    with Registry(cluster) as registry:
        catalogue = registry.catalogue
    group = cluster.connection.worker_group
    committed = cluster.committed(group, "entities")
    starts = cluster.offsets("entities", OffsetSpec.EARLIEST)
    lag = {
        key.partition: max(0, end - max(starts[key], committed[key].offset if key in committed else 0))
        for key, end in sorted(cluster.offsets("entities").items())
    }
    live, manifest = catalogue.live, catalogue.live_manifest
    refusals = Counter(
        read_notes(record.headers).get("error", "unknown") for record in _recent(cluster, "dlq")
    )
    return {
        "model": _model(manifest, live.pinned) if live and manifest else None,
        "pending_request": catalogue.pending and catalogue.pending.action,
        "workers": [member._asdict() for member in cluster.members(group)],
        "lag": lag,
        "total_lag": sum(lag.values()),
        "hottest_communities": _hottest(cluster, manifest.width) if manifest else [],
        "refusals": dict(refusals.most_common()),
    }


def _model(manifest: Manifest, pinned: bool) -> dict[str, Any]:
    return {
        "version": manifest.version,
        "pinned": pinned,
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
