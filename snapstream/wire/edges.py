"""The `edges` topic."""

from collections.abc import Sequence

import msgspec

from snapstream.wire.dead_letters import DeadLetter
from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.parsing import Parser, id_bytes
from snapstream.wire.records import Fetched


class Edge(msgspec.Struct, gc=False):
    source: str | int
    relation: str
    target: str | int


_parser = Parser(Edge, {}, Cause.BAD_EDGE)


def checked_edge(source: str | int, relation: str, target: str | int) -> Edge:
    """The edge with its ends as text."""
    return Edge(
        id_bytes(source, "source").decode(),
        id_bytes(relation, "relation").decode(),
        id_bytes(target, "target").decode(),
    )


def decode_edges(fetch: Sequence[Fetched]) -> tuple[list[Edge], list[DeadLetter]]:
    edges, refused = [], []
    for topic, partition, records in fetch:
        for record in records:
            try:
                if record.value is None:
                    raise Refusal(Cause.BAD_EDGE, "The value is null, but an edge cannot be deleted.")
                edge = _parser.parse(record.value)
                edges.append(checked_edge(edge.source, edge.relation, edge.target))
            except Refusal as refusal:
                refused.append(DeadLetter(topic, partition, record, refusal))
    return edges, refused
