"""The resolver's answers for one who has only the topics, and not its store."""

from collections.abc import Iterator

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.operations.tail import tail_records
from snapstream.registry.registry import Registry
from snapstream.resolver.contradictions import VerdictGraph
from snapstream.resolver.record import THRESHOLD
from snapstream.resolver.service.ingest import feature_width, ingest, newest_versions
from snapstream.resolver.service.recovery import adopt, last_values
from snapstream.resolver.service.rounds import run_round
from snapstream.resolver.service.store import ResolverStore
from snapstream.resolver.service.verdicts import take_verdicts
from snapstream.wire.records import Fetched
from snapstream.wire.resolved import Resolved, decode_resolved
from snapstream.wire.resolver import last_claim


def _whole(cluster: Cluster, name: str) -> Iterator[Fetched]:
    ends = cluster.offsets(name)
    with Reader(cluster.connection, dict.fromkeys(ends), thins_probes=True) as reader:
        yield from reader.until(ends)


def read_resolved(cluster: Cluster) -> dict[str, Resolved]:
    """Each live record's row, by its id."""
    values = last_values(_whole(cluster, "resolved"))
    return {name: row for name, value in values.items() if (row := decode_resolved(value))}


def store_of_entity(cluster: Cluster, name: str) -> ResolverStore:
    """In memory, with only the entity that has this id, or this record."""
    values = last_values(_whole(cluster, "resolved"))
    entity = row.entity if (row := decode_resolved(values.get(name))) else name
    own = {
        key: value
        for key, value in values.items()
        if (row := decode_resolved(value)) and row.entity == entity
    }
    return _filled(cluster, own, {name, *own})


def store_of_all(cluster: Cluster) -> ResolverStore:
    """In memory, with the scores that the resolver settles on: they follow from the records and verdicts."""
    store = _filled(cluster, last_values(_whole(cluster, "resolved")))
    claim = last_claim(tail_records(cluster, "resolver"))
    threshold = claim.threshold if claim else THRESHOLD
    with Registry(cluster) as registry:
        live = registry.catalogue.live_manifest
        ignored = sorted(registry.load(live.version).ignored) if live and live.takes_records else []
    learnt, slices = run_round(store, threshold, ignored)
    store.set_note("threshold", threshold)
    store.set_note("weights", learnt.weights)
    store.query("DELETE FROM pairs")
    for each in slices:
        store.put_pairs(each.pairs)
        store.put_contexts(each.contexts)
    return store


def _filled(cluster: Cluster, values: dict[str, bytes | None], only: set[str] | None = None) -> ResolverStore:
    store, width = ResolverStore(None), feature_width(cluster)
    for fetched in _whole(cluster, "er"):
        newest = newest_versions(fetched.records, width)
        ingest(store, newest if only is None else {name: newest[name] for name in only & newest.keys()})
    adopt(store, values)
    take_verdicts(store, VerdictGraph(), _whole(cluster, "verdicts"))
    store.commit()
    return store
