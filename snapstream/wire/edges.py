"""The `edges` topic."""

from collections.abc import Collection, Sequence

import msgspec

from snapstream.model.parts import MAX_RELATIONS
from snapstream.wire.dead_letters import DeadLetter
from snapstream.wire.limits import Cause, Refusal
from snapstream.wire.parsing import Parser, id_bytes
from snapstream.wire.records import Fetched


class Edge(msgspec.Struct, gc=False, omit_defaults=True):
    source: str | int
    relation: str
    target: str | int
    deleted: bool = False


_parser = Parser(Edge, {}, Cause.BAD_EDGE)


def checked_edge(source: str | int, relation: str, target: str | int, deleted: bool = False) -> Edge:
    """The edge with its ends as text."""
    return Edge(
        id_bytes(source, "source").decode(),
        id_bytes(relation, "relation").decode(),
        id_bytes(target, "target").decode(),
        deleted,
    )


def decode_edges(fetch: Sequence[Fetched], relations: Collection[str]) -> tuple[list[Edge], list[DeadLetter]]:
    """Besides the known `relations`, only as many are let in as a model can hold."""
    edges, refused, known = [], [], set(relations)
    for topic, partition, records in fetch:
        for record in records:
            try:
                if record.value is None:
                    raise Refusal(
                        Cause.BAD_EDGE, 'The value is null; to delete an edge, send it with "deleted": true.'
                    )
                edge = _parser.parse(record.value)
                edge = checked_edge(edge.source, edge.relation, edge.target, edge.deleted)
                if not edge.deleted and edge.relation not in known and len(known) >= MAX_RELATIONS:
                    raise Refusal(Cause.TOO_LARGE, f"There are {MAX_RELATIONS} relations already.")
            except Refusal as refusal:
                refused.append(DeadLetter(topic, partition, record, refusal.bare()))
                continue
            if not edge.deleted:
                known.add(edge.relation)
            edges.append(edge)
    return edges, refused
