"""The producer client."""

import atexit
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.clients.ordered_writer import OrderedWriter
from snapstream.closing import Closing
from snapstream.errors import InputError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.model.rows import Rows, real_matrix
from snapstream.registry.registry import Registry
from snapstream.wire.edges import checked_edge
from snapstream.wire.entities import Entity, check_source, check_space, kind_refusal, width_refusal
from snapstream.wire.features import faulty_rows, float32_rows, to_rows
from snapstream.wire.limits import MAX_ATTRS_BYTES, MAX_VALUE_BYTES
from snapstream.wire.parsing import NO_ATTRS, id_bytes, pack, pack_attrs
from snapstream.wire.records import Outgoing
from snapstream.wire.verdicts import encode_verdict

Id = str | int
_CHUNK_BYTES = 4 << 20
_CHUNK_ROWS = 8192
_OTHER_FIELD_BYTES = 4096


class Producer(Closing):
    """Sends entities, deletes and edges, in order and without repeats.

    Calls return before delivery. `flush`, and the end of a `with` block, wait for the broker and raise
    `DeliveryError` if any record failed.
    """

    def __init__(self, connection: Connection | None = None, space: str | None = None) -> None:
        """`space` names the encoder of the vectors, so that those of another are refused."""
        self._connection = connection = connection or Connection()
        with Cluster(connection) as cluster:
            cluster.partitions("entities")
            with Registry(cluster) as registry:
                self._model = registry.catalogue.live_manifest
        check_space(space, self._model.space if self._model else None)
        self._space = space or None
        self._entities = connection.topic("entities")
        self._writer = OrderedWriter(connection)
        atexit.register(self.close)

    def send(
        self,
        id: Id,
        features: Any = None,
        attrs: Mapping[str, Any] | None = None,
        *,
        source: str | None = None,
        distinct: bool = False,
    ) -> None:
        """Sends a record, as `attrs` alone, or a vector, dense or sparse. Sending an id again updates it."""
        if isinstance(features, Mapping) and attrs is None:
            features, attrs = None, features
        if features is not None and (features := real_matrix(features)).ndim == 1:
            features = features.reshape(1, -1)
        self.send_many([id], features, None if attrs is None else [attrs], source=source, distinct=distinct)

    def send_many(
        self,
        ids: Sequence[Id] | np.ndarray,
        features: Any = None,
        attrs: Sequence[Mapping[str, Any] | None] | None = None,
        *,
        source: str | None = None,
        distinct: bool = False,
    ) -> None:
        """A row of `features`, a map of `attrs`, or both, for each id. If any is invalid, nothing is sent.

        `distinct` says that the source holds no duplicates of its own.
        """
        if attrs is None and isinstance(features, Sequence) and features and isinstance(features[0], Mapping):
            features, attrs = None, features
        names = _names(ids)
        keys = list(map(id_bytes, names))
        check_source(source)
        if features is None and attrs is None:
            raise InputError("There is nothing to send; give features, or records as attrs.")
        if self._model and self._model.takes_records != (features is None):
            raise kind_refusal(self._model.takes_records)
        matrix = None if features is None else self._checked_matrix(features, names)
        if attrs is not None and len(attrs) != len(names):
            raise InputError(f"There are {len(attrs)} attrs; give as many ids.")
        packed = None if attrs is None else list(map(pack_attrs, attrs))
        row_bytes = _widest_row_bytes(matrix) + max(map(len, packed or ()), default=0)
        if row_bytes + _OTHER_FIELD_BYTES > MAX_VALUE_BYTES:
            raise InputError(
                f"An entity takes more than {MAX_VALUE_BYTES} bytes, {MAX_ATTRS_BYTES} of attrs included; "
                "send fewer features."
            )
        shared = repeat(source or None), repeat(bool(distinct)), repeat(self._space)
        step = min(_CHUNK_ROWS, _CHUNK_BYTES // max(row_bytes, 1))
        for start in range(0, len(names), step):
            rows = slice(start, start + step)
            vectors: Iterable[Any] = repeat(None)
            if matrix is not None:
                vectors = to_rows(matrix[rows] if len(names) > step else matrix, with_width=True)
            entities = map(
                Entity, vectors, names[rows], packed[rows] if packed else repeat(NO_ATTRS), *shared
            )
            self._writer.write(Outgoing(self._entities, keys[rows], list(map(pack, entities))))

    def _checked_matrix(self, features: Any, names: list[str]) -> Rows:
        matrix = float32_rows(features)
        count, width = matrix.shape
        if len(names) != count:
            raise InputError(f"There are {count} rows of features; give as many ids.")
        if self._model and width != self._model.width:
            raise width_refusal(width, self._model.width)
        for row, fault in faulty_rows(matrix).items():
            raise InputError(f"Entity {names[row]!r}: {fault}")
        return matrix

    def delete(self, id: Id) -> None:
        self.delete_many([id])

    def delete_many(self, ids: Iterable[Id]) -> None:
        for keys in _chunks(list(map(id_bytes, _names(ids)))):
            self._writer.write(Outgoing(self._entities, keys, [None] * len(keys)))

    def send_edge(self, source: Id, relation: str, target: Id) -> None:
        """An edge may come before its entities."""
        self.send_edges([(source, relation, target)])

    def send_edges(self, edges: Iterable[tuple[Id, str, Id]]) -> int:
        """Returns how many there were."""
        return self._write_edges(edges, deleted=False)

    def delete_edge(self, source: Id, relation: str, target: Id) -> None:
        self.delete_edges([(source, relation, target)])

    def delete_edges(self, edges: Iterable[tuple[Id, str, Id]]) -> int:
        return self._write_edges(edges, deleted=True)

    def _write_edges(self, edges: Iterable[tuple[Id, str, Id]], deleted: bool) -> int:
        count = 0
        for chunk in _chunks(edges):
            sources, relations, targets = map(_names, zip(*chunk, strict=True))
            values = list(map(pack, map(checked_edge, sources, relations, targets, repeat(deleted))))
            self._writer.write(
                Outgoing(self._connection.topic("edges"), list(map(str.encode, sources)), values)
            )
            count += len(chunk)
        return count

    def send_verdict(self, a: Id, b: Id, same: bool | None) -> None:
        """Says that two records are the same thing or are not; None withdraws what was said of them."""
        first, second = _names([a, b])
        key, value = encode_verdict(first, second, same)
        self._writer.write(Outgoing(self._connection.topic("verdicts"), [key], [value], [0]))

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


def _widest_row_bytes(matrix: Any) -> int:
    if matrix is None:
        return 0
    return 8 * int(np.diff(matrix.indptr).max(initial=0)) if sparse.issparse(matrix) else 4 * matrix.shape[1]


def _chunks(items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _CHUNK_ROWS)), [])
