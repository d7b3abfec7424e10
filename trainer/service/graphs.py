"""A graph into the store, and the store's present content out as a graph."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from snapstream.errors import InputError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.writer import Writer
from snapstream.model.rows import Rows, stacked
from snapstream.wire.entities import check_source
from snapstream.wire.features import Features, to_rows
from snapstream.wire.limits import MAX_VALUE_BYTES, Refusal
from snapstream.wire.parsing import pack, pack_attrs
from snapstream.wire.records import GRAPH_ORIGIN, pack_origin
from trainer.graph.graph import Graph, edge_matrix
from trainer.linking.publishing import publish_edges
from trainer.service.store import Batch, Store
from trainer.service.stored import Form, Stored, fields_of, vectors_of

log = logging.getLogger(__name__)

_CHUNK_ROWS, _CHUNK_BYTES = 1024, 16 << 20
_OTHER_FIELD_BYTES = 2048


class GraphFolder(NamedTuple):
    path: Path
    id_column: str | None = None
    features_column: str | None = None


def store_folder(store: Store, folder: GraphFolder) -> None:
    """Skips a folder that is as it was last time, so that a restart is quick."""
    files = sorted([folder.path, *folder.path.glob("*.*"), *folder.path.glob("relations/*")])
    facts = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]
    fingerprint = hashlib.sha256(repr((facts, folder[1:])).encode()).hexdigest()
    if fingerprint != store.note("graph folder"):
        log.info("Reading the graph in %s.", folder.path)
        store_graph(
            store, Graph.load(folder.path, id_column=folder.id_column, features_column=folder.features_column)
        )
        store.set_note("graph folder", fingerprint)


def store_graph(store: Store, graph: Graph) -> None:
    """Its rows yield to any newer version from the stream, and its edges replace an earlier folder's."""
    form = Form(None if graph.takes_records else graph.features.shape[1])
    if store.form not in (None, form):
        raise InputError(
            f"The graph has {form}, but these topics have {store.form}; "
            "a new feature space needs another --prefix and --state."
        )
    _store_edges(store, graph, _store_entities(store, graph, form))
    store.form = form
    store.set_note("columns", graph.columns)
    store.commit()
    log.info("Stored %r.", graph)


