"""The edges that followed records have now, so that an update can delete those that it no longer names."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.operations.follow_changes import Change
from snapstream.wire.edges import decode_edges
from snapstream.wire.records import Offsets

Triples = list[tuple[str, str, str]]


class OwnedEdges:
    """Learnt from `edges`, which is kept for good: most topics do not say what an update replaced."""

    def __init__(self, cluster: Cluster, relations: Collection[str], source: str | None) -> None:
        self._cluster, self._relations = cluster, relations
        self._id_start = f"{source}/" if source else ""
        self._edges: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._read: Offsets = {}

    def catch_up(self) -> None:
        """Call it on gaining a partition, whose records another member may have followed until now."""
        if not self._relations:
            return
        ends = self._cluster.offsets("edges")
        with Reader(self._cluster.connection, {key: self._read.get(key) for key in ends}) as reader:
            for fetched in reader.until(ends):
                for edge in decode_edges([fetched], self._relations)[0]:
                    if edge.relation in self._relations and str(edge.source).startswith(self._id_start):
                        known = self._edges[str(edge.source)]
                        (known.discard if edge.deleted else known.add)((edge.relation, str(edge.target)))
        self._read = ends

    def apply(self, changes: Iterable[Change]) -> tuple[Triples, Triples]:
        """The edges to delete, and those to send."""
        gone: Triples = []
        new: Triples = []
        for id, _, edges in changes:
            before = self._edges.pop(id, set())
            gone += [(id, *edge) for edge in sorted(before - edges)]
            new += [(id, *edge) for edge in sorted(edges - before)]
            if edges:
                self._edges[id] = set(edges)
        return gone, new
