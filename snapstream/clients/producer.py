"""The producer client."""

import atexit
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.closing import Closing
from snapstream.errors import InputError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.writer import Writer
from snapstream.model.rows import real_matrix
from snapstream.wire.edges import checked_edge
from snapstream.wire.entities import encode_entities
from snapstream.wire.features import faulty_rows, float32_rows, to_rows
from snapstream.wire.limits import MAX_VALUE_BYTES
from snapstream.wire.parsing import id_bytes, pack, pack_attrs
from snapstream.wire.records import Outgoing

Id = str | int
_CHUNK_BYTES = 4 << 20
_CHUNK_ROWS = 8192


class Producer(Closing):
    """Sends entities, deletes and edges, in order and without repeats.

    Calls return before delivery. `flush`, and the end of a `with` block, wait for the broker and raise
    `DeliveryError` if any record failed.
    """

    def __init__(self, connection: Connection | None = None) -> None:
        connection = connection or Connection()
        with Cluster(connection) as cluster:
            cluster.partitions("entities")
        self._entities, self._edges = connection.topic("entities"), connection.topic("edges")
        self._writer = Writer(connection)
        atexit.register(self.close)

    def send(self, id: Id, features: Any, attrs: Mapping[str, Any] | None = None) -> None:
        """Sending an id again updates it. `features` is one row, dense or sparse."""
        row = real_matrix(features)
        self.send_many([id], row.reshape(1, -1) if row.ndim == 1 else row, None if attrs is None else [attrs])

    def send_many(
        self,
        ids: Sequence[Id] | np.ndarray,
        features: Any,
        attrs: Sequence[Mapping[str, Any] | None] | None = None,
    ) -> None:
        """A row of `features` for each id. If an id, a number or an attr is invalid, nothing is sent."""
        matrix, names = float32_rows(features), _names(ids)
        count, width = matrix.shape
        if len(names) != count or (attrs is not None and len(attrs) != count):
            raise InputError(
                f"There are {count} rows of features; give as many ids, and as many attrs if any."
            )
        keys = list(map(id_bytes, names))
        packed_attrs = None if attrs is None else list(map(pack_attrs, attrs))
        for row, fault in faulty_rows(matrix).items():
            raise InputError(f"Entity {names[row]!r}: {fault}")
        step = _CHUNK_ROWS if sparse.issparse(matrix) else min(_CHUNK_ROWS, _CHUNK_BYTES // (4 * width) + 1)
        for start in range(0, count, step):
            rows = slice(start, start + step)
            chunk = matrix[rows] if count > step else matrix
            values = encode_entities(names[rows], to_rows(chunk), packed_attrs and packed_attrs[rows])
            if max(map(len, values)) > MAX_VALUE_BYTES:
                raise InputError(f"An entity takes more than {MAX_VALUE_BYTES} bytes; send fewer features.")
            self._writer.write(Outgoing(self._entities, keys[rows], values))

    def delete(self, id: Id) -> None:
        self._writer.write(Outgoing(self._entities, [id_bytes(*_names([id]))], [None]))

    def send_edge(self, source: Id, relation: str, target: Id) -> None:
        """For the trainer. An edge may come before its entities."""
        self.send_edges([(source, relation, target)])

    def send_edges(self, edges: Iterable[tuple[Id, str, Id]]) -> int:
        """Returns how many there were."""
        remaining, count = iter(edges), 0
        while chunk := list(islice(remaining, _CHUNK_ROWS)):
            sources, relations, targets = map(_names, zip(*chunk, strict=True))
            values = list(map(pack, map(checked_edge, sources, relations, targets)))
            self._writer.write(Outgoing(self._edges, list(map(str.encode, sources)), values))
            count += len(chunk)
        return count

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._writer.close()


def _names(ids: Iterable[Any]) -> list[str]:
    given = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    for kind in set(map(type, given)):
        if isinstance(ids, str) or kind is bool or not issubclass(kind, str | Integral):
            raise InputError(f"Ids must be a sequence of texts or integers, but there is a {kind.__name__}.")
    return list(map(str, given))