def _store_entities(store: Store, graph: Graph, form: Form) -> np.ndarray:
    """Returns each entity's row in the store."""
    step = min(_CHUNK_ROWS, _CHUNK_BYTES // (4 * (form.width or 1)))
    rows = []
    for start in range(0, len(graph), step):
        chunk = slice(start, start + step)
        ids = list(graph.ids[chunk])
        features = repeat(None) if graph.takes_records else to_rows(graph.features[chunk])
        attrs = repeat(None) if graph.attrs is None else graph.attrs[chunk]
        entities = map(_stored, ids, features, attrs, graph.sources[chunk], graph.distinct[chunk].tolist())
        store.put_entities(entities, from_graph=True)
        rows.append(store.entity_rows(ids))
    return np.concatenate(rows)


def _store_edges(store: Store, graph: Graph, entity_rows: np.ndarray) -> None:
    store.drop_graph_edges()
    for row, edges in zip(store.relation_rows(list(graph.relations)), graph.relations.values(), strict=True):
        triples = np.column_stack([entity_rows[edges.row], np.full(edges.nnz, row), entity_rows[edges.col]])
        store.add_edges(triples, from_graph=True)


def _stored(
    name: str, features: Features | None, attrs: dict[str, Any] | None, source: str, distinct: bool
) -> Stored:
    try:
        check_source(source)
        packed_features, packed_attrs = None if features is None else pack(features), bytes(pack_attrs(attrs))
    except Refusal as refusal:
        raise InputError(f"Entity {name!r} of the graph: {refusal}") from None
    if len(packed_features or b"") + len(packed_attrs) + _OTHER_FIELD_BYTES > MAX_VALUE_BYTES:
        raise InputError(f"Entity {name!r} of the graph takes more than {MAX_VALUE_BYTES} bytes on Kafka.")
    return Stored(name, pack_origin(GRAPH_ORIGIN), packed_features, packed_attrs, source, distinct)


def stored_graph(store: Store, ignore: Sequence[str] = ()) -> Graph:
    """The live entities, and the edges whose ends are both among them. Vectors come without their attrs."""
    with store.snapshot():
        return _graph(store, store.form, store.live(), ignore)


def stored_graph_with(store: Store, form: Form, entities: list[Stored], ignore: Sequence[str]) -> Graph:
    """Adds entities that are on their way to the store, where edges may have named them already."""

    def batches() -> Iterator[Batch]:
        known, spare = store.known_rows([entity.id for entity in entities]), store.last_row() + 1
        added = {known.get(entity.id, spare + place): entity for place, entity in enumerate(entities)}
        for batch in store.live():
            yield {row: entity for row, entity in batch.items() if row not in added}
        yield added

    with store.snapshot():
        return _graph(store, form, batches(), ignore)


def _graph(store: Store, form: Form | None, batches: Iterable[Batch], ignore: Sequence[str]) -> Graph:
    rows: list[int] = []
    who: dict[str, Any] = {"ids": [], "sources": [], "distinct": []}
    records: list[dict[str, Any]] = []
    vectors: list[Rows] = []
    for batch in filter(None, batches):
        entities = list(batch.values())
        rows += batch
        who["ids"] += [entity.id for entity in entities]
        who["sources"] += [entity.source for entity in entities]
        who["distinct"] += [entity.distinct for entity in entities]
        if form and form.width:
            vectors.append(vectors_of(entities, form.width))
        else:
            records += fields_of(entities)
    if not rows:
        raise InputError("The trainer has no entities to learn from; send some, or give it --graph FOLDER.")
    relations = relations_among(store, rows)
    if records:
        return Graph.from_records(records, relations, ignore=ignore, **who)
    return Graph(_emptied_into_one(vectors), relations, columns=store.note("columns"), **who)


def _emptied_into_one(parts: list[Rows]) -> Rows:
    """Dense parts are let go one by one, so that the features are never held twice."""
    if any(map(sparse.issparse, parts)):
        return stacked(parts)
    whole = np.empty((end := sum(map(len, parts)), parts[0].shape[1]), np.float32)
    while parts:
        whole[end - len(parts[-1]) : end] = parts[-1]
        end -= len(parts.pop())
    return whole


def relations_among(store: Store, rows: list[int]) -> dict[str, sparse.coo_array]:
    """The stored edges between these rows, which are numbered in this order."""
    triples = store.edges()
    numbers = np.full(max(store.last_row(), max(rows)) + 1, -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    sources, targets = numbers[triples[:, 0]], numbers[triples[:, 2]]
    whole = np.flatnonzero((sources >= 0) & (targets >= 0))
    return {
        name: edge_matrix(sources[whole[edges]], targets[whole[edges]], len(rows))
        for name, edges in _by_relation(store, triples[whole, 1])
    }


def _by_relation(store: Store, relation_rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each relation's name, and the places where its row stands."""
    order, names = relation_rows.argsort(kind="stable"), store.relation_names()
    rows, starts = np.unique(relation_rows[order], return_index=True)
    return zip(map(names.__getitem__, rows.tolist()), np.split(order, starts[1:]), strict=False)


def publish_folder_edges(store: Store, cluster: Cluster, writer: Writer) -> None:
    """For the linkers, and for `export graph`. A store that has never had a folder cannot speak for one."""
    triples = store.graph_edges()
    if len(triples) or store.note("graph folder"):
        relations = ((name, triples[edges, ::2]) for name, edges in _by_relation(store, triples[:, 1]))
        publish_edges(cluster, writer, relations, store.ids_by_row(int(triples.max(initial=0))))
