"""Clustering as the resolver does it: from a store of records, pairs and verdicts."""

from collections import defaultdict

from snapstream.resolver.record import THRESHOLD
from snapstream.resolver.service.entities import EntityTable
from snapstream.resolver.service.store import DECIDED, ResolverStore, StoredRecord
from snapstream.wire.records import GRAPH_ORIGIN, pack_origin


def cluster(records, pairs, verdicts=(), threshold=THRESHOLD):
    """The ids in each entity, in order."""
    rows, origin = {each.id: row for row, each in enumerate(records)}, pack_origin(GRAPH_ORIGIN)
    with ResolverStore(None) as store:
        store.put(
            StoredRecord(rows[each.id], each.id, origin, each.source, each.distinct, DECIDED, 0)
            for each in records
        )
        store.put_contents((rows[each.id], each.content(), None) for each in records)
        store.put_pairs((*sorted((rows[each.a], rows[each.b])), each.log_odds) for each in pairs)
        for offset, verdict in enumerate(verdicts):
            store.put_verdict(verdict, offset, 0, False)
        EntityTable(store, threshold).regroup(rows.values())
        members = defaultdict(list)
        for record in store.where("TRUE ORDER BY id"):
            members[record.entity].append(record.id)
    return list(members.values())
