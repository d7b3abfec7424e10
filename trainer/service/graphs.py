"""A graph into the store, and the store's present content out as a graph."""

import hashlib
import logging
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from snapstream.errors import InputError
from snapstream.files.ids import Ids
from snapstream.model.rows import Rows, stacked
from snapstream.wire.features import Features, to_matrix, to_rows
from snapstream.wire.limits import MAX_VALUE_BYTES, Refusal
from snapstream.wire.parsing import pack, pack_attrs
from snapstream.wire.records import GRAPH_ORIGIN
from trainer.graph.graph import Graph, edge_matrix
from trainer.service.store import Store, Stored, pack_origin, unpack_features

log = logging.getLogger(__name__)

_CHUNK_BYTES = 16 << 20
_OTHER_FIELD_BYTES = 2048


def chunk_rows(width: int) -> int:
    return min(8192, _CHUNK_BYTES // (4 * width))


class GraphFolder(NamedTuple):
    path: Path
    id_column: str | None = None
    features_column: str | None = None


def store_folder(store: Store, folder: GraphFolder) -> None:
    """Skips a folder that is as it was last time, so that a restart is quick."""
    files = sorted([*folder.path.glob("*.*"), *folder.path.glob("relations/*")])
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
    width = graph.features.shape[1]
    if width != store.note("width", width):
        raise InputError(
            f"The graph has {width} features, but these topics have {store.note('width')}; "
            "a new feature space needs another --prefix and --state."
        )
    _store_edges(store, graph, _store_entities(store, graph))
    store.set_note("width", width)
    store.set_note("columns", graph.columns)
    store.set_note("numbered ids", graph.ids == Ids.numbered(0, len(graph)))
    store.commit()
    log.info("Stored %r.", graph)


def _store_entities(store: Store, graph: Graph) -> np.ndarray:
    """Returns each entity's row in the store."""
    width = graph.features.shape[1]
    rows = []
    for start in range(0, len(graph), chunk_rows(width)):
        chunk = slice(start, start + chunk_rows(width))
        ids = list(graph.ids[chunk])
        attrs = repeat(None) if graph.attrs is None else graph.attrs[chunk]
        store.put_entities(map(_stored, ids, to_rows(graph.features[chunk]), attrs), from_graph=True)
        rows.append(store.entity_rows(ids))
    return np.concatenate(rows)


def _store_edges(store: Store, graph: Graph, entity_rows: np.ndarray) -> None:
    store.drop_graph_edges()
    for row, edges in zip(store.relation_rows(list(graph.relations)), graph.relations.values(), strict=True):
        triples = np.column_stack([entity_rows[edges.row], np.full(edges.nnz, row), entity_rows[edges.col]])
        store.add_edges(triples, from_graph=True)


def _stored(name: str, features: Features, attrs: dict[str, Any] | None) -> Stored:
    try:
        packed_features, packed_attrs = pack(features), bytes(pack_attrs(attrs))
    except Refusal as refusal:
        raise InputError(f"Entity {name!r} of the graph: {refusal}") from None
    if len(packed_features) + len(packed_attrs) + _OTHER_FIELD_BYTES > MAX_VALUE_BYTES:
        raise InputError(f"Entity {name!r} of the graph takes more than {MAX_VALUE_BYTES} bytes on Kafka.")
    return Stored(name, pack_origin(GRAPH_ORIGIN), packed_features, packed_attrs)


def stored_graph(store: Store) -> Graph:
    """The live entities, and the edges whose ends are both among them."""
    width = store.note("width")
    rows: list[int] = []
    ids: list[str] = []
    parts: list[Rows] = []
    last = 0
    with store.snapshot():
        while (found := store.entities_after(last, chunk_rows(width)))[0]:
            last = found[0][-1]
            live = [(row, entity) for row, entity in zip(*found, strict=True) if entity.features]
            rows += [row for row, _ in live]
            ids += [entity.id for _, entity in live]
            parts.append(to_matrix([unpack_features(entity.features or b"") for _, entity in live], width))
        triples, names, columns = store.edges(), store.relation_names(), store.note("columns")
    if not rows:
        raise InputError("The trainer has no entities to learn from; start it with --graph FOLDER.")
    numbers = np.full(last + 1, -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    sources, targets = numbers[triples[:, 0]], numbers[triples[:, 2]]
    whole = np.flatnonzero((sources >= 0) & (targets >= 0))
    whole = whole[triples[whole, 1].argsort(kind="stable")]
    kinds, starts = np.unique(triples[whole, 1], return_index=True)
    relations = {
        names[kind]: edge_matrix(sources[edges], targets[edges], len(rows))
        for kind, edges in zip(kinds.tolist(), np.split(whole, starts[1:]), strict=False)
    }
    return Graph(stacked(parts), relations, ids=ids, columns=columns)
