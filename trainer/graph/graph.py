"""A graph in memory: a feature row or a record for each entity, and a sparse matrix for each relation."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.arrays import as_features
from snapstream.files.attrs import Attrs
from snapstream.files.ids import Ids
from snapstream.model import Model
from snapstream.model.featuriser import Featuriser
from snapstream.model.fields import Record, field_name
from snapstream.model.rows import real_matrix
from trainer.graph.edges import edge_matrix
from trainer.graph.field_weights import learn_featuriser
from trainer.graph.reading import check_ignored, read_graph


class Graph:
    """Entities with features, linked by any number of named relations.

    >>> cites = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    >>> graph = Graph([[1, 0], [0, 1], [1, 1]], {"cites": cites}, ids=["a", "b", "c"])
    >>> graph.subgraph([1, 2])
    Graph(2 entities, 2 features, 1 relations, 1 edges)

    A relation is a square matrix whose row is the source. Each positive entry is one edge, whatever its
    weight. Nothing passed in is changed. Dense float32 features are shared, read-only, and not copied.
    `sources` names where each entity came from, and `distinct` says that its source has no duplicate of it.
    """

    takes_records = False
    ignored: tuple[str, ...] = ()
    columns: list[str] | None = None

    def __init__(
        self,
        features: Any,
        relations: Mapping[str, Any] | None = None,
        *,
        ids: Iterable[str | int] | None = None,
        attrs: Sequence[dict[str, Any]] | None = None,
        columns: Iterable[str] | None = None,
        sources: str | Iterable[str | None] | None = None,
        distinct: bool | Iterable[bool] | None = None,
    ) -> None:
        matrix = as_features(real_matrix(features), "Graph")
        if isinstance(matrix, np.ndarray):
            matrix = matrix.view()
            matrix.flags.writeable = False
        self.features = matrix
        if matrix.shape[0] == 0:
            raise InputError("The graph has no entities; give a row of features for each.")
        self._describe(matrix.shape[0], relations, ids, attrs, sources, distinct)
        self.columns = None if columns is None else [str(name) for name in columns]
        if self.columns is not None:
            _check_length("columns", self.columns, matrix.shape[1], "features")
            if len(set(self.columns)) != len(self.columns):
                raise InputError("Two columns have the same name; give each feature its own.")

    @classmethod
    def from_records(
        cls,
        records: Sequence[Record],
        relations: Mapping[str, Any] | None = None,
        *,
        ids: Iterable[str | int] | None = None,
        sources: str | Iterable[str | None] | None = None,
        distinct: bool | Iterable[bool] | None = None,
        ignore: Iterable[str] = (),
    ) -> "Graph":
        """A graph of dicts, which become its `attrs`. The fields in `ignore` count for nothing.

        >>> Graph.from_records([{"name": "Ada"}, {"Name": "ADA", "born": 1815}], sources=["crm", "shop"])
        Graph(2 records, 0 relations, 0 edges)
        """
        if not isinstance(records, Sequence):
            raise InputError("Records must be a list of dicts; a data frame gives one by to_dict('records').")
        if not records:
            raise InputError("The graph has no entities; give at least one record.")
        graph = cls.__new__(cls)
        graph.takes_records = True
        graph.ignored = tuple(sorted(set(map(field_name, [ignore] if isinstance(ignore, str) else ignore))))
        graph._describe(len(records), relations, ids, records, sources, distinct)
        return graph

    @staticmethod
    def load(
        folder: str | PathLike[str],
        *,
        id_column: str | None = None,
        features_column: str | None = None,
        ignore: Iterable[str] = (),
    ) -> "Graph":
        """Reads a graph folder, or a file of records. The two names choose columns, where that is unclear."""
        ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        features, relations, described = read_graph(folder, id_column, features_column)
        if features is None:
            records = described.pop("attrs")
            check_ignored(folder, records, ignore)
            return Graph.from_records(records, relations, ignore=ignore, **described)
        if ignore:
            raise InputError(
                f"Only records have fields to ignore, and {folder} holds features; leave that out."
            )
        return Graph(features, relations, **described)

    def _describe(
        self, count: int, relations: Any, ids: Any, attrs: Any, sources: Any, distinct: Any
    ) -> None:
        # Coordinates, since a row pointer for each of hundreds of relations would outweigh their edges.
        self.relations = _checked_relations({} if relations is None else relations, count)
        self.ids: Ids = Ids.numbered(0, count) if ids is None else Ids.of(ids)
        self.attrs: Any = attrs if attrs is None or isinstance(attrs, Attrs) else _copied_attrs(attrs)
        one_source = sources is None or isinstance(sources, str)
        self.sources: list[str] = (
            [sources or ""] * count if one_source else [str(each or "") for each in sources]
        )
        one_answer = not isinstance(distinct, Iterable)
        self.distinct = np.full(count, bool(distinct)) if one_answer else np.fromiter(distinct, bool)
        for what in ("ids", "attrs", "sources", "distinct"):
            if (given := getattr(self, what)) is not None:
                _check_length(what if what != "distinct" else "values of distinct", given, count, "entities")

    @cached_property
    def featuriser(self) -> Featuriser | None:
        """For records: the weights of their fields, learnt from this graph."""
        return learn_featuriser(self.attrs, self.sources, self.ignored) if self.takes_records else None

    @cached_property
    def features(self) -> Any:
        """A row for each entity. Those of records are made on first use."""
        assert self.featuriser is not None, "vectors are set at once"
        return self.featuriser.apply(self.attrs)

    def inputs(self, rows: np.ndarray) -> Any:
        """These entities as any model of the graph takes them: their records, or their rows of features."""
        return [self.attrs[row] for row in rows.tolist()] if self.takes_records else self.features[rows]

    def as_seen_by(self, model: Model) -> "Graph":
        """The graph with the features that this model gives its records. Each weighs fields its own way."""
        if not self.takes_records or vars(self).get("featuriser") is model.featuriser:
            return self
        graph = self.ignoring(model.ignored)
        graph.featuriser = model.featuriser
        return graph

    def ignoring(self, fields: tuple[str, ...]) -> "Graph":
        graph = copy(self)
        graph.ignored = fields
        for learnt in ("featuriser", "features"):
            vars(graph).pop(learnt, None)
        return graph

    def subgraph(self, rows: Any) -> "Graph":
        """These entities (row numbers or a mask), in this order, with the edges between them."""
        try:
            rows = np.arange(len(self))[rows]
        except IndexError:
            raise InputError(f"Rows must be integers below {len(self)}, or a mask of that length.") from None
        relations = self.edges_among(rows)
        attrs = self.attrs
        if attrs is not None:
            attrs = attrs.take(rows) if isinstance(attrs, Attrs) else [attrs[row] for row in rows]
        ids, distinct = self.ids.take(rows), self.distinct[rows]
        sources = [self.sources[row] for row in rows.tolist()]
        if self.takes_records:
            return Graph.from_records(
                attrs, relations, ids=ids, sources=sources, distinct=distinct, ignore=self.ignored
            )
        return Graph(
            self.features[rows],
            relations,
            ids=ids,
            attrs=attrs,
            columns=self.columns,
            sources=sources,
            distinct=distinct,
        )

    def edges_among(self, rows: np.ndarray) -> dict[str, sparse.coo_array]:
        """Each relation's edges between these rows, which are numbered in this order."""
        places = np.full(len(self), -1, dtype=np.int32)
        places[rows] = np.arange(len(rows))
        if np.count_nonzero(places >= 0) != len(rows):
            raise InputError("A row is given twice; name each entity of the subgraph once.")
        relations = {}
        for name, edges in self.relations.items():
            sources, targets = places[edges.row], places[edges.col]
            inside = (sources >= 0) & (targets >= 0)
            relations[name] = edge_matrix(sources[inside], targets[inside], len(rows))
        return relations

    def with_relations(self, names: Iterable[str]) -> "Graph":
        """The same entities, with only these relations."""
        relations = {}
        for name in names:
            if name not in self.relations:
                known = ", ".join(list(self.relations)[:8]) or "none"
                raise InputError(f"The graph has no relation {name!r}; choose among its own ({known}).")
            relations[name] = self.relations[name]
        return self.with_edges(relations)

    def with_edges(self, relations: Mapping[str, Any]) -> "Graph":
        """The same entities, with these relations in place of their own."""
        graph = copy(self)
        graph.relations = _checked_relations(relations, len(self))
        return graph

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        edges = sum(relation.nnz for relation in self.relations.values())
        what = "records" if self.takes_records else f"entities, {self.features.shape[1]:,} features"
        return f"Graph({len(self):,} {what}, {len(self.relations):,} relations, {edges:,} edges)"


def _check_length(what: str, given: Sized, needed: int, unit: str) -> None:
    if len(given) != needed:
        raise InputError(f"There are {len(given)} {what} for {needed} {unit}; give one for each.")


def _copied_attrs(attrs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    if not all(isinstance(row, Mapping) for row in attrs):
        raise InputError("Attrs and records must be a sequence with a dict for each entity.")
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
