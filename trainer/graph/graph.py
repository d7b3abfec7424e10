"""A graph in memory: a feature row for each entity, and a sparse matrix for each relation."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.arrays import as_features
from snapstream.files.attrs import Attrs
from snapstream.files.ids import Ids
from snapstream.model.rows import real_matrix
from trainer.graph.edges import edge_matrix
from trainer.graph.reading import read_folder


class Graph:
    """Entities with features, linked by any number of named relations.

    >>> cites = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    >>> graph = Graph([[1, 0], [0, 1], [1, 1]], {"cites": cites}, ids=["a", "b", "c"])
    >>> graph.subgraph([1, 2])
    Graph(2 entities, 2 features, 1 relations, 1 edges)

    A relation is a square matrix whose row is the source. Each positive entry is one edge, whatever its
    weight. Nothing passed in is changed. Dense float32 features are shared, read-only, and not copied.
    """

    def __init__(
        self,
        features: Any,
        relations: Mapping[str, Any] | None = None,
        *,
        ids: Iterable[str | int] | None = None,
        attrs: Sequence[dict[str, Any]] | None = None,
        columns: Iterable[str] | None = None,
    ) -> None:
        self.features: Any = as_features(real_matrix(features), "Graph")
        if isinstance(self.features, np.ndarray):
            self.features = self.features.view()
            self.features.flags.writeable = False
        count, width = self.features.shape
        if count == 0:
            raise InputError("The graph has no entities; give a row of features for each.")
        # Coordinates, since a row pointer for each of hundreds of relations would outweigh their edges.
        self.relations = _checked_relations({} if relations is None else relations, count)
        self.ids = Ids.numbered(0, count) if ids is None else Ids.of(ids)
        self.attrs = attrs if attrs is None or isinstance(attrs, Attrs) else _copied_attrs(attrs)
        self.columns = None if columns is None else [str(name) for name in columns]
        for what, given, needed, unit in (
            ("ids", self.ids, count, "entities"),
            ("attrs", self.attrs, count, "entities"),
            ("columns", self.columns, width, "features"),
        ):
            if given is not None and len(given) != needed:
                raise InputError(f"There are {len(given)} {what} for {needed} {unit}; give one for each.")
        if self.columns is not None and len(set(self.columns)) != width:
            raise InputError("Two columns have the same name; give each feature its own.")

    @staticmethod
    def load(
        folder: str | PathLike[str], *, id_column: str | None = None, features_column: str | None = None
    ) -> "Graph":
        """Reads a graph folder. The two names choose columns of a features table, where that is ambiguous."""
        entities, relations = read_folder(folder, id_column, features_column)
        return Graph(
            entities.features, relations, ids=entities.ids, attrs=entities.attrs, columns=entities.columns
        )

    def subgraph(self, rows: Any) -> "Graph":
        """These entities (row numbers or a mask), in this order, with the edges between them."""
        try:
            rows = np.arange(len(self))[rows]
        except IndexError:
            raise InputError(f"Rows must be integers below {len(self)}, or a mask of that length.") from None
        places = np.full(len(self), -1, dtype=np.int32)
        places[rows] = np.arange(len(rows))
        if np.count_nonzero(places >= 0) != len(rows):
            raise InputError("A row is given twice; name each entity of the subgraph once.")
        relations = {}
        for name, edges in self.relations.items():
            sources, targets = places[edges.row], places[edges.col]
            inside = (sources >= 0) & (targets >= 0)
            relations[name] = edge_matrix(sources[inside], targets[inside], len(rows))
        attrs = self.attrs
        if attrs is not None:
            attrs = attrs.take(rows) if isinstance(attrs, Attrs) else [attrs[row] for row in rows]
        return Graph(
            self.features[rows], relations, ids=self.ids.take(rows), attrs=attrs, columns=self.columns
        )

    def with_relations(self, names: Iterable[str]) -> "Graph":
        """The same entities, with only these relations."""
        relations = {}
        for name in names:
            if name not in self.relations:
                known = ", ".join(list(self.relations)[:8]) or "none"
                raise InputError(f"The graph has no relation {name!r}; choose among its own ({known}).")
            relations[name] = self.relations[name]
        return Graph(self.features, relations, ids=self.ids, attrs=self.attrs, columns=self.columns)

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def __repr__(self) -> str:
        edges = sum(relation.nnz for relation in self.relations.values())
        return (
            f"Graph({len(self):,} entities, {self.features.shape[1]:,} features, "
            f"{len(self.relations):,} relations, {edges:,} edges)"
        )


def _copied_attrs(attrs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    if not all(isinstance(row, Mapping) for row in attrs):
        raise InputError("Attrs must be a sequence with a dict for each entity.")
    return [dict(row) for row in attrs]


def _checked_relations(relations: Mapping[str, Any], entities: int) -> dict[str, sparse.coo_array]:
    if not isinstance(relations, Mapping) or not all(isinstance(name, str) and name for name in relations):
        raise InputError("Relations must map names to matrices, as in {'cites': adjacency}.")
    return {name: _checked_edges(name, relations[name], entities) for name in sorted(relations)}


def _checked_edges(name: str, adjacency: Any, entities: int) -> sparse.coo_array:
    """A copy with each edge once, in order, so that no result depends on how the edges were listed."""
    matrix = real_matrix(adjacency, f"The edges of {name!r}")
    if matrix.shape != (entities, entities):
        raise InputError(
            f"The relation {name!r} has the shape {matrix.shape}; give a matrix of shape "
            f"({entities}, {entities}), a row and a column for each entity."
        )
    edges = sparse.coo_array(matrix if sparse.issparse(matrix) else matrix.astype(np.float32))
    if not (edges.data >= 0).all():
        raise InputError(f"The relation {name!r} has a negative or NaN entry; mark each edge with a 1.")
    keys = (edges.row.astype(np.int64) * entities + edges.col)[edges.data > 0]
    if not (keys[1:] > keys[:-1]).all():
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
    sources = keys // entities
    checked = edge_matrix(sources.astype(np.int32), (keys - sources * entities).astype(np.int32), entities)
    checked.has_canonical_format = True
    return checked
