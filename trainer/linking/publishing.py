"""Handing a graph folder's edges to the linkers, on the `graph` topic."""

from collections.abc import Iterable, Sequence
from hashlib import sha256

import numpy as np

from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.kafka.writer import Writer
from snapstream.wire.graph import encode_blocks
from snapstream.wire.records import Outgoing


def publish_edges(
    cluster: Cluster, writer: Writer, relations: Iterable[tuple[str, np.ndarray]], ids: Sequence[str]
) -> None:
    """Makes the topic hold these edges and no others. It writes only what differs, so it can be repeated.

    Each relation comes with a row for each edge: the places of its source and its target in `ids`.
    """
    topic, ends = cluster.connection.topic("graph"), cluster.offsets("graph")
    held: dict[bytes | None, bytes | None] = {}
    if any(ends.values()):
        with Reader(cluster.connection, dict.fromkeys(ends)) as reader:
            for fetched in reader.past(ends):
                held |= {each.key: each.value and sha256(each.value).digest() for each in fetched.records}
    for relation, pairs in relations:
        for number, value in enumerate(encode_blocks(relation, pairs, ids)):
            key = f"{number}:{relation}".encode()
            if held.pop(key, None) != sha256(value).digest():
                writer.write(Outgoing(topic, [key], [value], [0]))
    surplus = [key for key, digest in held.items() if digest]
    writer.write(Outgoing(topic, surplus, [None] * len(surplus), [0] * len(surplus)))
    writer.flush()
