"""Verdicts from the page. They take the same way as any other: through the `verdicts` topic."""

import threading
import time
from functools import cached_property
from pathlib import Path

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.writer import Writer
from snapstream.resolver.contradictions import VerdictGraph
from snapstream.resolver.record import Verdict
from snapstream.resolver.service.lookup import Lookup
from snapstream.resolver.service.store import ResolverStore
from snapstream.wire.records import Outgoing
from snapstream.wire.verdicts import encode_verdict

Answer = tuple[str, str, bool | None]

_APPLY_SECONDS = 10
_SPLIT_FROM = 50


class Steering:
    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self._folder = connection, folder
        self._one_at_a_time = threading.Lock()

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._connection)

    def give(self, answers: list[Answer]) -> bool:
        """All of them or, if one is refused, none. Returns whether the resolver has applied them yet."""
        if not answers:
            return True
        keys, values = zip(*(encode_verdict(*each) for each in answers), strict=True)
        with self._one_at_a_time, ResolverStore(self._folder, writable=False) as store:
            graph = VerdictGraph(store.verdicts())
            for a, b, same in answers:
                if same is None:
                    graph.withdraw(a, b)
                else:
                    graph.add(Verdict(a, b, same))
            with Writer(self._connection) as writer:
                writer.write(Outgoing(self._connection.topic("verdicts"), keys, values, [0] * len(keys)))
            ends, deadline = self._cluster.offsets("verdicts"), time.monotonic() + _APPLY_SECONDS
            while any(store.offsets().get(key, 0) < end for key, end in ends.items()):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        return True


def splitting(lookup: Lookup, name: str) -> list[Answer]:
    """The verdicts that part a record from its entity: from its first members, and from all that hold it."""
    record, store = lookup.live(name), lookup.store
    paired = store.by_row({row for a, b, _ in store.pairs_of([record.row]) for row in (a, b)})
    members = store.where("entity = ? LIMIT ?", record.entity, _SPLIT_FROM)
    others = {each.id for each in paired + members if each.entity == record.entity} - {name}
    said_same = [(each.a, each.b, None) for each in lookup.verdicts_on([name]) if each.same]
    return [*said_same, *((name, other, False) for other in sorted(others))]
